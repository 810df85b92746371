"""The pytest plugin. pytest loads it in every project, so it imports nothing of ours until it meets an eval file."""

import os
import re
import tempfile
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from evalstand.app.pytest_batch import PytestBatch

# Those of `evalstand run`, less what pytest has itself: -k, -q and -s.
_WITH_VALUES = (
    *("experiment", "eval", "limit", "repeat", "rerun", "timeout", "concurrency", "budget", "cassette"),
    *("requests-per-minute", "threshold", "baseline", "max-drop", "junit", "html", "output", "record", "db"),
    *("shard", "cluster", "cluster-env"),
)
_SWITCHES = ("resume", "dry", "no-store", "no-cache", "offline", "online", "fail-on-error", "allow-dirty")
_SHORT = {"-e": "--evalstand-experiment"} | {f"--{name}": f"--evalstand-{name}" for name in _WITH_VALUES + _SWITCHES}
_HOLDS_TESTS = re.compile(rb"^(?:(?:async )?def test|class Test)", re.MULTILINE)

_BATCH = pytest.StashKey["PytestBatch"]()
_RESPELLED = pytest.StashKey[list[str]]()
_MEETING = pytest.StashKey[str]()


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
    """Respell a short option as ours only once every plugin and conftest has had the chance to claim it."""
    yield
    if any(word.partition("=")[0] in _SHORT for word in args):
        unknown = {word.partition("=")[0] for word in parser.parse_known_and_unknown_args(args)[1]} & _SHORT.keys()
        early_config.stash[_RESPELLED] = sorted(unknown)
        for at, word in enumerate(args):
            name, equals, value = word.partition("=")
            if name in unknown:
                args[at] = f"{_SHORT[name]}{equals}{value}"


@pytest.hookimpl(wrapper=True)
def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> Generator[None, list[Any], list[Any]]:
    collectors = yield
    if not file_path.name.endswith("_eval.py") or b"evalstand" not in (code := file_path.read_bytes()):
        return collectors
    from evalstand.app.pytest_items import EvalFile

    if not _HOLDS_TESTS.search(code):  # pytest would import a file that is named outright a second time
        collectors = [each for each in collectors if not isinstance(each, pytest.Module)]
    elif b"evaluate" not in code:
        return collectors
    return [*collectors, EvalFile.from_parent(parent, path=file_path, batch=_batch(parent.config))]


def _batch(config: pytest.Config) -> "PytestBatch":
    from evalstand.app.pytest_batch import PytestBatch

    if _BATCH not in config.stash:
        words = [f"--{name}={value}" for name in _WITH_VALUES for value in config.getoption(f"--evalstand-{name}")]
        words += [f"--{name}" for name in _SWITCHES if config.getoption(f"--evalstand-{name}")]
        meeting = getattr(config, "workerinput", {}).get("evalstand") or config.stash.get(_MEETING, None)
        config.stash[_BATCH] = batch = PytestBatch(config, words, Path(meeting) if meeting else None)
        config.pluginmanager.register(batch)
    return config.stash[_BATCH]


def pytest_collection_finish(session: pytest.Session) -> None:
    config = session.config
    if _BATCH not in config.stash and not hasattr(config, "workerinput") and config.stash.get(_RESPELLED, None):
        raise pytest.UsageError(f"unrecognized arguments: {' '.join(config.stash[_RESPELLED])}")


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    """Under pytest-xdist, name a folder for the workers to meet in. They make it, if they collect an eval."""
    name = str(Path(tempfile.gettempdir(), f"evalstand-{os.urandom(12).hex()}"))
    node.workerinput["evalstand"] = node.config.stash.setdefault(_MEETING, name)


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node: Any) -> None:
    if _MEETING in node.config.stash and Path(node.config.stash[_MEETING]).exists():
        _batch(node.config)  # for the summary and the exit code
