"""Each kind of file of the released Record: cut at any byte, with any bit flipped, or deleted."""

import shutil
from pathlib import Path

import pytest
from durability.rounds import rounds
from durability.wholeness import assert_builds_as_if_clean, assert_site_is_whole, built
from harness import Project, strict_json

from evalstand.record.catalog import Catalog
from evalstand.record.reader import SlotReader
from evalstand.record.segments import HEAD_SIZE, scan
from evalstand.record.upkeep import verify
from evalstand.record.values import unpack
from evalstand.results.attempts import shards_of
from evalstand.results.facts import FactReader
from evalstand.results.summaries import run_summary

RELEASED = Path(__file__).parent.parent / "record/released/format-1"
KINDS = ["header", "complete", "core-000001.seg", "sources-000001.seg", "attachments-000001.seg"]

# The fields of a result that each Attachment fills.
FIELDS = {
    "case": {"input", "expected", "metadata", "approximated"},
    "output": {"output", "approximated"},
    "error": {"error", "error_frames"},
    "scores": {"scores", "mean_score"},
    "usage": {"input_tokens", "output_tokens", "cost_usd", "uncached_cost_usd", "unpriced_call_count"},
    "trace": {"traces"},
    **{name: {name} for name in ("columns", "log", "evidence")},
}


def cut(path, chance):
    data = path.read_bytes()
    path.write_bytes(data[: chance.choice([chance.randrange(len(data)), chance.choice([*scan(data)])[0]])])


def flip(path, chance):
    data = bytearray(path.read_bytes())
    data[chance.randrange(len(data))] ^= 1 << chance.randrange(8)
    path.write_bytes(data)


def delete(path, chance):
    path.unlink()


def read(record):
    """Each Run's summary and results."""
    found = {}
    with SlotReader(Catalog.read(record)) as reader:
        for run in reader.catalog.sealed.values():
            facts = FactReader(reader)
            results = [result for shard in shards_of(facts, run) for result in shard["results"]]
            found[run.id] = run_summary(facts, run), results
    return found


@pytest.fixture(scope="module")
def sound():
    return read(RELEASED)


@pytest.fixture
def released(project):
    shutil.copytree(RELEASED, project.record)
    return project


def assert_nothing_is_wrong(before, after):
    """Each result and figure is what it was, or says that a part of it is missing."""
    (was, its_results), (summary, results) = before, after
    by_slot = {result["id"]: result for result in its_results}
    for result in results:
        excused = {"ordinal", "damaged"}.union(*(FIELDS[name] for name in result["damaged"]))
        assert {name for name, value in result.items() if value != by_slot[result["id"]][name]} <= excused
    for name, figures in [("", summary), *summary["by_eval"].items()]:
        old = was["by_eval"].get(name, was)
        assert figures["expected"] == sum(figures["counts"].values()) == old["expected"]
        for figure in ("pass_rate", "mean_score"):
            assert figures[figure] == old[figure] or figures[f"{figure}_measured"] < figures["expected"]
        for figure in ("total_cost_usd", "uncached_cost_usd", "input_tokens"):
            assert figures[figure] == old[figure] or not figures["cost_is_complete"]


@pytest.mark.parametrize("harm", [cut, flip, delete])
@pytest.mark.parametrize("kind", KINDS)
def test_damage_is_named_keeps_the_denominator_and_gives_no_wrong_figure(released, sound, kind, harm):
    paths = sorted(released.record.glob(f"runs/*/{kind}"))
    for chance in rounds(4 if harm is delete else 12, f"{harm.__name__} {kind}"):
        data = (path := chance.choice(paths)).read_bytes()
        harm(path, chance)
        catalog, found = Catalog.read(released.record), read(released.record)
        assert f"{path.parent.name}/{kind}" in " ".join(verify(catalog).problems + catalog.incomplete_warnings())
        assert sound.keys() - found.keys() == ({path.parent.name} if kind in ("header", "complete") else set())
        for run_id, after in found.items():
            assert_nothing_is_wrong(sound[run_id], after)
        path.write_bytes(data)


def test_a_damaged_record_builds_and_every_command_reads_it(tmp_path):
    for number, chance in enumerate(rounds(1, "commands")):
        project = Project(tmp_path / str(number))
        shutil.copytree(RELEASED, project.record)
        built(project)
        harmed = [chance.choice(sorted(project.record.glob(f"runs/*/{kind}"))) for kind in KINDS]
        for path in harmed:
            chance.choice([cut, flip, delete])(path, chance)
        assert_builds_as_if_clean(project)
        assert_site_is_whole(project.site)
        runs = [run["id"] for run in strict_json((project.site / "api/runs.json").read_bytes())["runs"]]
        for words in (["show"], ["show", chance.choice(runs), "--full"], ["export", "--out", "rows.csv"]):
            project.cli(*words, code=0)
        assert project.cli("compare", *chance.sample(runs, 2)).code in (0, 2)
        said, unopened = project.cli("check").text, {path.parent for path in harmed[:2]}
        assert all(f"{path.parent.name}/{path.name}" in said for path in harmed[2:] if path.parent not in unopened)
        assert all(folder.name in said for folder in unopened)


def test_losing_the_note_of_a_retry_does_not_raise_the_pass_rate(released):
    [(path, at, body)] = [
        (path, at, body)
        for path in released.record.glob("runs/*/core-*")
        for at, body in scan(path.read_bytes())
        if unpack(body)[0] == "retried"
    ]
    data = path.read_bytes()
    path.write_bytes(data[: at + HEAD_SIZE] + bytes(len(body)) + data[at + HEAD_SIZE + len(body) :])
    summary, results = read(released.record)[path.parent.name]
    assert (summary["counts"]["core_invalid"], summary["cost_is_complete"]) == (1, False)
    assert "pe" not in [result["case_id"] for result in results]
