"""`run --cluster`, on a real scheduler and two workers that cannot see the project's folder."""

import signal
import subprocess
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
from clusters import Cluster
from harness import files_of, wait_until
from provider import PRICE

from evalstand.cluster.window import RunWindow
from evalstand.runner.plan import RunPlan
from evalstand.runner.queue import SlotQueue

# No Attempt ends until each worker has started one. The marks are outside the project.
MEETING = """
MARKS = Path({marks!r})
def meet(name=os.environ.get("WORKER")):
    if name:
        (MARKS / f"here-{{name}}").touch()
        while len(list(MARKS.glob("here-*"))) < 2:
            time.sleep(0.01)
    return name
"""
ASKS = """
from evalstand import llm
async def ask(n):
    return (await llm.acall("gpt-4o-mini", [{"role": "user", "content": str(n)}])).text
evaluate(name="qa", cases=numbered(6), task=ask, scorers=[lambda output: True])
"""


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    made = Cluster(tmp_path_factory.mktemp("cluster"))
    yield made
    made.stop()


@pytest.fixture
def cluster(scheduler):
    """Of its two workers, only `a` has the package `rare`."""
    (packages := scheduler.folder / "site-packages").mkdir(exist_ok=True)
    (packages / "rare.py").touch()
    scheduler.staff(a={"PYTHONPATH": str(packages)}, b={})
    return scheduler


@pytest.fixture
def meeting(tmp_path):
    return MEETING.format(marks=str(tmp_path))


def counts(run):
    return {name: count for name, count in run["counts"].items() if count}


def test_workers_get_the_project_and_only_named_secrets_and_what_they_read_is_observed(project, cluster, meeting):
    subprocess.run(["git", "init", "-q"], cwd=project.root, check=True)
    project.write(".gitignore", "private/\n")
    project.write(".env", "NAMED_KEY=named-secret-1\nOTHER_KEY=other-secret-2\n")
    project.write("private/cases.csv", "input\n" + "\n".join("abcdef"))
    project.write("private/credentials.json", "{}")
    project.write("prompts/hello.txt", "hello")
    project.write("src/late.py", "WORD = 'late'")
    project.write_eval(f"""{meeting}
from contextlib import contextmanager
@contextmanager
def server():
    with (MARKS / "setups").open("a") as log:
        log.write("entered ")
        yield
        log.write("left ")
def task(letter):
    import late
    print("printed by", letter)
    there = [name for name in (".env", ".evalstand", "private/credentials.json") if os.path.exists(name)]
    keys = [os.environ.get("NAMED_KEY"), os.environ.get("OTHER_KEY"), "other-" + "secret-2"]
    return [meet(), Path("prompts/hello.txt").read_text(), late.WORD, there, keys]
evaluate(name="qa", cases=dataset("private/cases.csv"), task=task, scorers=[lambda output: True], inputs=[".env"])
experiment(name="x", setup=server)
""")
    done = project.cli("run", "--json", "-s", "--cluster", cluster.address, "--cluster-env", "NAMED_KEY", code=0)

    outputs = [result["output"] for result in project.results()]
    assert {output[0] for output in outputs} == {"a", "b"}
    keys = ["[masked NAMED_KEY]", None, "[masked OTHER_KEY]"]
    assert [output[1:] for output in outputs] == [["hello", "late", [], keys]] * 6
    assert (done.json["runs"][0]["warnings"], done.err.count("printed by")) == ([], 6)
    assert (project.root.parent / "setups").read_text() == "entered left " * 2
    assert not any(b"-secret-" in data for data in files_of(project.record).values())
    wait_until(lambda: not list(cluster.folder.rglob("qa_eval.py")))

    assert project.run("--resume", code=0)["carried"] == 6
    project.write("prompts/hello.txt", "goodbye")
    project.write("src/late.py", "WORD = 'later'")
    assert project.cli("show", "--json").json["experiments"][0]["stale_because"] == ["prompts/hello.txt", "src/late.py"]


