"""`run --baseline` and `--max-drop`: against a Run, an Experiment, or what was recorded at a Git ref."""

import subprocess

import pytest

# Of 20 cases, the first WRONG fail and the first DOWN raise. An Experiment's params override the environment.
EVAL = """
def task(n, ctx):
    def first(name):
        return n < int(ctx.params.get(name, os.environ.get(name, 0)))

    return 1 / 0 if first("DOWN") else -1 if first("WRONG") else n

evaluate(name="qa", cases=numbered(20), task=task, scorers=[exact])
"""


def gate(project, *words, code, **env):
    done = project.cli("run", "-q", "--baseline", *words, code=code, env={k: str(v) for k, v in env.items()})
    return " ".join(done.text.split())


def git(project, *words):
    command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.invalid", "-c", "commit.gpgsign=false", *words]
    done = subprocess.run(command, cwd=project.root, env=project.env, capture_output=True, text=True, check=True)
    return done.stdout.strip()


def commit(project):
    git(project, "add", "-A")
    git(project, "commit", "--allow-empty", "-m", "change")
    return git(project, "rev-parse", "HEAD")


def test_a_run_as_baseline_fails_on_a_real_drop_or_one_past_max_drop(project):
    project.write_eval(EVAL)
    base = project.run(env={"WRONG": "2"})["id"]
    assert f"qa is worse than the baseline {base}: -30.0 points" in gate(project, "latest", WRONG=8, code=1)
    assert "is inconclusive: -15.0 points" in gate(project, base[:11], "--max-drop", 0.15, WRONG=5, code=0)
    assert "The drop is past --max-drop 0.14." in gate(project, base, "--max-drop", 0.14, WRONG=5, code=1)


def test_an_experiment_in_the_batch_gates_the_others_and_an_outage_cannot_pass(project):
    project.write_eval(
        EVAL
        + """
for name, params in dict(base={"WRONG": 1}, same={"WRONG": 1}, patchy={"DOWN": 19}, down={"DOWN": 20}).items():
    experiment(name=name, params=params)
experiment(name="strict", params={"WRONG": 1}, threshold=1)
"""
    )
    text = gate(project, "base", code=1)
    assert "base / qa is the baseline, so it is ungated." in text
    assert "same / qa shows no change from the baseline base" in text
    assert "patchy / qa is worse than the baseline base: -90.0 points on 20 shared cases" in text
    assert "down / qa is worse than the baseline base: -95.0 points" in text
    assert text.count("What was not measured counts as 0.") == 2
    assert "strict / qa: mean score 0.950 is below the threshold of 1. strict / qa shows no change" in text

    assert "shows no change from the baseline base" in gate(project, "base", "-e", "same", code=0)


def test_values_that_a_broken_scorer_did_not_give_count_as_zero(project):
    project.write_eval("""
        def brittle(output, expected, ctx):
            return 0.5 / (ctx.model == "up")

        evaluate(name="qa", cases=numbered(8), task=abs, scorers=[lambda output, expected: 0.5, brittle])
        experiment(name="up", model="up")
        experiment(name="down", model="down")
    """)
    assert "down / qa is worse than the baseline up: -0.250 on 8 shared cases" in gate(project, "up", code=1)


def test_a_retried_failure_weighs_in_the_drop_as_it_does_in_the_pass_rate(project):
    project.write_eval(EVAL)
    base = project.run()["id"]
    project.run(env={"WRONG": "5"})
    summary = project.run("--rerun", "failed", "--baseline", base, "--max-drop", 0.15, code=1)
    assert summary["pass_rate"] == summary["baseline"]["b_value"] == 20 / 25
    assert (summary["baseline"]["delta"], summary["baseline"]["broken"]) == (-0.2, 5)
    assert summary["baseline"]["verdict"] == "inconclusive"  # as five changed cases always are


def test_a_new_eval_is_ungated_but_no_shared_case_cannot_be_measured(project):
    declare = "evaluate(name={!r}, cases=[Case(id='c', input={}, expected=0)], task=abs, scorers=[exact])\n".format
    project.write_eval("experiment(name='all')\n" + declare("kept", 0) + declare("edited", 0))
    base = project.run()["id"]
    project.write_eval("experiment(name='all')\n" + declare("kept", 0) + declare("edited", 1) + declare("new", 1))
    text = gate(project, base, code=2)
    assert f"all / edited shares no measured case with the baseline {base}." in text
    assert f"all / new is not in the baseline {base}, so it is ungated." in text


