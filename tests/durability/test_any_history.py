"""After any runs, edits and deletions an incremental build equals a clean one, and all views agree."""

import re
import shutil
from collections import Counter
from xml.etree import ElementTree

import pytest
from durability.rounds import examples
from durability.wholeness import (
    assert_builds_as_if_clean,
    assert_gives_the_records_results,
    assert_site_is_whole,
    built,
    published,
)
from harness import Project, strict_json
from hypothesis import example, given
from hypothesis import strategies as st

from evalstand.site.build import Stage

EVAL = """
evaluate(name="qa", cases=dataset("cases.csv"), task=lambda q: q + Path("prompt.txt").read_text(), scorers=[exact])
evaluate(name="other", cases=numbered(2), task=lambda n: n, scorers=[exact])
"""
EDITS = {
    "prompt.txt": ["", "!"],
    "cases.csv": [f"id,input,expected,level\n{rows}\n" for rows in ("a,x,x,1\nb,y,y!,2", "a,x,x,1\nb,z,z,2\nc,y,y,2")],
    "experiments.py": [
        f"from evalstand import experiment\nfor name in {names!r}: experiment(name=name, repeat={repeat})"
        for names, repeat in (("a", 1), ("ab", 1), ("b", 2))
    ],
    "notes/plan.md": ["# Plan", "# Another [plan](more.md)"],
    "notes/more.md": ["# More"],
}
SETTINGS = '[tool.evalstand]\nnotes = "notes/*.md"\n'
_RUNS = [(), ("--resume",), ("--rerun", "failed"), ("--limit", "1"), ("--resume", "--eval", "qa")]


def run(project, pick):
    assert project.cli("run", "-q", *_RUNS[pick % len(_RUNS)]).code in (0, 1)