def test_the_budget_the_cache_and_the_cassette_are_the_clients(project, cluster, provider):
    project.write_eval(ASKS)
    there = ("--cluster", cluster.address, "--cluster-env", "OPENAI_API_KEY")
    project.run("--limit", 1, code=0)

    run = project.run(*there, "--budget", PRICE * 3, "--concurrency", 1, "--cassette", "replies.jsonl", code=1)
    assert (run["stopped"], counts(run), len(provider.seen)) == ("budget", {"pass": 4, "not_recorded": 2}, 4)
    assert run["total_cost_usd"] == pytest.approx(PRICE * 3)
    assert counts(project.run("--offline", code=1)) == {"pass": 4, "error": 2}

    project.cli("clean", "--cache", code=0)
    replayed = project.run(*there, "--offline", "--cassette", "replies.jsonl", code=1)
    assert (counts(replayed), len(provider.seen)) == ({"pass": 4, "error": 2}, 4)


def test_a_worker_says_which_package_it_lacks_and_which_key_it_was_not_sent(project, cluster, provider, tmp_path):
    project.env["PYTHONPATH"] = str(cluster.folder / "site-packages")
    waits = f"""
import atexit
refused = Path({str(tmp_path / "refused")!r})
if os.environ.get("WORKER") == "b":
    atexit.register(refused.touch)
import rare
while os.environ.get("WORKER") and not refused.exists():
    time.sleep(0.01)
"""
    project.write_eval(waits + ASKS)
    run = project.run("--cluster", cluster.address, "--cluster-env", "OPENAI_BASE_URL", code=2)

    [warning] = run["warnings"]
    assert "the worker at tcp://127.0.0.1:" in warning and "No module named 'rare'" in warning
    assert "--cluster-env OPENAI_API_KEY" in run["stopped_because"]
    assert not provider.seen


def test_cases_that_differ_on_the_workers_are_refused_before_any_run(project, cluster):
    project.write_eval('evaluate(name="qa", cases=[Case(id="pid", input=os.getpid())], task=str)')
    done = project.cli("run", "--cluster", cluster.address, code=2)

    assert "Case 'pid' of Eval 'qa' is different there" in done.err
    assert not project.record.exists()


def test_ctrl_c_seals_and_lets_a_workers_call_finish_into_the_cache(project, cluster, provider):
    released = threading.Event()
    provider.answer = lambda seen: "late" if seen.said == "2" and released.wait(60) else "prompt"
    project.write_eval(ASKS)
    there = ("--cluster", cluster.address, "--cluster-env", "OPENAI_API_KEY")
    process = project.start("run", "--json", "--concurrency", 1, *there)
    wait_until(lambda: len(provider.seen) == 3)
    process.send_signal(signal.SIGINT)
    wait_until(lambda: list(project.record.glob("runs/*/complete")))
    released.set()
    done = project.finish(process)

    [run] = done.json["runs"]
    assert (done.code, run["status"], counts(run)) == (130, "cancelled", {"pass": 2, "not_recorded": 4})
    resumed = project.run("--resume", "--offline", code=1)
    assert (resumed["carried"], counts(resumed)) == (2, {"pass": 3, "error": 3})


def test_cases_that_wait_share_a_thread_and_a_given_concurrency_is_for_the_whole_cluster(project, cluster, tmp_path):
    project.write_eval(f"""
async def task(n, ctx):
    (marks := Path({str(tmp_path)!r}, ctx.params["marks"])).mkdir(exist_ok=True)
    (marks / f"{{n}}.running").touch()
    while len(running := list(marks.glob("*.running"))) < ctx.params["at_once"] and not (marks / "met").exists():
        await asyncio.sleep(0.02)
    await asyncio.sleep(0.2)
    most = max(len(running), len(list(marks.glob("*.running"))))
    (marks / "met").touch()
    (marks / f"{{n}}.running").unlink()
    return most <= ctx.params["at_once"]
evaluate(name="qa", cases=numbered(18), task=task, scorers=[lambda output: output])
experiment(name="default", params={{"marks": "default", "at_once": 16}})
experiment(name="given", params={{"marks": "given", "at_once": 9}}, concurrency=9)
""")
    runs = project.cli("run", "--json", "--timeout", 30, "--cluster", cluster.address, code=0).json["runs"]
    assert [counts(run) for run in runs] == [{"pass": 18}] * 2


