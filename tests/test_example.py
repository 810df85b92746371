"""`site-example/`: its committed Record and report, and the README's command."""

import json
import re
import shlex
import shutil

import pytest
from browsing import assert_whole, loaded, under_a_sub_path
from harness import REPOSITORY, files_of
from playwright.sync_api import expect

EXAMPLE = REPOSITORY / "site-example"
MANIFEST = "evalstand-manifest.json"  # it holds a digest of our code, so it differs after any edit of that


@pytest.fixture
def example(project):
    shutil.copytree(
        EXAMPLE, project.root, ignore=shutil.ignore_patterns(".evalstand", "__pycache__"), dirs_exist_ok=True
    )
    return project


def test_the_committed_report_is_what_the_committed_record_builds(example):
    example.cli("check", "--record", "record", code=0)
    example.cli("build", "--record", "record", "--out", "fresh", code=0)
    fresh, committed = (files_of(example.root / name) | {MANIFEST: b""} for name in ("fresh", "report"))
    differing = sorted(path for path in fresh | committed if fresh.get(path) != committed.get(path))
    assert not differing, "run: evalstand -C site-example build --record record --out report"
    assert sum(len(data) for name in ("record", "report") for data in files_of(EXAMPLE / name).values()) < 4.5e6
    current = example.cli("show", "--record", "record", "--json").json
    assert (current["sample"], current["warnings"]) == ("current", [])
    assert not any(each["stale"] for each in current["experiments"]), "run: site-example/remake.sh"


def test_the_readmes_command_needs_no_key_and_changes_nothing_that_is_committed(example):
    [line] = [
        each for each in (REPOSITORY / "README.md").read_text("utf-8").splitlines() if "-C site-example run" in each
    ]
    commands = [shlex.split(each)[3:] for each in line.split("&&") if "bin/evalstand" in each]
    before = files_of(example.root)
    assert [example.cli(*words).code for words in commands] == [0, 0]
    assert "rules ranks first" in (example.site / "index.html").read_text("utf-8")
    assert before.items() <= files_of(example.root).items()

    def figures(*options):
        return {each["name"]: each["counts"] for each in example.cli("show", "--json", *options).json["experiments"]}

    assert figures() == figures("--record", "record")


def test_an_edited_ticket_is_all_that_is_executed_again_and_an_edited_prompt_is_named(example):
    example.cli("run", "-q", code=0)
    tickets = example.root / "tickets.csv"
    tickets.write_text(tickets.read_text("utf-8").replace(",shipping,plain,A1077", ",billing,plain,A1077"), "utf-8")
    runs = example.cli("run", "--resume", "--json", code=0).json["runs"]
    executed = {
        (run["name"], each["case_id"]) for run in runs for each in example.results(run) if each["member"] == "origin"
    }
    assert executed == {(name, "t02") for name in ("rules", "smollm2-135m", "smollm2-360m", "templates")}

    example.write("prompts/route.txt", "Name the team.")
    stale = {each["name"]: each["stale_because"] for each in example.cli("show", "--json").json["experiments"]}
    assert stale["smollm2-360m"] == ["prompts/route.txt"]


def test_the_report_has_the_prompts_history_costs_and_a_judge_checked_by_labels_that_it_credits():
    pages = {path: data.decode() for path, data in files_of(EXAMPLE / "report").items() if path.endswith(".html")}
    assert all(note in pages["history.html"] for note in ("Describe the teams", "Three examples for each team"))
    assert any("I cannot sign in on my new laptop" in text for path, text in pages.items() if "compare/" in path)
    assert any("What the failures share: routing" in text for text in pages.values())
    for words in ("Pass rate against cost", "The prices are assumptions", "corrected by 30 random labels"):
        assert words in pages["index.html"]

    lines = [line for path in EXAMPLE.glob("labels/*.*") for line in path.read_text("utf-8").splitlines()]
    assert {json.loads(line)["by"] for line in lines if line.startswith("{")} == {"model-labelled"}
    assert not [path for path, text in pages.items() if re.search(r"\b(people|humans?|by hand)\b", text, re.IGNORECASE)]


def test_every_page_opens_under_a_sub_path_and_each_kind_from_disk(tab):
    with under_a_sub_path(EXAMPLE / "report") as served:
        assert_whole(tab, EXAMPLE / "report", served)
    assert_whole(tab, EXAMPLE / "report", every_page=False)


def test_an_agents_case_shows_its_conversation_and_each_check_on_its_line(tab):
    tab.goto((EXAMPLE / "report/index.html").as_uri())
    tab.click("a:has-text('clerk / refunds')")
    loaded(tab)
    tab.click("#cases a:text-is('two-orders')")
    expect(tab.locator(".chat [data-role=tool]").last).to_contain_text('refund(order="A1042")')
    expect(tab.locator(".score:has(.fail) .source")).to_contain_text("refunds_eval.py:15ctx.check(list(refunds) ==")
