"""recall_at, precision_at, ndcg_at and mrr."""

import random
from types import SimpleNamespace

import pytest

from evalstand import Case
from evalstand.base.errors import UsageError
from evalstand.scorers import mrr, ndcg_at, precision_at, recall_at


def test_every_value_equals_that_of_ir_measures():
    ir = pytest.importorskip("ir_measures")
    chance, documents = random.Random(1), [f"d{n}" for n in range(25)]
    grades, ranked = {}, {}
    for query in map(str, range(300)):
        judged = chance.sample(documents, chance.randint(1, 12))
        grades[query] = {document: chance.randint(0, 3) for document in judged} | {judged[0]: chance.randint(1, 3)}
        ranked[query] = chance.sample(documents, chance.randint(1, 20))
    ours = {ir.RR: mrr}
    for k in (1, 5, 10):
        ours |= {ir.R @ k: recall_at(k), ir.P @ k: precision_at(k), ir.nDCG @ k: ndcg_at(k)}
    run = {query: {document: -float(place) for place, document in enumerate(ids)} for query, ids in ranked.items()}
    theirs = list(ir.iter_calc(list(ours), grades, run))
    assert len(theirs) == 3000
    for each in theirs:
        assert ours[each.measure](ranked[each.query_id], grades[each.query_id]).value == pytest.approx(each.value), each


@pytest.mark.parametrize("output", [["9", "7"], (9, 7), [{"id": 9}, SimpleNamespace(id="7")], "[9, 7]"])
@pytest.mark.parametrize("expected", [[7], {"7"}, {7: 2, 9: 0}, '["7"]', "7", 7])
def test_ids_come_in_any_usual_shape(output, expected):
    assert mrr(output, expected).value == 0.5


def test_grades_may_be_json_in_a_cell():
    assert recall_at(2)(["a", "b"], '{"a": 2, "b": 0, "c": 1}').value == 0.5
    assert "cannot be used" in recall_at(2)(["a"], '{"a": 2,').error
    assert recall_at(2)(["{6B29FC40}"], "{6B29FC40}").value == 1
    assert "any_of" not in recall_at(2)(["a"], [1.5]).error


def test_a_repeated_document_earns_once():
    assert [score(["a", "a"], ["a", "b"]).value for score in (recall_at(2), precision_at(2))] == [0.5, 0.5]


def test_keys_reach_into_the_output_and_the_metadata():
    case = Case("c", "q", expected="An answer", metadata={"gold": ["a", "b"]})
    output = {"answer": "x", "sources": ["a"]}
    score = recall_at(3, retrieved="sources", relevant="gold")(output, case.expected, case)
    assert (score.scorer_name, score.value, score.metadata["reason"]) == ("recall_at_3", 0.5, "Not found: 'b'.")
    assert mrr(retrieved="sources")(output, ["a"]).value == 1
    assert "retrieved=" in mrr(output, ["a"]).metadata["reason"]
    assert "no 'golden'" in mrr(relevant="golden")(["a"], None, case).error


def test_faults_of_the_dataset_are_not_the_retrievers():
    assert "no expected value" in mrr(["a"], None).error
    assert "cannot be used" in mrr(["a"], {"a": "high"}).error
    score = mrr(["a"], [])
    assert score.skipped
    with pytest.raises(UsageError, match="k of recall_at"):
        recall_at(0)


def test_a_retrieved_document_may_come_with_its_score():
    assert mrr([("a", 0.9), ["b", 3], (7, 0.1)], ["b"]).value == 0.5
    assert mrr([(1, 7)], [1]).value == 0
