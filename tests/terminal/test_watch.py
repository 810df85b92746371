"""`watch`, on a terminal and in a pipe."""

import json
import os
import signal
import sys
import time
from pathlib import Path

import pytest
from harness import files_of, wait_until

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="watch needs POSIX process groups")

EVAL = """
import helper
from evalstand.tracing import record_call

def task(word):
    print("\\x1b[2J noise")
    os.system("echo more noise")
    Path("log.txt").write_text(str(time.time()))
    record_call(name="call", cost_usd=0.007 if word != "c" else None)
    return helper.SUFFIX + Path("prompt.txt").read_text() + word

evaluate(name="qa", cases=dataset("cases.csv"), task=task, scorers=[exact],
         columns={"odd": lambda r: 1 / (r.input != "b")})
"""


def fill(project):
    project.write_eval(EVAL)
    project.write("helper.py", "SUFFIX = '' #")
    project.write("prompt.txt", "")
    project.write("cases.csv", "id,input,expected\na,a,a\nb,b,xb\nc,c,yc\n")


def is_alive(pid):
    stat = Path(f"/proc/{pid}/stat")
    return stat.exists() and stat.read_text().rpartition(")")[2].split()[0] != "Z"


def test_it_follows_each_kind_of_edit_and_recovers_from_a_syntax_error(terminal, project):
    fill(project)
    terminal.start(project, "watch")
    text = terminal.shows("cycle 1: waiting", "3/3 · 1 pass, 2 fail · cost $0.0140 (+1 unpriced)", without=["noise"])
    assert [line.split()[-3:] for line in text.splitlines() if line[2:4] in ("b ", "c ")] == [
        ["$0.0070", "!", "b"],
        ["-", "1.0", "c"],
    ]

    stamp = (project.root / "helper.py").stat()
    project.write("helper.py", "SUFFIX = 'x'#")
    os.utime(project.root / "helper.py", ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    terminal.shows("cycle 2: waiting", "fail (was pass)", "pass (was fail)", "2 flipped")
    project.write("helper.py", "SUFFIX = (")
    terminal.shows("SyntaxError", "helper.py:1", "Nothing was re-run")
    project.write("helper.py", "SUFFIX = ''")
    terminal.shows("cycle 3: waiting", without=["SyntaxError"])
    project.write("saved", "y").replace(project.root / "prompt.txt")
    terminal.shows("cycle 4: waiting", "yc")
    project.write("cases.csv", "id,input,expected\nnew,n,yn\n")
    terminal.shows("cycle 5: waiting", "1/1 · 1 pass")

    terminal.press("p")
    terminal.shows("paused")
    project.write("prompt.txt", "z")
    terminal.shows("cycle 5: paused, saw a change to prompt.txt")
    terminal.press("p")
    terminal.shows("cycle 6: waiting", "zn")
    terminal.press("Enter")
    terminal.shows("y copy id")
    project.write("prompt.txt", "z")
    terminal.shows("of an earlier cycle", "zn")
    terminal.press("Escape")
    terminal.shows("cycle 7: waiting")
    project.write("pyproject.toml", "[tool.evalstand]\nrepeat = 0")
    terminal.shows("repeat", "Nothing was re-run")
    project.write("pyproject.toml", "")
    terminal.shows("cycle 8: waiting")
    terminal.press("r")
    terminal.shows("cycle 9: waiting")
    for key in ("c", "h"):
        terminal.press(key)
        terminal.shows("Start it with --store")
    terminal.press("f", "/", *"case:new", "Enter", "y", "Enter")
    terminal.shows("Output", "zn", "Expected")
    assert terminal.tmux("show-buffer") == "new"
    terminal.press("?")
    terminal.shows("pause re-running")
    terminal.press("q")
    terminal.shows("exit 0, restored")
    assert set(files_of(project.root / ".evalstand")) == {".gitignore"}


def test_with_store_a_cut_cycle_is_cancelled_and_its_calls_are_not_paid_again(terminal, project, provider):
    provider.answer = lambda seen: time.sleep(2) or "slow"
    project.write_eval("""
        from evalstand import llm
        async def task(n):
            return (await llm.acall("gpt-4o-mini", [{"role": "user", "content": f"q{n}"}])).text
        evaluate(name="qa", cases=numbered(2), task=task, scorers=[lambda output: bool(output)])
    """)
    terminal.start(project, "watch", "--store")
    wait_until(lambda: len(provider.seen) == 2)
    project.write("notes.md", "an edit")
    terminal.shows("cycle 2: waiting", "2 pass")
    assert len(provider.seen) == 2
    terminal.press("r")
    terminal.shows("cycle 3: waiting")
    terminal.press("c")
    terminal.shows("no change")
    terminal.press("Escape", "h")
    assert terminal.shows("History").count("run-") == 2
    terminal.press("q")
    terminal.shows("exit 0, restored")
    kept = {run["id"] for run in project.cli("history", "--json").json["runs"]}
    [cut] = {folder.name for folder in project.record.glob("runs/*")} - kept
    assert "was cancelled" in project.cli("compare", cut, "latest", code=2).err


def test_a_task_that_crashes_or_hangs_ends_neither_the_watch_nor_the_terminal(terminal, project):
    def save(statement):
        project.write_eval(f"""
            import ctypes, subprocess
            def task(n):
                child = subprocess.Popen(["sleep", "600"])
                with open("../pids", "a") as file:
                    print(os.getpid(), child.pid, file=file)
                {statement}
            evaluate(name="qa", cases=numbered(1), task=task, scorers=[exact])
        """)

    pids = project.root.parent / "pids"
    save("ctypes.string_at(0)")
    terminal.start(project, "watch")
    terminal.shows("killed by SIGSEGV", "qa_eval.py", "did not finish")
    save("os._exit(3)")
    terminal.shows("exited with code 3")
    save("sum(range(10**13))")  # it never lets go of the interpreter
    wait_until(lambda: len(pids.read_text().split()) == 6)
    save("return n")
    terminal.shows("cycle 4: waiting", "1 pass")
    save("time.sleep(600)")
    wait_until(lambda: len(pids.read_text().split()) == 10)
    terminal.press("C-c")
    terminal.shows("exit 130, restored")
    wait_until(lambda: not any(map(is_alive, pids.read_text().split())))


def lines_until(process, wanted):
    lines = []
    while wanted not in (line := process.stdout.readline()):
        assert line, "".join(lines)
        lines.append(line)
    return "".join(lines)


def test_in_a_pipe_it_prints_each_cycle_and_ignores_what_is_no_edit(project, tmp_path):
    outside = tmp_path / "elsewhere" / "prompt.dat"
    outside.parent.mkdir()
    outside.write_text("a")
    project.write("site-packages/slow.py", f"open({str(tmp_path / 'imports')!r}, 'a').write('x')")
    project.write_eval(f"""
        import slow
        def task(n):
            Path("out.json").write_text(str(time.time()))
            Path("../pid").write_text(str(os.getpid()))
            return n if open({str(outside)!r}).read() == "b" else -1
        evaluate(name="qa", cases=numbered(2), task=task, scorers=[exact])
    """)
    project.write("env/pyvenv.cfg", "")
    process = project.start("watch", env={"PYTHONPATH": str(project.root / "site-packages")})
    assert "2 fail" in lines_until(process, "Waiting for a change")
    for name in ("env/a.py", "node_modules/a.json", ".git/a.txt", "__pycache__/a.py", ".#a.py", "a.py~", "a.png"):
        project.write(name, "")
    project.cli("build", "--out", "report", code=0)
    time.sleep(0.2)
    outside.write_text("b")
    text = lines_until(process, "Waiting for a change")
    assert text.startswith(f"Saw a change to {outside}.\nCycle 2\n")
    assert "Flipped: c0 pass (was fail), c1 pass (was fail)." in text
    assert (tmp_path / "imports").read_text() == "x"
    process.kill()
    wait_until(lambda: not is_alive((tmp_path / "pid").read_text()))


def test_a_file_that_a_subprocess_writes_does_not_make_it_loop_for_ever(project):
    project.write_eval("""
        task = lambda n: os.system("date +%N > out.txt; sleep 0.2")
        evaluate(name="qa", cases=numbered(1), task=task, scorers=[exact])
    """)
    process = project.start("watch")
    assert "1 pass" in lines_until(process, "each cycle writes out.txt, so that is ignored")
    process.send_signal(signal.SIGTERM)
    assert project.finish(process).code == 130


def test_several_evals_and_experiments_are_watched_and_a_case_that_hangs_is_named(project):
    project.write("pyproject.toml", "[tool.evalstand]\nparallel = true")
    project.write("wrong.txt", "")
    project.write_eval("""
        from contextlib import nullcontext
        clock = time.monotonic
        def task(n, ctx):
            wrong = Path("wrong.txt").read_text()
            if wrong == "hang" and n == 1:
                time.sleep(0.7)
                time.monotonic = lambda: clock() + 10
                time.sleep(1000)
            return -1 if wrong == f"{ctx.model}{n}" else n
        for name in ("a", "b"):
            evaluate(name=name, cases=numbered(2), task=task, scorers=[exact])
        experiment(name="x", model="x")
        experiment(name="y", model="y", setup=nullcontext)
    """)
    process = project.start("watch")
    first = lines_until(process, "Waiting for a change")
    assert all(f"{title} " in first for title in ("x / a", "x / b", "y / a", "y / b"))
    project.write("wrong.txt", "y1")
    assert "Flipped: c1 of y / a fail (was pass), c1 of y / b fail" in lines_until(process, "Waiting for a change")
    project.write("wrong.txt", "hang")
    lines_until(process, "still waiting for case c1 of ")


def test_once_runs_what_is_chosen_and_never_carries(project):
    project.write_eval("""
        def task(n):
            time.sleep(n * 30)
            return n
        for name in ("a", "b"):
            evaluate(name=name, cases=numbered(2), task=task, scorers=[exact])
    """)
    project.write("experiments.py", "from evalstand import experiment\nfor n in 'xy': experiment(name=n, carry=True)")
    assert "Did you mean 'a'?" in project.cli("watch", "--eval", "aa", code=2).err
    options = (
        "watch",
        "--once",
        "--store",
        "--json",
        "--eval",
        "a",
        "-e",
        "x",
        "--timeout",
        "0.2",
        "--concurrency",
        "1",
    )
    for _ in range(2):
        [run] = project.cli(*options, code=1).json["runs"]
        assert (run["counts"]["pass"], run["counts"]["error"], run["carried"]) == (1, 1, 0)
    project.write_eval("def")
    assert "qa_eval.py:" in project.cli("watch", "--once", code=2).text


def test_an_open_view_shows_the_rows_of_a_watch_that_stores_nothing(project):
    from urllib.request import urlopen

    fill(project)
    watching, viewing = project.start("watch"), project.start("view", "--port", "0")
    lines_until(watching, "Waiting for a change")
    with urlopen(f"{viewing.stdout.readline().split()[-1]}api/live", timeout=30) as stream:
        events = (json.loads(line[6:]) for line in stream if line.startswith(b"data: "))
        assert {next(events)["output"] for _ in range(3)} == {"a", "b", "c"}
        project.write("prompt.txt", "x")
        assert next(each for each in events if each.get("output") == "xb")["status"] == "pass"
    assert not project.record.exists()
