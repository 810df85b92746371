"""Ranks and the comparisons that a site holds."""

import json

SKILLS = """
def task(n, ctx):
    if n in ctx.params.get("raises", ()):
        raise TimeoutError
    return n if n < ctx.params["skill"] else -1
evaluate(name="qa", cases=numbered(20), task=task, scorers=[exact])
"""


def declare(project, **skills):
    lines = [f"experiment(name={name!r}, params={params!r})" for name, params in skills.items()]
    project.write("experiments.py", "\n".join(["from evalstand import experiment", *lines]))


def standing(project, *options):
    current = project.cli("show", "--json", *options, code=0).json
    return {each["label"]: each["by_eval"]["qa"] for each in current["experiments"]}


def test_each_experiment_is_compared_with_the_leader_whatever_its_name(project):
    project.write_eval(SKILLS)
    declare(project, a={"skill": 5}, best={"skill": 15}, z={"skill": 14}, shy={"skill": 20, "raises": [*range(10, 20)]})
    project.cli("run", code=1)
    found = standing(project)
    assert {name: each["rank"] for name, each in found.items()} == {"best": 1, "z": 2, "shy": 3, "a": 4}
    assert found["shy"]["pass_rate"] == 1
    assert found["best"]["against_leader"] is None
    assert found["z"]["against_leader"]["verdict"] == "inconclusive"
    asked = project.cli("compare", "best", "a", "--json").json
    fields = ("verdict", "delta", "interval", "p_value", "fixed", "broken", "a_value", "b_value")
    assert {name: found["a"]["against_leader"][name] for name in fields} == {name: asked[name] for name in fields}
    assert asked["verdict"] == "worse"
    assert "Its lead over z could be chance (p = 1)." in project.cli("show").out


def test_stale_results_are_never_ranked(project):
    project.write_eval(SKILLS)
    declare(project, old={"skill": 20}, new={"skill": 5})
    project.cli("run", code=1)
    declare(project, old={"skill": 19}, new={"skill": 5})
    project.cli("run", "-e", "new", code=1)
    assert {name: (each["stale"], each["rank"]) for name, each in standing(project).items()} == {
        "old": (True, None),
        "new": (False, 1),
    }


def test_history_is_compared_with_predecessors_and_named_runs_with_each_other(project):
    project.write_eval(SKILLS)
    runs = []
    for skill in (4, 10, 18):
        declare(project, only={"skill": skill})
        runs.append(project.run()["id"])
    since = standing(project)["only"]["since_previous"]
    assert (since["fixed"], since["verdict"], since["changed"]) == (8, "better", ["params['skill']"])
    project.cli("build", code=0)
    short = [run.removeprefix("run-") for run in runs]
    assert {path.stem for path in project.site.glob("compare/*--*.html")} == {
        "--".join(short[:2]),
        "--".join(short[1:]),
    }

    project.cli("build", "--out", "two", "--run", runs[0], "--run", runs[2], code=0)
    pairs = {path.stem: json.loads(path.read_bytes()) for path in (project.root / "two").glob("api/compare/*.json")}
    assert {key: (each["fixed"], each["broken"]) for key, each in pairs.items()} == {
        f"{short[0]}--{short[2]}": (14, 0),
        f"{short[2]}--{short[0]}": (0, 14),  # where the verdict against the leader leads
    }
    assert not any(short[1].encode() in path.read_bytes() for path in (project.root / "two").rglob("*.*"))
    assert standing(project, "--run", runs[0], "--run", runs[2])[f"only ({runs[0]})"]["rank"] == 2


def test_many_experiments_are_compared_with_the_leader_only(project):
    project.write_eval(SKILLS)
    declare(project, **{f"e{skill}": {"skill": skill} for skill in range(1, 15)})
    project.cli("run", code=1)
    pairs = project.cli("show", "--json").json["comparisons"]
    assert len(pairs) == 13
    assert all("e14" in (each["a"], each["b"]) for each in pairs)


def test_a_run_has_its_distributions_and_its_errors_by_cause(project):
    project.write_eval("""
        def task(n):
            if n < 3:
                raise ValueError(f"row {n} of 'file-{n}.csv' gave status {429 if n else 500}")
            return n
        evaluate(name="qa", cases=numbered(11), task=task, scorers=[lambda output: output / 10])
    """)
    run = project.cli("show", project.run()["id"], "--json").json
    assert [each["count"] for each in run["distributions"]["qa"]["score"]] == [0, 0, 0, 1, 1, 1, 1, 1, 1, 2]
    assert sum(each["count"] for each in run["distributions"]["qa"]["latency_ms"]) == 8
    assert [(each["cause"], each["count"]) for each in run["error_causes"]] == [
        ("ValueError: row … of … gave status 429", 2),
        ("ValueError: row 0 of 'file-0.csv' gave status 500", 1),
    ]


def test_the_overview_says_why_a_rank_or_a_rate_differs_from_the_counts(project):
    project.write_eval("""
        def task(n, ctx):
            if ctx.params["is"] == "wary":
                return n if n < 6 else {}["key"]
            return n if n < 8 else str(n)
        def flaky(output):
            return 1 / (output != 0) > 0
        evaluate(name="qa", cases=numbered(10), task=task, scorers=[exact, flaky])
        for name in ("wary", "bold"):
            experiment(name=name, params={"is": name})
    """)
    project.cli("run", code=1)
    text = " ".join(project.cli("show").out.split())
    assert "Ranks count what was not measured as 0: bold 70.0%, wary 50.0%." in text
    assert "passed beside a scorer error: 1 in bold / qa, 1 in wary / qa." in text
    assert project.cli("show", "latest", "-e", "wary", "--json").json["error_causes"][0]["cause"] == "KeyError: 'key'"
    last = project.cli("show", "latest", "-e", "bold", "--json").json["results"][-1]
    assert "only the output is text" in " ".join(project.cli("show", last["locator"]).out.split())