def test_parallel_experiments_meet_on_the_workers(project, cluster, meeting):
    project.write_eval(f"""{meeting}
evaluate(name="qa", cases=numbered(40), task=lambda n, ctx: meet(ctx.params["name"]) and n, scorers=[exact])
for name in "xy":
    experiment(name=name, params={{"name": name}})
""")
    done = project.cli("run", "--json", "--parallel", "--timeout", 30, "--cluster", cluster.address, code=0)
    assert [counts(run) for run in done.json["runs"]] == [{"pass": 40}] * 2


def test_a_workers_process_leaves_its_setup_and_stops_when_the_client_is_killed(project, cluster, tmp_path):
    project.write_eval(f"""
from contextlib import contextmanager
@contextmanager
def server():
    Path({str(tmp_path / "entered")!r}).touch()
    yield
    Path({str(tmp_path / "left")!r}).touch()
evaluate(name="qa", cases=numbered(1), task=lambda n: time.sleep(1000))
experiment(name="x", setup=server)
""")
    process = project.start("run", "--cluster", cluster.address)
    wait_until((tmp_path / "entered").exists)
    process.kill()
    wait_until(lambda: (tmp_path / "left").exists() and not list(cluster.folder.rglob("qa_eval.py")))


def test_chunks_grow_while_cases_are_quick_and_shrink_to_one_when_they_are_slow():
    plan = RunPlan(SimpleNamespace(name="x"), Path(), evals=[], concurrency=8, timeout=None, budget=None)
    (queue := SlotQueue(plan)).add(range(100_000))
    window = RunWindow(queue, record=lambda report: None)

    def size_after(attempts, seconds):
        for _ in range(attempts):
            window.record(SimpleNamespace(attempt=SimpleNamespace(slot=0), usage={}), seconds)
        return len(window.next_chunk(threads=2, is_only_run=True))

    sizes = [size_after(0, 0), size_after(20, 0.001), size_after(5000, 0.001), size_after(50, 0.09), size_after(3, 3)]
    assert sizes == [1, 20, 1000, 22, 1]


def test_until_decided_stops_a_losing_experiment_on_local_workers(project):
    project.write_eval("""
evaluate(name="qa", cases=numbered(2000), task=lambda n, ctx: n + ctx.params["off"], scorers=[exact])
for name, off in [("right", 0), ("wrong", 1)]:
    experiment(name=name, params={"off": off})
""")
    runs = project.cli("run", "--json", "--until-decided", "--parallel", "--cluster", "local:2").json["runs"]
    assert [run["stopped"] for run in runs] == ["decided"] * 2
    assert 0 < runs[1]["counts"]["fail"] < 500


def test_a_file_that_changes_under_local_workers_is_stale_and_not_blamed_on_what_was_sent(project):
    project.write("prompt.txt", "old")
    project.write_eval("""
def task(n):
    text = Path("prompt.txt").read_text()
    os.system("echo new >> prompt.txt")
    return n, text, Path("prompt.txt").read_text()
evaluate(name="qa", cases=numbered(1), task=task, scorers=[lambda output: True])
""")
    assert project.run("--cluster", "local:1", code=0)["warnings"] == []
    assert project.run("--resume", code=0)["carried"] == 0


def test_a_case_that_kills_its_process_is_named_and_costs_no_other(project, cluster):
    project.write_eval('evaluate(name="qa", cases=numbered(6), task=lambda n: n or os._exit(9), scorers=[exact])')
    run = project.run("--cluster", cluster.address, code=2)

    assert counts(run) == {"pass": 5, "not_recorded": 1}
    assert "died 3 times while it executed case 'c0'." in run["stopped_because"]