def test_a_git_ref_means_each_namesake_at_the_nearest_clean_recorded_ancestor(project):
    project.write_eval(EVAL)
    git(project, "init", "-b", "main")
    far = commit(project)
    assert "no Run of 'qa' was recorded from a clean work tree at main" in gate(project, "git:main", code=2)
    near = commit(project)
    wanted = project.run(env={"WRONG": "1"})["id"]
    git(project, "switch", "--detach", far)
    project.run()  # newer, but further from the ref
    git(project, "switch", "main")
    commit(project)
    project.write("notes.txt", "uncommitted")
    project.run()
    git(project, "switch", "-c", "feature")
    commit(project)
    project.run()  # clean, but no ancestor of the ref
    project.write_eval(EVAL + "experiment(name='qa')\nexperiment(name='fresh')\nexperiment(name='held', threshold=0)")

    text = gate(project, "git:main", WRONG=9, code=1)
    assert f"qa is worse than the baseline {wanted} (commit {near[:7]}): -40.0 points" in text
    assert "fresh / qa is new since git:main, so it is ungated." in text
    assert "held / qa is new" not in text  # its threshold gates it
    assert "In CI, try git:origin/mian." in gate(project, "git:mian", code=2)


@pytest.mark.parametrize(
    ("words", "env", "said"),
    [
        (["--baseline", "latest"], {}, "No Run has completed yet."),
        (["--baseline", ""], {}, "An empty name is no Run or Experiment."),
        (["--baseline", "git:"], {}, "needs a branch, a tag or a commit"),
        (["--baseline", "git:main"], {"PATH": ""}, "needs Git"),
        (["--max-drop", "0.1"], {}, "needs --baseline"),
        (["--baseline", "latest", "--max-drop", "5"], {}, "a share from 0 to 1"),
    ],
)
def test_without_a_usable_baseline_nothing_is_executed(project, words, env, said):
    project.write_eval("evaluate(name='qa', cases=numbered(1), task=lambda n: Path('ran').touch())")
    assert said in project.cli("run", *words, env=env, code=2).err
    assert not (project.root / "ran").exists()


def test_a_scorer_that_always_breaks_does_not_blind_the_gate(project):
    project.write_eval(EVAL.replace("[exact]", "[exact, lambda output: 1 / 0]"))
    base = project.run(env={"WRONG": "2"})["id"]
    assert f"no change from the baseline {base}, on 20 shared cases" in gate(project, base, WRONG=2, code=0)
    assert "is worse than the baseline" in gate(project, base, WRONG=10, code=1)


def test_the_gate_counts_what_it_leaves_out_and_shows_what_broke(project):
    project.write_eval(EVAL)
    whole, part = (project.run(*words, env={"WRONG": "4"})["id"] for words in ([], ["--limit", "5"]))
    assert "not gated: 15 not in the baseline." in gate(project, part, WRONG=4, code=0)
    assert "not gated: 17 in the baseline alone." in gate(project, whole, "--limit", 3, WRONG=4, code=0)
    text = project.cli("run", "--baseline", whole, "--output", "markdown", env={"WRONG": "12"}, code=1).out
    assert "c4" in text and "c0" not in text.replace(whole, "").partition("run-")[0]
    assert "- Failed: qa is worse" in text


def test_an_outage_on_the_main_branch_is_passed_over(project):
    project.write_eval(EVAL)
    project.write(".gitignore", "__pycache__")
    git(project, "init")
    good = commit(project)
    project.run()
    commit(project)
    project.run(env={"DOWN": "20"})
    assert f"(commit {good[:7]})" in gate(project, "git:HEAD", code=0)


def test_a_run_that_a_budget_stopped_hides_no_result_of_the_full_run_at_its_commit(project):
    project.write_eval("""
        from evalstand.tracing import record_call

        def task(n):
            record_call(name="ask", model="m", cost_usd=0.01)
            return -1 if n < int(os.environ.get("WRONG", 0)) else n

        evaluate(name="qa", cases=numbered(40), task=task, scorers=[exact])
    """)
    project.write(".gitignore", "__pycache__")
    git(project, "init")
    commit(project)
    project.run(code=0)
    assert project.run("--budget", 0.03, "--concurrency", 1, code=1)["result_count"] == 3
    text = gate(project, "git:HEAD", WRONG=35, code=1)
    assert "is worse than the baseline" in text and "-87.5 points on 40 shared cases" in text
    assert "the baseline made of run-" in text
