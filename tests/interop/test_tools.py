"""`evalstand import` of Inspect's, promptfoo's and evalstand 1.0.2's own files."""

import json
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest
from harness import files_of

from evalstand.base.project import Project
from evalstand.interop.hints import old_database_hint
from evalstand.record.catalog import Catalog

SAMPLES = Path(__file__).parent / "samples"
WITHOUT_INSPECT = (
    sys.executable,
    "-c",
    "import sys; sys.modules['inspect_ai'] = None; import evalstand.cli as c; c.main()",
)
OLD_DATABASE = """
PRAGMA journal_mode = WAL; PRAGMA user_version = 1;
CREATE TABLE batches (id, status, started_at, git_sha, git_dirty);
CREATE TABLE runs (id, batch_id, name, filepath, started_at, finished_at, model_config_json, status);
CREATE TABLE results (id, run_id, case_id, repeat_index, output_text, output_json, latency_ms, error, error_frames);
CREATE TABLE scores (id, run_id, result_id, scorer_name, value_float, passed, error, metadata_json);
CREATE TABLE traces (id, run_id, result_id, started_at);
CREATE TABLE case_snapshots (run_id, case_id, input_json, expected_json, metadata_json);
INSERT INTO batches VALUES ('a', 'completed', '2025-01-01T00:00:00+00:00', NULL, NULL), ('b', 'running', NULL, NULL, 0);
INSERT INTO runs VALUES ('run-aaaaaaaaaaaa', 'a', 'qa', '/home/me/qa_eval.py', NULL, NULL, NULL, 'completed'),
    ('run-bbbbbbbbbbbb', 'b', 'qa', 'qa_eval.py', NULL, NULL, NULL, 'completed');
INSERT INTO results SELECT 'qa-c0-0', id, 'c0', 0, '<Reply>', NULL, 5, NULL, NULL FROM runs;
INSERT INTO scores SELECT 1, id, 'qa-c0-0', 'exact', 1.0, 1, NULL, NULL FROM runs;
INSERT INTO case_snapshots SELECT id, 'c0', '0', '0', NULL FROM runs;
"""


def sample(name):
    return json.loads((SAMPLES / name).read_bytes())


def test_the_public_samples_import_with_their_own_tools_totals(project, imported, shared):
    folder = shared / "samples"
    files = [folder / name for name in ("inspect.eval", "promptfoo-results.json", "evalstand-1.0.2/evalstand.db")]

    inspect, promptfoo, *old = imported(*files)

    assert (inspect["expected"], inspect["repeat_n"], inspect["pass_rate"]) == (20, 2, 0.9)
    assert (inspect["input_tokens"], inspect["output_tokens"], inspect["total_cost_usd"]) == (200, 1600, None)
    assert (promptfoo["passed"], promptfoo["judged"], promptfoo["total_cost_usd"]) == (9, 10, 0.000495)
    assert (promptfoo["input_tokens"], promptfoo["output_tokens"]) == (100, 800)
    assert [(run["model_calls"], run["unpriced_call_count"]) for run in old if run["name"] == "capitals"] == [
        (11, 1)
    ] * 2
    for run in old:
        theirs = json.loads((folder / f"evalstand-1.0.2/api/{run['id']}.json").read_bytes())
        for name in ("name", "filepath", "started_at", "repeat_n", "result_count", "passed", "judged", "git_dirty"):
            assert run[name] == theirs[name]
        for name in ("mean_score", "mean_scores_by_scorer", "total_cost_usd"):
            assert run[name] == pytest.approx(theirs[name])
        same = ("id", "output", "error", "error_frames", "latency_ms", "input_tokens", "scores")
        ours = project.results(run)
        assert [[each[name] for name in same] for each in ours] == [
            [r[name] for name in same] for r in theirs["results"]
        ]


