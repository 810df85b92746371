"""Carrying recorded Attempts into a new Run, and `--dry`, which says what would be carried."""

import shutil

import pytest
from harness import files_of

# The task adds its input to a log outside the project, and does as the environment says for that input.
TASK = """
    def task(word):
        with open("../executed", "a") as log:
            log.write(word + " ")
        if word in os.environ.get("RAISE", ""):
            raise RuntimeError("down")
        return "wrong" if word in os.environ.get("FAIL", "") else word
"""


def declare(project, words="a b c", scorers="exact"):
    project.write("cases.csv", "id,input,expected\n" + "".join(f"{w},{w},{w}\n" for w in words.split()))
    project.write_eval(TASK + f"    evaluate(name='qa', cases=dataset('cases.csv'), task=task, scorers=[{scorers}])")


def executed(project):
    """The inputs that reached the task since the last look."""
    log = project.root.parent / "executed"
    words = log.read_text().split() if log.exists() else []
    log.unlink(missing_ok=True)
    return " ".join(sorted(words))


def folder(project, run):
    return project.record / "runs" / run["id"]


def fates(project, *words):
    [plan] = project.cli("run", "--dry", "--json", *words, code=0).json["evals"]
    return {slot["case_id"]: (slot["fate"], slot["reason"]) for slot in plan["slots"]}


def test_resume_refers_to_unchanged_rows_and_executes_the_rest(project):
    declare(project, "kept1 kept2 edited")
    first = project.run()
    executed(project)
    project.write("cases.csv", "id,input,expected\nnew,new,new\nkept2,kept2,kept2\nedited,e,e\nkept1,kept1,kept1\n")
    second = project.run("--resume")
    assert executed(project) == "e new"
    assert (second["carried"], second["counts"]["pass"]) == (2, 4)

    assert "4 carried" in project.cli("run", "--resume", code=0).text
    assert executed(project) == ""
    shown = project.cli("show", "latest", "--json").json
    assert [(each["member"], each["output"]) for each in shown["results"]] == [
        ("reference", output) for output in ("new", "kept2", "e", "kept1")
    ]
    # Each points at the Run that executed it, and never at another reference.
    assert [f"run-{each['locator'][1:13]}" for each in shown["results"]] == [second["id"], first["id"]] * 2
    assert not any(data for name, data in files_of(folder(project, shown)).items() if name.startswith("attachments"))


def test_only_sound_results_carry_and_dry_gives_each_reason(project):
    project.write_eval(
        TASK
        + """
    def slow(word):
        time.sleep(0.3 if word == "slow" else 0)
        return task(word if isinstance(word, str) else "opaque")

    def brittle(output):
        return 1 / (output != "broken")

    cases = [Case(id=word, input=word, expected=word) for word in "good bad raised broken slow late".split()]
    evaluate(name="qa", cases=[*cases, Case(id="opaque", input=object())], task=slow, scorers=[exact, brittle])
    """
    )
    first = project.run("-k", "not late", env={"FAIL": "bad", "RAISE": "raised"})
    executed(project)
    assert fates(project, "--resume", "--timeout", 0.25) == {
        "good": ("carry", f"unchanged since {first['id']}"),
        "bad": ("carry", f"unchanged since {first['id']}"),
        "raised": ("execute", "it ended in an error"),
        "broken": ("execute", "a scorer had an error"),
        "slow": ("execute", "it took longer than today's timeout"),
        "late": ("execute", "no earlier Attempt"),
        "opaque": ("execute", "its case holds a value that cannot be recorded exactly"),
    }
    assert project.run("--resume")["carried"] == 3
    assert executed(project) == "broken late opaque raised"


def test_carry_is_asked_for_by_each_experiment_and_skips_a_needless_setup(project):
    declare(project, "a")
    project.write(
        "experiments.py",
        """
        from contextlib import contextmanager
        from evalstand import experiment

        @contextmanager
        def server():
            with open("../executed", "a") as log:
                log.write("setup ")
            yield

        experiment(name="carries", carry=True, setup=server)
        experiment(name="plain")
        """,
    )

    def carried(*words):
        return {run["name"]: run["carried"] for run in project.cli("run", "--json", *words).json["runs"]}

    assert (carried(), executed(project)) == ({"carries": 0, "plain": 0}, "a a setup")
    assert (carried(), executed(project)) == ({"carries": 1, "plain": 0}, "a")
    assert (carried("--repeat", 2), executed(project)) == ({"carries": 1, "plain": 0}, "a a a setup")
    everything = project.run("-e", "carries", "--rerun", "all")
    assert (everything["carried"], everything["cache_bypassed"], executed(project)) == (0, True, "a setup")


def test_rerun_failed_executes_the_failures_and_they_go_on_counting(project):
    declare(project)
    project.run(env={"FAIL": "b", "RAISE": "c"})
    executed(project)
    again = project.run("--rerun", "failed", env={"FAIL": "b"})
    assert (executed(project), again["carried"], again["cache_bypassed"]) == ("b c", 1, True)

    passed = project.run("--rerun", "failed", "--threshold", 0.7, code=1)
    assert executed(project) == "b"
    assert (passed["counts"]["pass"], passed["retried"], passed["pass_rate"]) == (3, 2, pytest.approx(3 / 5))
    assert project.run("--resume", "--threshold", 0.7, code=1)["pass_rate"] == passed["pass_rate"]


def test_what_a_deleted_or_damaged_origin_held_executes_again(project):
    declare(project, "deleted core attachments sound")
    origins = {word: folder(project, project.run("-k", word)) for word in ("deleted", "core", "attachments")}
    referring = project.run("--resume")
    executed(project)
    shutil.rmtree(origins.pop("deleted"))
    for stream, origin in origins.items():
        [segment] = origin.glob(f"{stream}-*")
        segment.write_bytes(segment.read_bytes()[:-3] + b"\xff\xfe\xfd")
    shown = project.cli("show", referring["id"], "--json", code=0).json
    assert (shown["expected"], shown["counts"]["core_invalid"], shown["counts"]["pass"]) == (4, 2, 2)
    assert project.run("--resume")["counts"]["pass"] == 4
    assert executed(project) == "attachments core deleted"


def test_dry_names_what_changed_prices_the_rest_and_writes_nothing(project):
    project.write("prompts/route.txt", "one")
    project.write("helper.py", "")
    project.write("cases.csv", "id,input\na,1\nb,3\n")
    project.write_eval(
        """
        import helper

        def task(dollars):
            with trace("model") as call:
                call.cost_usd = float(dollars)
            return Path("prompts/route.txt").read_text()

        evaluate(name="qa", cases=dataset("cases.csv"), task=task, scorers=[lambda output: True])
        """
    )
    before = sorted(project.root.rglob("*"))
    assert "no earlier Attempt with this model has a price" in project.cli("run", "--dry", code=0).out
    assert sorted(project.root.rglob("*")) == before

    project.run()
    project.write("prompts/route.txt", "two")
    project.write("cases.csv", "id,input\na,1\nb,4\nc,5\n")
    before = files_of(project.root)
    text = project.cli("run", "--dry", "--resume", code=0).out
    assert files_of(project.root) == before
    for line in (
        "execute 1, prompts/route.txt changed: a",
        "execute 1, prompts/route.txt changed, its case changed: b",
        "execute 1, no earlier Attempt: c",
        "Tracked: cases.csv, helper.py, prompts/route.txt, qa_eval.py;",
        "Estimated cost: $6.00",  # 1 and 3 as before, and their mean for the new case
    ):
        assert line in text
