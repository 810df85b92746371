"""New Runs made from stored Attempts: `accept` and `rescore`. Neither runs a task."""

import pytest
from harness import files_of

FORBIDDEN = {"FORBIDDEN": "1"}


def declare(project, scorers="exact", options=""):
    project.write_eval(
        f"""
        def task(word):
            assert "FORBIDDEN" not in os.environ
            Path("prompt.txt").read_text()
            if word == "raise":
                raise RuntimeError("down")
            with trace("model") as call:
                call.cost_usd = 0.5
            return object() if word == "opaque" else os.environ.get("ANSWER", word)

        def any_case(output, expected):
            return output.lower() == expected.lower()

        evaluate(name="qa", cases=dataset("cases.csv"), task=task, scorers=[{scorers}], {options})
        """
    )


def cases(project, *rows):
    project.write("cases.csv", "\n".join(["id,input,expected", *rows]))


@pytest.fixture
def project(project):
    project.write("prompt.txt", "one")
    cases(project, "a,a,a", "b,b,B")
    declare(project)
    return project


def made(project, *words, code=0):
    [run] = project.cli(*words, "--json", code=code, env=FORBIDDEN).json["runs"]
    return run


def current(project):
    [experiment] = project.cli("show", "--json").json["experiments"]
    return experiment


def test_accepted_results_are_current_marked_and_carried_until_the_next_edit(project):
    first = project.run()
    project.write("prompt.txt", "two")
    accepted = made(project, "accept", "latest", "-m", "Only a comment")
    assert accepted["note"] == "Only a comment"
    assert (accepted["kind"], accepted["accepted"], accepted["counts"]) == ("accept", 2, first["counts"])
    now = current(project)
    assert (now["stale"], now["accepted"]) == (False, 2)

    assert "2 of 2 were accepted" in project.cli("run", "--resume", env=FORBIDDEN).text
    assert [(each["locator"], each["member"], each["accepted"]) for each in project.results()] == [
        (f"@{first['id'][4:]}.{slot}", "reference", True) for slot in range(2)
    ]
    project.write("prompt.txt", "three")
    assert current(project)["stale_because"] == ["prompt.txt"]


def test_accept_takes_all_or_none_and_single_attempts_by_name(project):
    first, second = (project.run()["id"] for _ in range(2))
    cases(project, "a,a,a", "c,c,c")
    project.write("prompt.txt", "two")
    [segment] = (project.record / "runs" / second).glob("attachments-*")
    before = files_of(project.record)
    for names, cause in [
        ([first], "case 'b' of 'qa'"),
        ([f"@{first[4:]}.0", f"@{second[4:]}.0"], "Two results are for the same case"),
        ([f"@{first[4:]}.0", f"@{first[4:]}.7"], "names no Attempt"),
    ]:
        assert cause in project.cli("accept", *names, code=2).err
    assert files_of(project.record) == before
    segment.write_bytes(b"")
    assert "is damaged" in project.cli("accept", first, second, code=2).err
    assert files_of(project.record).keys() == before.keys()

    assert made(project, "accept", f"@{first[4:]}.0")["expected"] == 1
    now = current(project)
    assert (now["stale"], now["counts"]["pass"], now["counts"]["not_recorded"]) == (False, 1, 1)


def test_rescore_judges_stored_outputs_with_todays_scorers_and_expected_values(project):
    cases(project, "case,b,B", "label,x,typo", "input,old,old", "gone,g,g", "error,raise,x", "opaque,opaque,x")
    first = project.run()
    before = files_of(project.record / "runs" / first["id"])
    cases(project, "case,b,B", "label,x,x", "input,new,old", "error,raise,x", "opaque,opaque,x")
    declare(project, "any_case")
    done = project.cli("rescore", "latest", "--json", "--fail-on-error", code=2, env=FORBIDDEN)
    assert "2 of 6 are left out" in done.err
    [run] = done.json["runs"]
    assert (run["kind"], run["total_cost_usd"], run["uncached_cost_usd"]) == ("rescore", 0, 1.5)
    results = {each["case_id"]: each for each in project.results(run)}
    statuses = {name: each["status"] for name, each in results.items()}
    assert statuses == {"case": "pass", "label": "pass", "error": "error", "opaque": "unmeasured"}
    assert [score["scorer_name"] for score in results["case"]["scores"]] == ["any_case"]
    assert "down" in results["error"]["error"]
    assert files_of(project.record / "runs" / first["id"]) == before
    now = current(project)
    assert (now["stale"], now["runs"]) == (False, [run["id"]])

    cases(project, "other,o,o")
    assert "nothing to rescore" in project.cli("rescore", "latest", code=2).err