def test_an_inspect_json_log_needs_no_inspect_and_keeps_messages_tools_and_costs(project):
    done = project.cli("import", SAMPLES / "inspect.json", "--json", program=WITHOUT_INSPECT, code=0)

    [run] = done.json["runs"]
    assert (run["name"], list(run["by_eval"]), run["params"]) == ("mockllm/model", ["capitals"], {"temperature": 0})
    assert run["mean_scores_by_scorer"] == {"match": pytest.approx(2 / 3), "style.brief": 0.5}
    assert run["input_tokens"] + run["output_tokens"] == 58
    assert (run["total_cost_usd"], run["scorer_cost_usd"], run["unpriced_call_count"]) == (0.0045, 0.0015, 1)
    assert "'style.letters' has values that are not from 0 to 1" in done.err
    france, australia, japan, atlantis = project.results()
    assert france["traces"][0]["input"] == [{"role": "user", "content": france["input"]}]
    assert (france["metadata"], france["columns"]) == ({"region": "europe"}, {"style.letters": {"value": 5}})
    assert (australia["status"], australia["input"][0]) == ("fail", {"role": "system", "content": "Be brief."})
    assert [node["name"] for node in japan["traces"]] == ["model call", "atlas", "model call", "model call"]
    assert (atlantis["status"], atlantis["error"]) == ("error", "LookupError('no such country')")


def test_an_old_inspect_log_has_its_tokens_and_its_one_score(project, imported):
    log = sample("inspect.json")
    plain, with_transcript = log["samples"] = log["samples"][:2]
    usage = {"input_tokens": 70, "output_tokens": 5}
    for each in log["samples"]:
        del each["events"], each["model_usage"]
        each["output"]["usage"] = usage
        del each["scores"]
        each["score"] = {"value": "C"}
    log["results"] = {"scorer": {"name": "match"}}
    call = {"event": "model", "timestamp": "2024-08-01T10:00:00", "model": "m", "output": plain["output"]}
    call["input"] = [{"role": "user", "content": "tc://a1"}]
    with_transcript["transcript"] = {"events": [call, call], "content": {"a1": "A long question"}}

    [run] = imported(project.write("log.json", json.dumps(log)))

    assert (run["model_calls"], run["input_tokens"], run["output_tokens"]) == (3, 210, 15)
    assert run["by_scorer"]["match"]["passed"] == 1  # the other sample ended in an error
    assert "A long question" in str([result["traces"] for result in project.results(run)])


def test_an_inspect_archive_is_the_same_run_as_its_json_form(project, imported, refused):
    from inspect_ai.log import read_eval_log, write_eval_log

    write_eval_log(read_eval_log(str(SAMPLES / "inspect.json")), str(archive := project.root / "log.eval"))
    project.write("cut.eval", archive.read_bytes()[:-100])
    assert "cut.eval is cut off" in refused("cut.eval")
    assert "`inspect` extra" in project.cli("import", archive, program=WITHOUT_INSPECT, code=2).err

    assert len(imported(archive, SAMPLES / "inspect.json")) == 1


def test_an_inspect_eval_that_stopped_keeps_its_denominator(project, imported, refused):
    log = sample("inspect.json")
    log["samples"] = [each for each in log["samples"] if each["id"] in ("france", "australia")]
    for each, grade in zip(log["samples"], ("P", float("nan")), strict=True):
        each["scores"] = {"match": {"value": grade}}
    assert "did not finish" in refused(project.write("log.json", json.dumps(log | {"status": "cancelled"})))

    [run] = imported(project.write("log.json", json.dumps(log | {"status": "error", "error": {"message": "Boom"}})))

    assert {status: n for status, n in run["counts"].items() if n} == {"fail": 1, "unmeasured": 1, "not_recorded": 2}
    assert (run["mean_score"], run["stopped_because"]) == (0.5, "Inspect stopped at Boom.")


