"""Running the installed command's entry point in a fork of a process that has already imported the common modules.

Most of a short command's time is imports, and the tests run thousands. Run as a script, this is that process.
"""

import atexit
import gc
import json
import os
import pkgutil
import re
import signal
import subprocess
import sys
import tempfile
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
_SDKS = ("openai.resources.chat", "anthropic")  # for one whose eval imports them, which takes seconds
_MOST_SECONDS = 120


@cache
def _parent(modules):
    variables = {name: os.environ[name] for name in ("PATH", "LANG", "LC_ALL") if name in os.environ}
    process = subprocess.Popen(
        [sys.executable, "-P", __file__, *modules], env=variables, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    atexit.register(process.communicate)
    return process


def run_forked(argv, cwd, env, before=""):
    """Its exit code, and what it wrote to each stream. `before` is code that its process runs first."""
    with tempfile.TemporaryDirectory() as folder:
        streams = [str(Path(folder, name)) for name in ("out", "err")]
        modules = _COMMON
        if "OPENAI_BASE_URL" in env:
            code = b"".join(path.read_bytes() for path in Path(cwd).glob("*.py"))
            modules += _FOR_CALLS + (
                _SDKS if re.search(rb"import.* (openai|anthropic)\b|from (openai|anthropic)", code) else ()
            )
        if "--cluster" in argv:
            modules += _FOR_CLUSTERS
        parent = _parent(modules)
        parent.stdin.write(json.dumps([argv, str(cwd), env, streams, before]).encode() + b"\n")
        parent.stdin.flush()
        return int(parent.stdout.readline()), *(Path(each).read_text("utf-8") for each in streams)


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


def _leave(codes):
    """After every other exit handler, skip the teardown of modules, which would copy each page of the parent."""
    if codes:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(codes[0])


if __name__ == "__main__":
    atexit.register(_leave, ended := [])
    sys.argv, cwd, env, streams, before = _serve()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    for number, path in enumerate([os.devnull, *streams]):
        os.dup2(opened := os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND), number)
        os.close(opened)
    from evalstand.app import console
    from evalstand.cli import main

    console._STARTED_IN = Path.cwd()
    exec(before, {})
    try:
        main()
    except SystemExit as end:
        ended += [end.code] * isinstance(end.code, int)
        raise
