"""The Record that the first release wrote opens whole, with the same values and figures, in every later one."""

import re
import shutil
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path

import pytest
from harness import files_of, strict_json

from evalstand.record.catalog import Catalog
from evalstand.record.reader import SlotReader
from evalstand.record.upkeep import Verified, verify

RELEASED = Path(__file__).parent / "released/format-1"
NAMES = ("first", "agent", "retry", "accepted", "rescored", "cancelled", "imported")


@pytest.fixture(scope="module")
def reader():
    with SlotReader(Catalog.read(RELEASED)) as made:
        yield made


@pytest.fixture(scope="module")
def runs(reader):
    oldest_first = sorted(reader.catalog.sealed.values(), key=lambda run: (run.header.started_at, run.header.name))
    return dict(zip(NAMES, oldest_first, strict=True))


@pytest.fixture(scope="module")
def stored(reader, runs):
    return lambda name: [reader.attachments(slot.attempt).payloads for slot in reader.all_slots(runs[name])]


def test_it_is_whole_and_has_every_kind_of_run_member_and_attachment(reader, runs):
    assert verify(reader.catalog) == Verified(runs=7, attempts=22, problems=[])
    assert [run.header.kind for run in runs.values()] == ["full"] * 3 + ["accept", "rescore", "full", "import"]
    assert [name for name, run in runs.items() if not reader.catalog.is_published(run)] == ["cancelled"]
    slots = {name: list(reader.all_slots(run)) for name, run in runs.items()}
    assert [slot.member for slot in slots["retry"][:3] + slots["accepted"]] == [
        *("carried", "origin", "carried", "accepted")
    ]
    assert slots["retry"][1].retried == (slots["first"][1].attempt,)
    assert [slot.state for slot in slots["cancelled"]] == ["included"] * 2 + ["not-recorded"] * 5
    attempts = [slot.attempt for each in slots.values() for slot in each if slot.attempt]
    assert {each.status for each in attempts} == {"pass", "fail", "error", "scored", "unmeasured"}
    assert {name for each in attempts for name in reader.attachments(each).payloads} == {
        *("case", "output", "error", "scores", "usage", "trace", "log", "columns", "evidence")
    }
    assert not re.search(rb"/(tmp|home|Users|opt)/", b"".join(files_of(RELEASED).values()))


def test_values_of_every_type_come_back(stored):
    *plain, parcel = stored("first")[5]["output"]
    moments = [datetime(2024, 2, 29, 1, 2, 3, tzinfo=UTC), date(2024, 3, 1), time(23, 59)]
    extended = [(1, 2), {3}, frozenset({4}), 10**30, "\ud83d", Decimal("1.10"), *moments]
    assert repr(plain) == repr([None, True, -7, 1.5, "é", b"\xff", {1: [2]}, *extended])
    assert (parcel.type, parcel.value) == ("Parcel", {"grams": 250})


def test_each_attachment_holds_what_was_written(stored):
    _, peru, _, chad, atlantis, *_ = stored("retry")
    assert peru["case"] == {"id": "pe", "input": "peru", "expected": "Lima", "metadata": {"continent": "America"}}
    assert (peru["output"], peru["log"], peru["columns"]) == ("Lima", "asked about peru\n", {"letters": {"value": 4}})
    assert [peru["usage"][name] for name in ("calls", "input_tokens", "output_tokens", "cost_usd")] == [1, 10, 2, 0.25]
    span, call = peru["trace"]
    assert (span["name"], call["parent_id"], call["model"]) == ("look up", span["id"], "invented-1")
    assert [list(row[:4]) for row in chad["scores"]] == [
        ["exact", 1.0, True, None],
        ["brief", None, None, "ValueError: an apostrophe"],
    ]
    assert atlantis["error"]["message"] == "LookupError: no such country"
    evidence = stored("accepted")[0]["evidence"]
    assert evidence["conversation"][0]["tool_calls"][0]["arguments"] == {"order": "A17"}
    assert (evidence["commands"][0]["stdout"], evidence["files"][0]["data"]) == ("paid\n", b"\0\r\n")
    assert [(each["path"], each["status"]) for each in evidence["diff"]["files"]] == [("receipt.txt", "added")]


def test_its_report_has_the_figures_that_its_cases_give(project, runs):
    shutil.copytree(RELEASED, project.record)
    assert project.cli("build", code=0).err == ""
    figures = {}
    for name, run in runs.items():
        summary = strict_json((project.site / f"api/runs/{run.id}.json").read_bytes())
        figures[name] = [summary[key] for key in ("expected", "carried", "pass_rate", "total_cost_usd")]
    assert figures == {
        "first": [7, 0, pytest.approx(2 / 3), 1.0],  # the pass with a broken scorer is left out
        "agent": [1, 0, 1.0, None],
        "retry": [7, 4, pytest.approx(3 / 4), 0.5],  # the failure counts beside its retry
        "accepted": [1, 1, 1.0, None],
        "rescored": [7, 0, pytest.approx(2 / 3), 0.0],
        "cancelled": [7, 0, 0.5, 0.5],
        "imported": [2, 0, 0.5, 0.125],
    }
    current = strict_json((project.site / "api/current.json").read_bytes())["experiments"]
    assert {each["name"]: each["runs"] for each in current} == {
        "atlas": [runs["rescored"].id],
        "clerk": [runs["accepted"].id],
        "sums": [runs["imported"].id],
    }