def test_rescore_does_not_pass_old_outputs_off_as_those_of_a_new_prompt_version_or_model(project):
    experiment = "from evalstand import experiment\nexperiment(name='main', model={!r})"
    project.write("experiments.py", experiment.format("old"))
    project.run()
    project.write("prompt.txt", "two")
    declare(project, "any_case", "version=2")
    project.write("experiments.py", experiment.format("new"))
    assert made(project, "rescore", "latest")["model"] == "old"
    assert current(project)["stale_because"] == ["experiments.py", "prompt.txt", "qa_eval.py"]


def test_rescored_outputs_of_unknown_sources_are_not_current(project):
    [segment] = (project.record / "runs" / project.run()["id"]).glob("sources-*")
    segment.write_bytes(b"")
    made(project, "rescore", "latest", code=1)
    assert current(project)["stale"]


def test_a_retried_failure_still_counts_after_accept_and_rescore(project):
    cases(project, "a,a,a")
    project.run(env={"ANSWER": "wrong"})
    assert project.run("--rerun", "failed")["pass_rate"] == 0.5
    assert made(project, "accept", "latest")["pass_rate"] == 0.5
    declare(project, "any_case")
    assert made(project, "rescore", "latest", "--threshold", 0.9, code=1)["pass_rate"] == 0.5


def test_what_a_budget_left_out_stays_not_recorded_after_rescore_and_accept(project):
    cases(project, *(f"c{n},a,a" for n in range(10)))
    stopped = project.run("--budget", 1.5, "--concurrency", 1, "--threshold", 0.9, code=1)
    assert (stopped["counts"]["pass"], stopped["counts"]["not_recorded"]) == (3, 7)
    for words, code in [(("rescore", "latest", "--threshold", 0.9), 1), (("accept", "latest"), 0)] * 2:
        run = made(project, *words, code=code)
        assert (run["expected"], run["counts"]) == (10, stopped["counts"])
    last = project.run("-k", "c9")
    assert made(project, "accept", stopped["id"], last["id"])["counts"]["not_recorded"] == 6
    assert project.run("--resume", "--threshold", 0.9, code=0)["carried"] == 4


def test_rows_without_ids_are_followed_by_content_when_rows_are_put_above_them(project):
    def rows(*texts):
        project.write("cases.csv", "\n".join(["input,expected", *texts]))

    def outputs(run):
        return [(each["output"], each["status"]) for each in project.results(run)]

    rows("a,a", "twin,twin", "twin,twin", "b,typo", "c,c")
    first = project.run()
    rows("new,wrong", "a,a", "twin,twin", "twin,twin", "b,b", "edited,c")
    [plan] = project.cli("run", "--dry", "--resume", "--json").json["evals"]
    assert [slot["fate"] for slot in plan["slots"]] == ["execute", "carry", "carry", "carry", "execute", "execute"]
    assert plan["slots"][0]["reason"] == "no earlier Attempt"
    project.run("--limit", 1)
    assert [current(project)["counts"][status] for status in ("pass", "fail", "not_recorded")] == [3, 1, 2]

    kept = [("a", "pass"), ("twin", "pass"), ("twin", "pass")]
    assert outputs(made(project, "rescore", first["id"])) == [*kept, ("b", "pass")]
    project.write("prompt.txt", "two")
    assert "1 of 5 are left out" in project.cli("accept", first["id"], code=0).err
    resumed = project.run("--resume")
    assert outputs(resumed) == [("new", "fail"), *kept, ("b", "fail"), ("edited", "fail")]
    assert resumed["carried"] == 4

    rows("top,top", "new,wrong", "a,a")
    again = project.run("--rerun", "failed")
    assert (again["carried"], again["retried"]) == (1, 1)
