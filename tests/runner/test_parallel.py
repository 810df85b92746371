"""`--parallel`: Experiments at the same time, each within its own concurrency, unless they could collide."""

import signal

from harness import wait_until

# Each output is the Experiments that had a task in flight, and how many of its own, while this task waited.
OVERLAP = """
from collections import Counter
flying = Counter()
async def task(n, ctx):
    flying[ctx.model] += 1
    before = +flying
    await asyncio.sleep(0.02)
    seen = ["".join(before + flying), flying[ctx.model]]
    flying[ctx.model] -= 1
    return seen
evaluate(name="qa", cases=numbered(6), task=task)
experiment(name="a", model="a", concurrency=2)
experiment(name="b", model="b", concurrency=3)
"""


def peaks(project, done):
    """For each Experiment: all that it ran beside, and the most of its own tasks in flight."""
    found = {}
    for run in done.json["runs"]:
        outputs = [result["output"] for result in project.results(run)]
        found[run["name"]] = ("".join(sorted(set("".join(each[0] for each in outputs)))), max(n for _, n in outputs))
    return found


def test_experiments_overlap_only_when_the_flag_or_the_setting_asks(project):
    project.write_eval(OVERLAP)
    apart, together = {"a": ("a", 2), "b": ("b", 3)}, {"a": ("ab", 2), "b": ("ab", 3)}
    assert peaks(project, project.cli("run", "--json", code=0)) == apart
    assert peaks(project, project.cli("run", "--json", "--parallel", code=0)) == together
    project.write("pyproject.toml", "[tool.evalstand]\nparallel = true")
    assert peaks(project, project.cli("run", "--json", code=0)) == together
    assert peaks(project, project.cli("run", "--json", "--no-parallel", code=0)) == apart


def test_an_experiment_with_a_setup_runs_alone_and_the_user_is_told_why(project):
    project.write_eval(
        OVERLAP
        + """
from contextlib import nullcontext
experiment(name="s", model="s", setup=nullcontext, concurrency=1)
experiment(name="c", model="c", concurrency=1)
"""
    )
    done = project.cli("run", "--json", "--parallel", code=0)
    assert {name: seen for name, (seen, _) in peaks(project, done).items()} == dict.fromkeys("abc", "abc") | {"s": "s"}
    assert "s runs alone, since a setup may change" in done.err


def test_folders_with_a_module_of_the_same_name_each_get_their_own(project):
    for folder in ("one", "two"):
        project.write(f"{folder}/helper.py", f"NAME = {folder!r}")
        code = f"""
            async def task(n):
                await asyncio.sleep(0.01)
                import helper
                return helper.NAME
            evaluate(name={folder!r}, cases=[Case(id="c", input=1, expected={folder!r})], task=task, scorers=[exact])
        """
        project.write_eval(code, f"{folder}/{folder}_eval.py")
    done = project.cli("run", "--parallel", code=0)
    assert "in one/ and in two/ run one after another, since both folders have a module named helper" in done.err


def test_ctrl_c_stops_every_run_and_resume_completes_them(project):
    project.write_eval("""
        async def task(n, ctx):
            if n == 2 and "HANG" in os.environ:
                Path("..", ctx.model).touch()
                await asyncio.sleep(1000)
            return n
        evaluate(name="qa", cases=numbered(4), task=task, scorers=[exact])
        for name in "ab":
            experiment(name=name, model=name, concurrency=1)
    """)
    process = project.start("run", "--parallel", env={"HANG": "1"})
    wait_until(lambda: all((project.root.parent / name).exists() for name in "ab"))
    process.send_signal(signal.SIGINT)
    done = project.finish(process)
    assert (done.code, "Interrupted, with 4 of 8 finished." in done.out) == (130, True)
    runs = project.cli("run", "--parallel", "--resume", "--json", code=0).json["runs"]
    assert [(run["carried"], run["result_count"]) for run in runs] == [(2, 4), (2, 4)]


def test_a_long_serial_batch_mentions_the_flag_unless_the_user_has_chosen(project):
    project.write_eval("""
        clock, skipped = time.monotonic, []
        time.monotonic = lambda: clock() + sum(skipped)
        async def task(n):
            skipped.append(float(os.environ["SECONDS"]))
        evaluate(name="qa", cases=numbered(1), task=task)
        for name in "abc":
            experiment(name=name)
    """)
    assert "--parallel would save about 40" in project.cli("run", env={"SECONDS": "20"}).out
    assert "--parallel" not in project.cli("run", env={"SECONDS": "0"}).text
    assert "--parallel" not in project.cli("run", "--no-parallel", env={"SECONDS": "20"}).text
