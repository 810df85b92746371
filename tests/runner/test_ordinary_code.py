"""Tasks and scorers as people write them, which share a process with the runner."""

import threading
from collections import defaultdict, namedtuple
from dataclasses import dataclass, field

import pydantic
import pytest

from evalstand.authoring.copying import own_copy
from evalstand.base.errors import UsageError
from evalstand.runner.request import parse_keywords


def test_a_pool_that_is_left_with_work_running_is_terminated_as_in_plain_python(project):
    project.write_eval("""
import multiprocessing, signal
def task(n):
    forking = multiprocessing.get_context("fork")
    early = forking.Process(target=time.sleep, args=[1000])
    early.start()
    early.terminate()
    early.join()
    with forking.Pool(1) as pool:
        handler = pool.apply(signal.getsignal, [signal.SIGTERM])
        pool.apply_async(time.sleep, [1000]).wait(0.1)
    return [early.exitcode, handler is signal.SIG_DFL, signal.pthread_sigmask(signal.SIG_BLOCK, []) == set()]
evaluate(name="qa", cases=[Case(id="c", input=0, expected=[-15, True, True])], task=task, scorers=[exact])
""")
    project.run("--timeout", 30, code=0)


def test_what_one_attempt_does_to_its_case_or_params_reaches_no_other(project):
    project.write_eval("""
from dataclasses import dataclass
@dataclass
class Chat:
    messages: list
def task(chat, ctx):
    lists = [chat.messages, ctx.params["said"], ctx.case.metadata["seen"]]
    for each in lists:
        each.append("task")
    return [len(each) for each in lists]
def judge(output, expected, case):
    case.input.messages.append("scorer")
    return output == expected
cases = [Case(id="c", input=Chat([]), expected=[1, 1, 1], metadata={"seen": []})]
evaluate(name="qa", cases=cases, task=task, scorers=[judge], repeat=2)
for name in "AB":
    experiment(name=name, params={"said": []})
""")
    assert [run["counts"]["pass"] for run in project.cli("run", "--json", code=0).json["runs"]] == [2, 2]


def test_plain_data_is_copied_at_any_depth_and_other_objects_stay_shared():
    class Message(pydantic.BaseModel, frozen=True, extra="allow"):
        parts: list
        _drafts: list = pydantic.PrivateAttr(default_factory=list)

    class ReadOnly(dict):
        def __setitem__(self, key, value):
            raise TypeError

    @dataclass(frozen=True, slots=True)
    class Chat:
        turns: tuple
        lock: object = field(default_factory=threading.Lock)

    @dataclass
    class Connection:
        def __del__(self):
            pass

    pair = namedtuple("Pair", "left right")([], defaultdict(list, a=[1]))
    chat = Chat((Message(parts=[{1}], more=[]), pair, ReadOnly(a=[]), Connection(), Chat))
    pair.left.append(chat)
    copy = own_copy(chat)
    message, pair_copy, *others = copy.turns
    for each in (message.parts, message.more, message._drafts, pair_copy.right["a"], pair_copy.right["new"]):
        each.append("changed")
    message.parts[0].add(2)

    assert chat.turns[0] == Message(parts=[{1}], more=[]) and pair.right == {"a": [1]}
    assert pair_copy.left[0] is copy and copy.lock is chat.lock
    assert all(mine is theirs for mine, theirs in zip(others, chat.turns[2:], strict=True))


@pytest.mark.parametrize(("call", "code"), [("_exit(0)", 2), ("os._exit(256)", 2), ("os._exit(7)", 7)])
def test_a_task_that_ends_the_process_does_not_pass_the_gates(project, call, code):
    project.write_eval(f"""
from os import _exit
def task(n):
    if (child := os.fork()) == 0:
        os._exit(0)
    return os.waitpid(child, 0)[1] or {call}
evaluate(name="qa", cases=numbered(1), task=task)
""")
    done = project.cli("run", "--threshold", 1, code=code)
    assert ("qa_eval.py:" in done.err and "no gate was applied" in done.err) == (code == 2)


def test_the_command_exits_although_a_retry_loop_swallows_every_exception(project):
    project.write_eval("""
async def task(n):
    while True:
        try:
            await asyncio.sleep(0.01)
        except:
            pass
evaluate(name="qa", cases=numbered(2), task=task)
""")
    assert project.run("--timeout", 0.05, code=1, afresh=True)["counts"]["error"] == 2


def test_a_huge_repeat_is_refused_before_any_memory_goes_to_it(project):
    project.write_eval('evaluate(name="qa", cases=numbered(1), task=str)')
    assert "100,000,000 Attempts. A Run makes at most" in project.cli("run", "--repeat", 10**8, code=2).err


def test_clean_says_first_what_resume_would_keep_of_a_killed_batch(project):
    project.write_eval("""
evaluate(name="qa", cases=numbered(2), task=lambda n, ctx: os.kill(os.getpid(), 9) if ctx.params else n)
for name, params in [("a", {}), ("b", {}), ("c", {"kills": True})]:
    experiment(name=name, params=params)
""")
    project.cli("run", code=-9)
    done = project.cli("clean", "--yes", code=0)
    assert "4 finished Attempts, which `evalstand run --resume` would keep" in done.err
    assert done.out.count("Removed run-") == 3


def test_a_scorer_that_hangs_is_broken_at_its_timeout_and_the_others_still_run(project):
    project.write_eval("""
def sleeps(output):
    time.sleep(1000)
async def retries(output):
    while True:
        try:
            await asyncio.sleep(1000)
        except:
            pass
evaluate(name="qa", cases=numbered(1), task=lambda n: n, scorers=[sleeps, retries, exact])
""")
    project.run("--scorer-timeout", 0.05, code=1)
    project.write("pyproject.toml", "[tool.evalstand]\nscorer_timeout = 0.05\n")
    project.cli("rescore", "latest", code=1)

    [result] = project.results()
    timed_out = "TimeoutError: the scorer did not finish within 0.05 s"
    assert [score["error"] for score in result["scores"]] == [timed_out, timed_out, None]
    assert "time.sleep(1000)" in str(result["scores"][0]) and "asyncio.sleep(1000)" in str(result["scores"][1])


@pytest.mark.parametrize(("before", "after"), [("(", ")"), ("not not ", "")])
def test_keywords_that_are_nested_too_deeply_are_refused(before, after):
    assert parse_keywords(f"{before * 50}a{after * 50}")("a")
    with pytest.raises(UsageError, match="nested more than 100 deep"):
        parse_keywords(f"{before * 5000}a{after * 5000}")
