"""How `dataset()` makes Cases of rows."""

import runpy
import subprocess
import sys

import pytest

from evalstand import Case, dataset
from evalstand.base.errors import UsageError

TICKETS = "key,text,team,tier\nk1,Refund me,billing,gold\nk2,It broke,support,free\n"


@pytest.fixture
def save(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def save(content, name="t.csv"):
        (tmp_path / name).write_text(content, encoding="utf-8")
        return tmp_path / name

    return save


def first(path, **fields):
    return next(iter(dataset(path, **fields)))


def test_named_columns_become_fields_and_the_rest_metadata(save):
    case = first(save(TICKETS), input="text", expected="team", id="key")
    assert case == Case("k1", "Refund me", "billing", {"tier": "gold"})


def test_a_list_of_columns_gives_a_dict_keyed_as_they_were_asked_for(save):
    case = first(save(TICKETS), input=["Text", "tier"])
    assert case == Case("case_0001", {"Text": "Refund me", "tier": "gold"}, None, {"key": "k1", "team": "billing"})


@pytest.mark.parametrize("field", ["expected", "id"])
def test_a_default_column_is_required_once_it_is_named(save, field):
    path = save("input\na\n")
    assert first(path) == Case("case_0001", "a")
    with pytest.raises(UsageError, match=f"t.csv line 2 has no column '{field}'"):
        first(path, **{field: field})


def test_none_leaves_the_usual_columns_in_metadata(save):
    case = first(save("id,input,expected\n7,a,b\n"), id=None, expected=None)
    assert case == Case("case_0001", "a", None, {"id": "7", "expected": "b"})


def test_a_missing_column_offers_the_nearest(save):
    with pytest.raises(UsageError, match=r"^t.csv line 2 has no column 'teams'. Did you mean 'team'.*expected="):
        first(save(TICKETS), input="text", expected="teams")


def test_names_that_differ_only_in_case_must_be_spelled_exactly(save):
    path = save("Input,INPUT\na,b\n")
    assert first(path, input="INPUT").input == "b"
    with pytest.raises(UsageError, match="could mean 'Input' or 'INPUT'"):
        first(path)


def test_columns_that_a_function_looked_up_are_not_repeated_in_metadata(save):
    case = first(
        save(TICKETS),
        input=lambda row: "Ticket: {Text}".format_map(row) if "TIER" in row else None,
        expected=lambda row: row.get("team").upper(),
        id=lambda row: row.pop("key"),
    )
    assert case == Case("k1", "Ticket: Refund me", "BILLING", {"tier": "gold"})


def test_a_function_that_returns_the_row_gives_a_plain_dict(save):
    case = first(save("a,b\n1,2\n"), input=lambda row: {"rows": [row]})
    assert case == Case("case_0001", {"rows": [{"a": "1", "b": "2"}]})
    assert type(case.input["rows"][0]) is dict


def test_a_function_that_raises_names_the_row_and_the_exception(save):
    with pytest.raises(UsageError, match=r"^t.csv line 3: the function for expected= raised ValueError: .*'x'"):
        list(dataset(save("input,n\na,1\nb,x\n"), expected=lambda row: int(row["n"])))


def test_a_function_that_misses_a_key_is_told_the_columns(save):
    with pytest.raises(UsageError, match=r"KeyError: 'body'. The columns are 'key', 'text', 'team', 'tier'"):
        first(save(TICKETS), input=lambda row: row["body"])


def test_a_repeated_id_names_both_lines(save):
    with pytest.raises(UsageError, match=r"^t.csv line 4 repeats the id 'a' of t.csv line 2.*id=None"):
        list(dataset(save("id,input\na,x\nb,y\na ,z\n")))


def test_an_empty_id_is_generated_unless_the_column_was_named(save):
    path = save("id,input\na,x\n,y\n")
    assert [case.id for case in dataset(path)] == ["a", "case_0002"]
    with pytest.raises(UsageError, match="line 3 has an empty id"):
        list(dataset(path, id="id"))


def test_an_id_may_be_a_number_but_not_a_list(save):
    path = save('{"id": 0, "input": 1}\n{"id": 1.5, "input": 1}\n{"id": [1], "input": 1}\n', "t.jsonl")
    assert [case.id for case in dataset(path, limit=2)] == ["0", "1.5"]
    with pytest.raises(UsageError, match=r"^t.jsonl line 3: .*\[1\]"):
        list(dataset(path))


@pytest.mark.parametrize("row", ["Total,,,12", ",,,kg"])
@pytest.mark.parametrize("fields", [{}, {"id": None}])
def test_a_row_of_totals_or_units_is_not_sent_to_a_model(save, row, fields):
    with pytest.raises(UsageError, match="line 3 looks like totals, units or a note"):
        list(dataset(save(f"id,input,expected,weight\na,x,y,12\n{row}\n"), **fields))


def test_an_empty_input_and_the_word_total_can_be_cases(save):
    assert list(dataset(save("id,input,expected\nempty,,\nTotal,x,y\n"))) == [
        Case("empty", "", ""),
        Case("Total", "x", "y"),
    ]


def test_empty_text_in_json_is_always_meant(save):
    assert first(save('{"input": "", "expected": "", "n": 1}', "t.jsonl")) == Case("case_0001", "", "", {"n": 1})


def test_each_iteration_reads_the_file_again(save):
    cases = dataset(save("input\na\n"))
    assert list(cases) == list(cases) == [Case("case_0001", "a")]
    save("input\nb\n")
    assert list(cases) == [Case("case_0001", "b")]


def test_a_relative_path_starts_from_the_calling_file(save, tmp_path):
    (tmp_path / "evals").mkdir()
    path = save("input\na\n")
    script = save("from evalstand import dataset\ncases = dataset('../t.csv')\n", "evals/a_eval.py")
    cases = runpy.run_path(str(script))["cases"]
    assert cases.path == path
    assert [case.input for case in cases] == ["a"]


def test_declaring_needs_no_file_and_imports_no_reader(tmp_path):
    code = "import sys, evalstand; evalstand.dataset('absent.xlsx'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split()
    assert {"csv", "gzip", "python_calamine", "ruamel.yaml", "webencodings"}.isdisjoint(loaded)


@pytest.mark.parametrize(
    ("argument", "value"),
    [("input", None), ("input", []), ("expected", ["a"]), ("id", 0), ("limit", 0), ("limit", "5"), ("records", 1)],
)
def test_a_wrong_argument_is_refused_when_declared(argument, value):
    with pytest.raises(UsageError, match=rf"dataset\('t.csv'\): {argument}= must be"):
        dataset("t.csv", **{argument: value})


def test_gsm8k_is_read_whole_and_stored_once(shared):
    path = shared / "data/gsm8k/test.jsonl"
    cases = list(dataset(path, input="question", expected=lambda row: row["answer"].rpartition("#### ")[2]))
    assert (len(cases), cases[-1].id, cases[0].expected, cases[0].metadata) == (1319, "case_1319", "18", {})


def test_humaneval_is_read_from_gzip(shared):
    cases = dataset(shared / "data/humaneval/HumanEval.jsonl.gz", input="prompt", id="task_id")
    assert [case.id for case in cases] == [f"HumanEval/{number}" for number in range(164)]


def test_truthfulqa_keeps_its_categories(shared):
    cases = list(dataset(shared / "data/truthfulqa/TruthfulQA.csv", input="question", expected="best answer"))
    assert (len(cases), len({case.metadata["Category"] for case in cases})) == (817, 38)
