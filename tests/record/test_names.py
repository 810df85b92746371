"""What a Run's name, a pattern for `-e`, a locator and a slot's number mean."""

import pytest

from evalstand.base.errors import UsageError
from evalstand.record.catalog import Catalog
from evalstand.record.names import RunListing, RunNotFound, UnknownRun, expand_experiments, resolve_run
from evalstand.record.schema import Locator, LocatorQuery, SlotLayout

RUNS = [
    RunListing("run-aa0000000004", "qa", "batch-4", None),
    RunListing("run-aa0000000003", "quiz", "batch-3", None),
    RunListing("run-bb0000000002", "qa", "batch-2", None),
    RunListing("run-cc0000000001", "maths", "batch-1", None),
]


def resolve(name, experiment=None, runs=RUNS):
    return resolve_run(name, experiment, runs, [run.id for run in runs])


def test_a_run_is_found_by_a_prefix_or_by_its_age():
    assert resolve("bb") == resolve("run-b") == resolve("previous") == "run-bb0000000002"
    assert resolve("latest") == "run-aa0000000004"
    assert resolve("latest", "maths") == "run-cc0000000001"
    with pytest.raises(UsageError, match="'aa' fits 2 Runs"):
        resolve("aa")


def test_previous_is_the_last_run_of_the_same_shard():
    shards = ["2/2", "1/2", "2/2", "1/2"]
    runs = [RunListing(f"run-{age}", "qa", f"batch-{age}", shard) for age, shard in enumerate(shards)]
    assert resolve("previous", runs=runs) == "run-2"
    with pytest.raises(RunNotFound, match="only one Run of shard 2/2"):
        resolve("previous", runs=runs[:2])


def test_a_glob_must_fit_one_experiment_where_one_run_is_needed():
    assert resolve("latest", "m*") == "run-cc0000000001"
    with pytest.raises(UsageError, match=r"'q\*' fits 'qa', 'quiz'\. Choose one with -e\."):
        resolve("latest", "q*")
    with pytest.raises(RunNotFound, match=r"No Run is of an Experiment 'z\*'"):
        resolve("latest", "z*")


def test_an_exact_name_is_never_ambiguous():
    runs = [RunListing("run-1", "ab", "batch-1", None), RunListing("run-2", "a*", "batch-1", None)]
    assert resolve("latest", "a*", runs) == "run-2"


def test_patterns_expand_to_each_name_once():
    assert expand_experiments(["q*", "qa", "t[1]"], ["quiz", "t[1]", "qa", "maths"]) == ["qa", "quiz", "t[1]"]


def test_only_a_name_that_means_nothing_is_an_unknown_run():
    with pytest.raises(UnknownRun, match="There is no Run 'zz'"):
        resolve("zz")
    with pytest.raises(RunNotFound, match="is an Experiment, not a Run") as raised:
        resolve("qa")
    assert not isinstance(raised.value, UnknownRun)


def test_a_glob_names_a_run_of_each_experiment_that_it_fits(project):
    project.write(
        "two_eval.py",
        """
        from evalstand import Case, evaluate
        for name in ("qa", "quiz", "maths"):
            evaluate(name=name, cases=[Case("a", 1)], task=lambda given: given, scorers=[lambda output: True])
        """,
    )
    project.cli("run", code=0)
    catalog = Catalog.read(project.record)
    assert [run.header.name for run in catalog.find_all("latest", ["q*", "qa"])] == ["qa", "quiz"]
    assert project.cli("show", "latest", "-e", "m*", "--json", code=0).json["name"] == "maths"


def test_a_locator_is_read_as_it_is_written():
    locator = Locator("run-3f2a9c1b77de", 17)
    assert str(locator) == "@3f2a9c1b77de.17"
    assert Locator.parse(str(locator)) == locator
    assert LocatorQuery.parse("@3f.17").text_in(locator.run_id) == str(locator)
    for text in ("@3f", "@.17"):
        with pytest.raises(UsageError, match="does not name an Attempt"):
            LocatorQuery.parse(text)


def test_slots_are_numbered_eval_after_eval_with_repeats_adjacent():
    layout = SlotLayout(case_counts=[2, 0, 3], repeats=[1, 1, 2])
    assert (layout.slot_count, layout.slots_of(2), layout.number(2, 3)) == (8, range(2, 8), 5)
    assert layout.locate(5)._asdict() == {"eval_index": 2, "slot_in_eval": 3, "case_position": 1, "repeat": 1}