def test_promptfoo_gives_an_experiment_for_each_prompt_and_provider(project, imported):
    runs = imported(SAMPLES / "promptfoo.json")

    assert [run["name"] for run in runs] == ["good (short)", "good (long)", "poor (short)", "poor (long)"]
    for run, prompt in zip(runs, sample("promptfoo.json")["results"]["prompts"], strict=True):
        theirs = [prompt["metrics"][f"test{status}Count"] for status in ("Pass", "Fail", "Error")]
        assert [run["counts"][status] for status in ("pass", "fail", "error")] == theirs
        assert (run["repeat_n"], run["params"]) == (2, {"prompt": prompt["raw"]})
    assert [(run["total_cost_usd"], run["input_tokens"]) for run in runs] == [(0.008, 56)] * 2 + [(None, None)] * 2
    failed = project.results(runs[2])[2]
    assert (failed["case_id"], failed["input"], failed["expected"]) == ("australia", "Australia", "Canberra")
    assert (failed["status"], failed["traces"][0]["input"]) == ("fail", "Capital of Australia?")
    comparison = project.cli("compare", "poor (short)", "good (long)", "--json", code=0).json
    assert (comparison["shared_cases"], comparison["fixed"], comparison["broken"]) == (5, 1, 0)


def test_a_cached_promptfoo_reply_costs_nothing_and_has_no_latency_of_its_own(project, imported):
    results = sample("promptfoo.json")
    for each in results["results"]["results"]:
        each["response"]["cached"] = "output" in each["response"]

    run = imported(project.write("results.json", json.dumps(results)))[0]

    assert (run["cache_hits"], run["total_cost_usd"], run["uncached_cost_usd"]) == (8, 0, 0.008)
    assert run["latency_ms"]["p50"] is None


def test_an_old_database_is_pointed_out_and_read_with_its_log_but_not_its_unfinished_runs(project, monkeypatch):
    def hint():
        found = Project.find()
        return old_database_hint(found, Catalog.read(found.record), lambda *words: " ".join(words))

    monkeypatch.chdir(project.root)
    assert hint() is None
    path = project.write(".evalstand/evalstand.db", b"")
    with closing(sqlite3.connect(path)) as database:  # while it is open, its rows are only in the log
        database.executescript(OLD_DATABASE)
        assert hint().endswith("import .evalstand/evalstand.db")
        done = project.cli("import", path, "--json", code=0)

    [run] = done.json["runs"]
    assert (run["id"], run["filepath"], run["passed"], run["git_dirty"]) == ("run-aaaaaaaaaaaa", "qa_eval.py", 1, None)
    assert "run-bbbbbbbbbbbb (qa) is left out: it is marked running" in done.err
    assert project.results()[0]["output"] == "<Reply>"
    assert hint() is None


def test_a_cut_or_foreign_database_is_refused_and_left_as_it_was(project, refused):
    for name, script in (("old.db", OLD_DATABASE), ("other.db", "CREATE TABLE runs (id)")):
        with closing(sqlite3.connect(project.root / name)) as database:
            database.executescript(script)
    project.write("old.db", (project.root / "old.db").read_bytes()[:-4096])
    before = files_of(project.root)

    assert "old.db is cut off or damaged" in refused("old.db")
    assert "not one of evalstand 1.0.2: it has no table 'batches'" in refused("other.db")
    assert files_of(project.root) == before


@pytest.mark.parametrize(
    ("name", "content", "flags", "said"),
    [
        ("r.json", (SAMPLES / "promptfoo.json").read_bytes()[:9000], "", "r.json is cut off"),
        ("r.json", b'{"eval": {"task": "t"}, "status": "success"}', "", "starts like an Inspect log"),
        ("r.json", b'{"name": "a-package"}', "", "not a list of rows"),
        ("r.pdf", b"%PDF", "", "r.pdf is not a file that can be imported"),
        ("r.json", (SAMPLES / "promptfoo.json").read_bytes(), "--name x", "--name 'x' cannot stand for all of"),
        ("r.json", (SAMPLES / "inspect.json").read_bytes(), "--score x", "--score is for tables"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_cut_off_or_of_another_kind_is_refused(project, refused, name, content, flags, said):
    assert said in refused(project.write(name, content), *flags.split())
