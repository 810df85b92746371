"""Ctrl-C: once seals the Batch as cancelled, twice exits at once, and `--resume` executes only the rest."""

import signal

import pytest
from harness import wait_until

# The marks are outside the project, where they are not among the files that a Run depends on.
MARKS = """
from contextlib import contextmanager
def mark(name):
    Path("..", name).touch()
def hang(name="hanging"):
    mark(name)
    while True:
        time.sleep(0.05)
"""


def interrupt(project, process, mark="hanging", number=signal.SIGINT):
    wait_until((project.root.parent / mark).exists)
    process.send_signal(number)


@pytest.mark.parametrize(
    ("kind", "waits", "number"),
    [
        ("async def", "hang()", signal.SIGINT),
        ("async def", "mark('hanging'); await asyncio.sleep(1000)", signal.SIGTERM),
    ],
)
def test_an_interrupt_keeps_what_finished_and_resume_executes_the_rest(project, kind, waits, number):
    project.write_eval(f"""{MARKS}
{kind} task(n):
    print("executed", n)
    if n == 3 and "HANG" in os.environ:
        {waits}
    return n
evaluate(name="qa", cases=numbered(5), task=task, scorers=[exact])
""")
    process = project.start("run", "--json", "--concurrency", 1, env={"HANG": "1"}, afresh=True)
    interrupt(project, process, number=number)
    done = project.finish(process)

    [run] = done.json["runs"]
    assert (done.code, run["status"], run["is_comparable"]) == (130, "cancelled", False)
    assert {name: count for name, count in run["counts"].items() if count} == {"pass": 3, "not_recorded": 2}
    assert "--resume" in done.err

    resumed = project.cli("run", "--json", "--resume", "-s", "--concurrency", 1, code=0)
    assert [line for line in resumed.err.splitlines() if line.startswith("executed")] == ["executed 3", "executed 4"]
    assert [(run["carried"], run["passed"]) for run in resumed.json["runs"]] == [(3, 5)]


def test_an_interrupt_cancels_every_run_of_the_batch_and_leaves_the_setup(project):
    project.write_eval(f"""{MARKS}
@contextmanager
def server():
    print("entered")
    yield
    print("left")
evaluate(name="qa", cases=numbered(1), task=str, scorers=[lambda output, ctx: not ctx.params or hang()])
experiment(name="before")
experiment(name="during", params=dict(hangs=True), setup=server)
experiment(name="after", setup=server)
""")
    process = project.start("run", "--json")
    interrupt(project, process)
    done = project.finish(process)

    assert done.code == 130
    assert [(run["status"], run["result_count"]) for run in done.json["runs"]] == [("cancelled", n) for n in (1, 0, 0)]
    assert (done.err.count("entered"), done.err.count("left")) == (1, 1)
    assert project.cli("history", "--json").json["runs"] == []


@pytest.mark.parametrize(
    "code",
    [
        "evaluate(name='qa', cases=hang, task=str)",
        "evaluate(name='qa', cases=numbered(1), task=str); experiment(name='x', setup=hang)",
    ],
)
def test_one_interrupt_stops_users_code_outside_a_task_too(project, code):
    project.write_eval(MARKS + code)
    process = project.start("run")
    interrupt(project, process)

    assert project.finish(process).code == 130


def test_a_second_interrupt_exits_at_once_and_loses_nothing_that_finished(project):
    project.write_eval(f"""{MARKS}
@contextmanager
def server():
    yield
    if "HANG" in os.environ:
        hang("leaving")
def task(n):
    return hang() if n == 2 and "HANG" in os.environ else n
evaluate(name="qa", cases=numbered(3), task=task, scorers=[exact])
experiment(name="x", setup=server, concurrency=1)
""")
    process = project.start("run", env={"HANG": "1"})
    interrupt(project, process)
    interrupt(project, process, "leaving")

    assert project.finish(process).code == 130
    run = project.run("--resume", code=0)
    assert (run["carried"], run["passed"]) == (2, 3)
