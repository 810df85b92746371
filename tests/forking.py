"""Running the installed command's entry point in a fork of a process that has already imported the common modules.

Most of a short command's time is imports, and the tests run thousands. Run as a script, this is that process.
"""

import atexit
import gc
import json
import os
import pkgutil
import re
import select
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path

# None that reads the folder or the environment when it is imported, and none whose import a test looks for.
_OURS = ("runner", "results", "site", "report", "scorers", "authoring", "cli", "record", "base")
_PARTS = ("app.batch", "app.summary", "terminal.attempts", "terminal.pages", "terminal.progress", "tracing")
_COMMON = ("click", "filelock", "jinja2", "webencodings", "encodings.utf_8_sig")
_COMMON += (*(f"evalstand.{name}.*" for name in _OURS), *(f"evalstand.{name}" for name in _PARTS))
# For a project that has a provider.
_FOR_CALLS = ("aiohttp_socks", "genai_prices.data", "evalstand.llm.gateway", "evalstand.llm.clients.direct")
_FOR_CLUSTERS = ("distributed",)
# For one whose eval imports them, which takes seconds.
_SDKS = (*(f"openai.resources.{name}" for name in ("chat", "responses", "embeddings")), "anthropic", "requests")
_MOST_SECONDS = 120


@cache
def _parent(modules):
    variables = {name: os.environ[name] for name in ("PATH", "LANG", "LC_ALL") if name in os.environ}
    process = subprocess.Popen(
        [sys.executable, "-P", __file__, *modules], env=variables, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    atexit.register(process.communicate)
    return process


def _modules_for(argv, cwd, env):
    modules = _COMMON
    if "OPENAI_BASE_URL" in env:
        code = b"".join(path.read_bytes() for path in Path(cwd).glob("*.py"))
        modules += _FOR_CALLS
        if re.search(rb"import.* (openai|anthropic)\b|from (openai|anthropic)", code):
            modules += _SDKS
    return modules + _FOR_CLUSTERS * ("--cluster" in argv)


def _fork(argv, cwd, env, streams, before="", status=None):
    """The child's exit code. If there is a pipe for its `status`, the child ends at once and leaves the command."""
    parent = _parent(_modules_for(argv, cwd, env))
    parent.stdin.write(json.dumps([argv, str(cwd), env, streams, before, status]).encode() + b"\n")
    parent.stdin.flush()
    return int(parent.stdout.readline())


def run_forked(argv, cwd, env, before=""):
    """Its exit code, and what it wrote to each stream. `before` is code that its process runs first."""
    with tempfile.TemporaryDirectory() as folder:
        streams = [str(Path(folder, name)) for name in ("out", "err")]
        return _fork(argv, cwd, env, streams, before), *(Path(each).read_text("utf-8") for each in streams)


class Forked:
    """A forked command that goes on while the test does. It has those parts of `Popen` that the tests use."""

    def __init__(self, argv, cwd, env):
        self.args, self.returncode = argv, None
        with tempfile.TemporaryDirectory() as folder:
            pipes = [str(Path(folder, name)) for name in ("out", "err", "status")]
            for path in pipes:
                os.mkfifo(path)
            ends = [os.open(path, os.O_RDONLY | os.O_NONBLOCK) for path in pipes]
            assert _fork(argv, cwd, env, pipes[:2], status=pipes[2]) == 0
        for end in ends:
            os.set_blocking(end, True)
        self.stdout, self.stderr = (os.fdopen(end, encoding="utf-8") for end in ends[:2])
        self._status = os.fdopen(ends[2], "rb", buffering=0)
        self.pid = int(self._status.readline())

    def wait(self, timeout=None):
        if self.returncode is None:
            if not select.select([self._status], [], [], timeout)[0]:
                raise subprocess.TimeoutExpired(self.args, timeout)
            with self._status:
                self.returncode = int(self._status.readline())
        return self.returncode

    def poll(self):
        with suppress(subprocess.TimeoutExpired):
            return self.wait(0)

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def communicate(self, timeout=None):
        texts = {}

        def read(stream):
            with stream:
                texts[stream] = stream.read()

        streams = [stream for stream in (self.stdout, self.stderr) if not stream.closed]
        readers = [threading.Thread(target=read, args=[stream], daemon=True) for stream in streams]
        for reader in readers:
            reader.start()
        self.wait(timeout)
        for reader in readers:
            reader.join(timeout)
            if reader.is_alive():  # something that it started still holds the pipe
                raise subprocess.TimeoutExpired(self.args, timeout)
        return texts.get(self.stdout, ""), texts.get(self.stderr, "")


def _warm():
    """Do once what every command would do alike, whatever its project."""
    from evalstand.site import markdown, rendering

    rendering.code_digest()
    rendering.markdown_version()
    for path in rendering.resource_folder("templates").glob("*.html"):
        rendering._templates(None).get_template(path.name)
    markdown.render_document("*Some* [text](a.md)", {})


def _serve():
    """It returns only in a child, with that child's order."""
    for name in sys.argv[1:]:
        package = import_module(name.removesuffix(".*"))
        if name.endswith(".*"):
            for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
                import_module(module.name)
    _warm()
    gc.freeze()
    while order := sys.stdin.buffer.readline():
        if (child := os.fork()) == 0:
            return json.loads(order)
        signal.signal(signal.SIGALRM, lambda *_, child=child: os.kill(child, signal.SIGKILL))
        signal.alarm(_MOST_SECONDS)
        os.write(1, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        signal.alarm(0)
    sys.exit()


def _detach(status):
    """Let the parent go on. It returns only in a grandchild, whose id and then exit code are written to `status`."""
    pipe = os.open(status, os.O_WRONLY)
    if os.fork():
        os._exit(0)
    if (child := os.fork()) == 0:
        os.close(pipe)
        return
    os.closerange(0, 3)
    with suppress(BrokenPipeError):
        os.write(pipe, b"%d\n" % child)
        os.write(pipe, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    os._exit(0)


def _leave(codes):
    """After every other exit handler, skip the teardown of modules, which would copy each page of the parent."""
    if codes:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(codes[0])


if __name__ == "__main__":
    atexit.register(_leave, ended := [])
    sys.argv, cwd, env, streams, before, status = _serve()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    for number, path in enumerate([os.devnull, *streams]):
        os.dup2(opened := os.open(path, (os.O_WRONLY | os.O_CREAT | os.O_APPEND) if number else os.O_RDONLY), number)
        os.close(opened)
    if status:
        _detach(status)
        # The old one may remember that it could seek, which a pipe cannot.
        sys.stderr = sys.__stderr__ = os.fdopen(2, "w", 1, errors="backslashreplace", closefd=False)
    from evalstand.app import console
    from evalstand.cli import main

    console._STARTED_IN = Path.cwd()
    exec(before, {})
    try:
        main()
    except SystemExit as end:
        ended += [end.code] * isinstance(end.code, int)
        raise
