"""The pytest plugin: it declares our options, and hands each eval file to `app/pytest_batch.py`.

pytest loads this module in every project, so it imports nothing of ours until it meets an eval file.
"""

import os
import re
import tempfile
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from evalstand.app.pytest_batch import PytestBatch

# The long flags of `evalstand run`, less what pytest has itself: -k, -q and -s. pytest needs the names before any of
# our modules may be imported. Their types and checks are in app/options.py, and a test keeps the two in step.
_WITH_VALUES = (
    "experiment",
    "eval",
    "limit",
    "repeat",
    "seed",
    "rerun",
    "timeout",
    "scorer-timeout",
    "concurrency",
    "budget",
    "cassette",
    "requests-per-minute",
    "threshold",
    "gate",
    "baseline",
    "max-drop",
    "note",
    "junit",
    "html",
    "output",
    "record",
    "db",
    "shard",
    "cluster",
    "cluster-env",
)
_SWITCHES = (
    "resume",
    "dry",
    "no-store",
    "until-decided",
    "parallel",
    "no-parallel",
    "capture",  # only as --evalstand-capture, since pytest has a --capture of its own
    "no-capture",
    "no-cache",
    "offline",
    "online",
    "fail-on-error",
    "with-sources",
    "allow-dirty",
)
# Each short spelling, with the option that it stands for unless another plugin has it.
_SHORT = {"-e": "--evalstand-experiment"} | {f"--{name}": f"--evalstand-{name}" for name in _WITH_VALUES + _SWITCHES}
_HOLDS_TESTS = re.compile(rb"^(?:(?:async )?def test|class Test)", re.MULTILINE)

_BATCH = pytest.StashKey["PytestBatch"]()
_RESPELLED = pytest.StashKey[list[str]]()  # the short spellings that were taken as ours
_SHARED_FOLDER = pytest.StashKey[str]()  # for pytest-xdist's workers


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("evalstand", "evalstand run's options; --NAME also works where no other plugin has it")
    for name in _WITH_VALUES:
        group.addoption(f"--evalstand-{name}", action="append", default=[], metavar="VALUE")
    for name in _SWITCHES:
        group.addoption(f"--evalstand-{name}", action="store_true")


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> Generator[None, None, None]:
    """Respell a short option as ours, but only once every plugin and conftest has had the chance to claim it."""
    yield
    if not any(word.partition("=")[0] in _SHORT for word in args):
        return
    _, unknown_words = parser.parse_known_and_unknown_args(args)
    unclaimed = {word.partition("=")[0] for word in unknown_words} & _SHORT.keys()
    early_config.stash[_RESPELLED] = sorted(unclaimed)
    for position, word in enumerate(args):
        name, equals, value = word.partition("=")
        if name in unclaimed:
            args[position] = f"{_SHORT[name]}{equals}{value}"


@pytest.hookimpl(wrapper=True)
def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> Generator[None, list[Any], list[Any]]:
    """Add our collector for a `*_eval.py` file that mentions evalstand."""
    collectors = yield
    if not file_path.name.endswith("_eval.py"):
        return collectors
    code = file_path.read_bytes()
    if b"evalstand" not in code:
        return collectors
    if not _HOLDS_TESTS.search(code):  # pytest would import a file that is named outright a second time
        collectors = [each for each in collectors if not isinstance(each, pytest.Module)]
    elif b"evaluate" not in code:  # ordinary tests, in a file whose name happens to end so
        return collectors
    from evalstand.app.pytest_batch import EvalFile

    return [*collectors, EvalFile.from_parent(parent, path=file_path, batch=_batch(parent.config))]


def pytest_collection_finish(session: pytest.Session) -> None:
    """Refuse our short spellings where there is no eval, as pytest would if evalstand were not installed."""
    config = session.config
    respelled = config.stash.get(_RESPELLED, None)
    if respelled and _BATCH not in config.stash and not hasattr(config, "workerinput"):
        raise pytest.UsageError(f"unrecognized arguments: {' '.join(respelled)}")


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    """Under pytest-xdist, name a folder for the workers to share. They make it, if they collect an eval."""
    name = str(Path(tempfile.gettempdir(), f"evalstand-{os.urandom(12).hex()}"))
    node.workerinput["evalstand"] = node.config.stash.setdefault(_SHARED_FOLDER, name)


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node: Any) -> None:
    """Give pytest-xdist's controller, which collects nothing, a Batch to print the summary and set the exit code."""
    if _SHARED_FOLDER in node.config.stash and Path(node.config.stash[_SHARED_FOLDER]).exists():
        _batch(node.config)


def _batch(config: pytest.Config) -> "PytestBatch":
    """Return the session's Batch, which is made and registered as a plugin on first use."""
    from evalstand.app.pytest_batch import PytestBatch

    if _BATCH not in config.stash:
        folder = getattr(config, "workerinput", {}).get("evalstand") or config.stash.get(_SHARED_FOLDER, None)
        config.stash[_BATCH] = PytestBatch(config, Path(folder) if folder else None)
        config.pluginmanager.register(config.stash[_BATCH])
    return config.stash[_BATCH]