def test_gsm8k_on_two_workers_one_killed_half_way_equals_the_local_run(project, cluster, shared, meeting, tmp_path):
    project.write("solutions.jsonl", (shared / "data/gsm8k/example_model_solutions.jsonl").read_bytes())
    project.write_eval(f"""{meeting}
from itertools import count
started = count()
async def replay(question, ctx):
    if worker := meet():
        with (MARKS / "executed").open("a") as log:
            log.write(f"{{worker}} {{ctx.case.id}}\\n")
        if next(started) >= 330:  # half of each worker's share
            (MARKS / f"half-way-{{worker}}").touch()
            while worker == "b" or not (MARKS / "killed").exists():
                await asyncio.sleep(0.02)
    return ctx.case.metadata["175b_verification"]["solution"]
cases = dataset("solutions.jsonl", input="question", expected="ground_truth")
evaluate(name="gsm8k", cases=cases, task=replay, scorers=[last_number])
""")
    local = project.results(project.run(code=1))
    process = project.start("run", "--json", "--cluster", cluster.address)
    wait_until(lambda: (tmp_path / "half-way-a").exists() and (tmp_path / "half-way-b").exists())
    cluster.kill("b")
    (tmp_path / "killed").touch()
    [run] = project.finish(process).json["runs"]

    def verdicts(results):
        return [(each["case_id"], each["status"], each["output"], each["scores"]) for each in results]

    assert counts(run) == {"pass": 742, "fail": 577}
    assert verdicts(project.results(run)) == verdicts(local)
    project.cli("check", code=0)
    executed = [line.split() for line in (tmp_path / "executed").read_text().splitlines()]
    on_a, on_b = ([case for worker, case in executed if worker == name] for name in "ab")
    again = set(on_a) & set(on_b)
    assert (len(on_a), len(on_b)) == (len(set(on_a)), len(set(on_b)))
    assert again == set(on_b[-len(again) :]) and len(again) < len(on_b) / 2
    assert "was lost" in run["warnings"][0]


def test_losing_the_scheduler_seals_what_had_finished(project, cluster, tmp_path):
    hangs = f"lambda n: f'done {{n}}' if n < 2 else Path({str(tmp_path / 'hanging')!r}).touch() or time.sleep(1000)"
    project.write_eval(f'evaluate(name="qa", cases=numbered(3), task={hangs}, scorers=[lambda output: True])')
    process = project.start("run", "--json", "--concurrency", 1, "--cluster", cluster.address)
    wait_until((tmp_path / "hanging").exists)
    # A result travels through the scheduler, so the next case can start before the client has it.
    wait_until(lambda: any(b"done 1" in path.read_bytes() for path in project.record.glob("runs/*/*.seg")))
    cluster.stop()
    done = project.finish(process)

    [run] = done.json["runs"]
    assert (done.code, counts(run)) == (2, {"pass": 2, "not_recorded": 1})
    assert "scheduler" in run["stopped_because"] and "--resume" in run["stopped_because"]


def test_local_workers_are_processes_and_nothing_listens_or_connects_beyond_loopback(project, meeting, tmp_path):
    project.write_eval(f"""{meeting}
def note(event, arguments):
    if event in ("socket.bind", "socket.connect"):
        with (MARKS / "sockets").open("a") as log:
            log.write(f"{{event}} {{arguments[1][0]}}\\n")
sys.addaudithook(note)
evaluate(name="qa", cases=numbered(4), task=lambda n: meet(os.getpid()), scorers=[lambda output: True])
""")
    done = project.cli("run", "-q", "--cluster", "local:2", code=0)

    assert len({result["output"] for result in project.results()}) == 2
    assert set((tmp_path / "sockets").read_text().splitlines()) == {"socket.bind 127.0.0.1"}
    assert done.err == ""


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--cluster", "local:0"], "such as local:4"),
        (["--cluster-env", "HOME"], "needs --cluster"),
        (["--cluster", "local:1", "--cluster-env", "UNSET_KEY"], "UNSET_KEY: that variable is not set"),
        (["--cluster", "local:1", "--cluster-env", "KEY=value"], "Set KEY, and name it"),
    ],
)
def test_a_mistaken_option_is_refused(project, words, message):
    project.write_eval('evaluate(name="qa", cases=numbered(1), task=str)')
    assert message in project.cli("run", *words, code=2).err
