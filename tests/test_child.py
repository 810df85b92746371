"""The one protocol between a process of ours and its child."""

import asyncio
import os
import signal
import textwrap
from pathlib import Path

import pytest

from evalstand.base.child import ChildExited, ChildProcess
from evalstand.base.errors import NothingSelected

PRELUDE = """\
import os, sys, time
from evalstand.base.child import ParentProcess
from evalstand.base.errors import NothingSelected
print("noise at start-up", end="", flush=True)
parent = ParentProcess()
"""


@pytest.fixture
def start(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)

    def start(code, **options):
        (tmp_path / "a_child.py").write_text(PRELUDE + textwrap.dedent(code))
        return ChildProcess("a_child", **options)

    return start


def test_messages_keep_their_types_whatever_their_size_and_whatever_the_child_prints(start):
    lines = []
    child = start("print('hello', flush=True); parent.send([parent.receive(), sys.stdin.read()])", echo=lines.append)
    order = (Path("a"), "x" * 1_000_000)
    child.send(order)

    assert child.receive() == [order, ""]
    assert (child.wait(), lines) == (0, ["hello\n"])


def test_a_failure_is_raised_in_the_parent_as_its_own_class(start):
    child = start("parent.fail(NothingSelected('No Eval fits.'))")
    with pytest.raises(NothingSelected, match="No Eval fits"):
        child.receive()
    child.wait()


def test_a_crash_gives_the_exit_code_and_the_last_output_each_time_it_is_asked(start):
    child = start("print('last words', file=sys.stderr); sys.exit(3)")
    for _ in range(2):
        with pytest.raises(ChildExited) as raised:
            child.receive()
        assert (raised.value.code, raised.value.output) == (3, "last words\n")
    child.send("too late")
    child.wait()


def test_a_cancelled_wait_loses_no_report_and_a_fork_cannot_hide_the_childs_death(start):
    code = """
        parent.send(parent.receive())
        if os.fork() == 0:
            parent.send("from the fork")
            time.sleep(100)
        os.kill(os.getpid(), 9)
    """

    async def talk():
        child = start(code, own_session=True)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(child.areceive(), 0.01)
        child.send("order")
        assert await child.areceive() == "order"
        with pytest.raises(ChildExited) as raised:
            await asyncio.wait_for(child.areceive(), 30)
        await child.kill()
        return raised.value.code

    assert asyncio.run(talk()) == -signal.SIGKILL
