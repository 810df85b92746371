"""run, build, show and view in a Python that has lost what Windows lacks. It is no stand-in for Windows itself."""

import json
import re
import sys
from urllib.request import ProxyHandler, build_opener

# The standard library and filelock choose their own ways by platform, so they are loaded first.
WITHOUT_POSIX = """
import asyncio, os, shutil, signal, subprocess, sys, tempfile, types
from filelock import FileLock
for name, module in list(sys.modules.items()):
    if name == "shutil" or name.startswith("filelock."):
        module.os = types.SimpleNamespace(**vars(os))
subprocess.signal = types.SimpleNamespace(**vars(signal))
sys.modules |= dict.fromkeys("fcntl resource pwd grp termios tty pty".split())
for name in "fork killpg setsid getpgid getuid getgid uname mkfifo O_NOFOLLOW O_DIRECTORY O_NONBLOCK".split():
    delattr(os, name)
for name in "SIGKILL SIGHUP SIGALRM SIGUSR1 SIGPIPE SIGQUIT SIGWINCH alarm setitimer pthread_kill".split():
    delattr(signal, name)

def refuse(*arguments):
    raise NotImplementedError

def open_no_folder(path, *arguments, real=os.open, **options):
    if os.path.isdir(path) and not options and arguments[0] == os.O_RDONLY:
        raise PermissionError(13, "Permission denied", path)
    return real(path, *arguments, **options)

asyncio.SelectorEventLoop.add_signal_handler, os.open = refuse, open_no_folder
from evalstand.cli import main
main()
"""


def test_run_build_show_and_view_need_nothing_of_posix(project):
    options = {"program": (sys.executable, "-c", WITHOUT_POSIX)}
    project.write_eval("evaluate(name='qa', cases=numbered(3), task=lambda n: n, scorers=[exact])")
    summary = project.run("--resume", "--timeout", 60, code=0, **options)
    project.cli("build", code=0, **options)
    assert "3 pass" in project.cli("show", code=0, **options).out
    server = project.start("view", "--port", 0, **options)
    address = re.search(r"http://[\w.:]+", server.stdout.readline())[0]
    with build_opener(ProxyHandler({})).open(f"{address}/api/runs", timeout=60) as answer:
        assert [run["id"] for run in json.load(answer)["runs"]] == [summary["id"]]
