"""A project that the first release ran and built goes on working, through the command."""

import json
import shutil
import tarfile

import pytest
from harness import files_of
from released.whole_project import ARCHIVE


@pytest.fixture
def old(project):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(project.root, filter="data")
    return project


def test_its_results_are_current_and_keep_the_scores_that_they_were_given(old):
    old.cli("check", code=0)
    shown = old.cli("show", "--json", code=0).json
    assert (shown["sample"], shown["warnings"]) == ("current", [])
    assert {each["name"]: each["stale"] for each in shown["experiments"]} == {"mini": 0, "table": 0}

    newest, *_ = runs = old.cli("history", "--json", code=0).json["runs"]
    assert [run["name"] for run in runs] == ["table", "table", "mini"]
    statuses = {each["case_id"]: each["status"] for each in old.results(newest)}
    assert statuses == {"right": "pass", "wrong": "fail", "eighths": "pass", "crash": "error"}
    assert "opening.txt" in old.cli("compare", "previous", "latest", "-e", "table", code=0).out


def test_a_build_over_its_site_equals_a_clean_one_and_runs_its_report_file(old):
    released = files_of(old.site)
    old.write(".evalstand/site/CNAME", "sums.example")
    old.cli("build", code=0)
    old.cli("build", "--out", "clean", code=0)
    built = files_of(old.site)
    assert built == files_of(old.root / "clean") | {"CNAME": b"sums.example"}
    assert {path for path in released if path.endswith(".html")} <= built.keys(), "a link to a page would break"
    assert b"for the sums team" in built["index.html"]
    assert any(b"footer { font-style: italic }" in data for path, data in built.items() if path.endswith(".css"))

    def pass_rates(site):
        [page] = [json.loads(data) for path, data in site.items() if path.startswith("api/pages/kinds-")]
        return {kind["text"]: rate["text"] for kind, rate, _ in page["blocks"][0]["rows"]}

    assert pass_rates(released) == {"fraction": "100.0%", "whole": "50.0%"}
    assert pass_rates(built) == {"fraction": "50.0%", "whole": "50.0%"}, "a crash counts as 0"


@pytest.mark.parametrize("store", ["cache", "cassette"])
def test_its_replies_and_its_judges_verdicts_are_replayed_offline(old, store):
    cassette = (old.root / "replies.jsonl").read_bytes()
    if store == "cassette":
        shutil.rmtree(old.root / ".evalstand/cache")
    options = ["--cassette", "replies.jsonl"] if store == "cassette" else []
    run = old.run("-e", "mini", "--offline", *options, code=0)
    [result] = old.results(run)
    assert (result["output"], result["status"], run["cache_hits"]) == ("It is 4, thank you.", "pass", 2)
    assert (old.root / "replies.jsonl").read_bytes() == cassette


def test_resume_carries_what_still_scores_the_same_and_executes_the_rest(old):
    released = files_of(old.record)
    runs = old.cli("run", "--resume", "--offline", "--json", code=1).json["runs"]
    found = {
        (each["eval"], each["case_id"]): (each["member"], each["status"]) for run in runs for each in old.results(run)
    }
    assert found == {
        ("sums", "right"): ("reference", "pass"),
        ("sums", "wrong"): ("reference", "fail"),
        ("sums", "eighths"): ("origin", "fail"),  # 1/8 passed for 5/8
        ("sums", "crash"): ("origin", "error"),
        ("manners", "right"): ("origin", "pass"),  # only asking a judge would tell whether its score holds
    }
    assert released.items() <= files_of(old.record).items()