def adopt(project, pick):
    if runs := published(project):
        project.cli(("accept", "rescore")[pick % 2], runs[pick // 2 % len(runs)])


def import_table(project, pick):
    project.write("t.csv", f"id,input,output,passed\na,x,x,{pick % 2}\n")
    project.cli("import", "t.csv", "--name", "ac"[pick // 2 % 2], "--eval", "qa", code=0)


def edit(project, pick):
    name, texts = list(EDITS.items())[pick % len(EDITS)]
    project.write(name, texts[pick // len(EDITS) % len(texts)])


def _remove_one(paths, pick):
    if paths := sorted(paths, key=lambda path: path.stat().st_mtime_ns):
        shutil.rmtree(path) if (path := paths[pick % len(paths)]).is_dir() else path.unlink()


def delete_run(project, pick):
    _remove_one(project.record.glob("runs/*"), pick)


def delete_record_file(project, pick):
    _remove_one(project.record.glob("runs/*/*"), pick)


def delete_site_file(project, pick):
    _remove_one((path for path in project.site.rglob("*") if "manifest" not in path.name), pick)


def delete_note(project, pick):
    _remove_one(project.root.glob("notes/more.md"), pick)


def look(project, pick):
    """As `history` and `show` do, which build only a part."""
    built(project, last=Stage(1 + pick % 3))


def store_otherwise(project, pick):
    storage = ["compact = true", "compact = true\nkeep = 1", "keep = 2", ""][pick % 4]
    project.write("pyproject.toml", f"{SETTINGS}{storage}\n")


def delete_cached_file(project, pick):
    _remove_one(project.root.glob(".evalstand/cache/facts/*"), pick)


def build_otherwise(project, pick):
    built(project, **[{"pool": True}, {"scores_only": True}, {"run_ids": tuple(published(project)[:1])}][pick % 3])


_ACTIONS = [edit, run, run, edit, adopt, import_table, look, build_otherwise]
_ACTIONS += [delete_run, delete_record_file, delete_site_file, delete_note, store_otherwise, delete_cached_file]
_STEPS = st.tuples(st.sampled_from(_ACTIONS), st.integers(0, 59), st.booleans())
_EDITED_AND_DELETED = [(run, 2, True), (edit, 7, False), (run, 1, True), (delete_run, 0, False), (look, 1, True)]


@examples(2)
@example(storage=3, steps=_EDITED_AND_DELETED)
@example(storage=0, steps=[*_EDITED_AND_DELETED, (store_otherwise, 1, True), (run, 1, False), (look, 0, True)])
@given(storage=st.integers(0, 3), steps=st.lists(_STEPS, min_size=6, max_size=12))
def test_after_any_history_an_incremental_build_equals_a_clean_one(tmp_path_factory, storage, steps):
    project = Project(tmp_path_factory.mktemp("history") / "project")
    project.write_eval(EVAL)
    store_otherwise(project, storage)
    for name, texts in EDITS.items():
        project.write(name, texts[0])
    run(project, 0)
    built(project)
    for action, pick, is_built in steps:
        action(project, pick)
        if is_built:
            assert_builds_as_if_clean(project)
    assert_builds_as_if_clean(project)
    assert_site_is_whole(project.site)
    assert_gives_the_records_results(project)


STATUSES = ["pass", "fail", "error", "unmeasured", "scored"]
ORDERED = """
def task(statuses, ctx):
    return 1 / 0 if statuses[ctx.repeat] == "error" else statuses[ctx.repeat]

def judge(output):
    return {{"pass": True, "fail": False, "scored": 0.5}}[output]

cases = [Case(f"c{{n}}", statuses) for n, statuses in enumerate({0})]
evaluate(name="qa", cases=cases, task=task, scorers=[judge], repeat=len(cases[0].input))
"""
_CASE = st.sampled_from([*STATUSES, "pass", "fail"])
_GRIDS = st.integers(1, 3).flatmap(lambda n: st.lists(st.tuples(*[_CASE] * n), min_size=1, max_size=9))


@examples(3)
@example(grid=[("pass", "fail"), ("pass", "error"), ("scored", "unmeasured"), ("fail", "fail")])
@given(grid=_GRIDS)
def test_the_terminal_html_json_junit_and_the_exit_code_agree_with_the_cases(tmp_path_factory, grid):
    counts = Counter(status for case in grid for status in case)
    shares = [case.count("pass") / n for case in grid if (n := case.count("pass") + case.count("fail"))]
    rate = sum(shares) / len(shares) if shares else None
    project = Project(tmp_path_factory.mktemp("views") / "project")
    project.write_eval(ORDERED.format(grid))
    done = project.cli("run", "--json", "--junit", "junit.xml", code=int(not counts.keys() <= {"pass", "scored"}))
    [summary] = done.json["runs"]
    built(project)

    stored = strict_json((project.site / f"api/runs/{summary['id']}.json").read_bytes())
    [current] = strict_json((project.site / "api/current.json").read_bytes())["experiments"]
    for figures in (summary, stored, current):
        assert (Counter(figures["counts"]), figures["pass_rate"]) == (counts, pytest.approx(rate))
        assert figures["pass_rate_interval"] == summary["pass_rate_interval"]

    pages = [(project.site / name).read_text("utf-8") for name in ("index.html", f"runs/{summary['id']}/index.html")]
    for text in (done.err, project.cli("show", "latest", code=0).out, *pages):
        told = re.findall(rf"(?<![\w.#@])(\d+) ({'|'.join(STATUSES)})(?=,|<|\n|  )", re.sub(r"of \d+ pass", "", text))
        assert {(status, int(count)) for count, status in told} == set(counts.items())
        if rate is not None:
            low, high = summary["headline"]["pass_rate"]["interval"]
            assert f"{summary['headline']['pass_rate']['value']:.1%}" in text
            assert f"{low:.1%}–{high:.1%}" in text

    tags = {"fail": ["failure"], "unmeasured": ["failure"], "error": ["error"]}
    [suite] = ElementTree.parse(project.root / "junit.xml").getroot().iterfind("testsuite[@name='qa']")
    assert [[child.tag for child in test] for test in suite] == [tags.get(each, []) for case in grid for each in case]
    assert (int(suite.get("tests")), int(suite.get("errors"))) == (counts.total(), counts["error"])
