"""Fixtures that every test folder shares."""

import gc
import os
from itertools import islice
from pathlib import Path

import pytest
from browsing import Chromium, opened
from harness import Project
from provider import KEY, Provider
from repositories import Origin
from varied import fill

_SLOW_FIXTURES = {"browser", "cluster", "terminal", "varied", "view"}
_chromium = Chromium()


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Put slow files at the start of each worker's share, so that only quick tests are left at the end.

    `--dist worksteal` gives each worker an equal run of the list, and an idle one takes from the end of another's.
    """
    workers = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1))
    if workers == 1:
        return
    slow = sorted({item.path for item in items if _SLOW_FIXTURES.intersection(item.fixturenames)})
    quick = (item for item in list(items) if item.path not in slow)
    ordered = []
    for worker in range(workers):
        ordered += [item for item in items if item.path in slow[worker::workers]]
        ordered += islice(quick, max(len(items) * (worker + 1) // workers - len(ordered), 0))
    items[:] = [*ordered, *quick]


def pytest_collection_finish():
    gc.freeze()  # or each full collection would walk through all the libraries that the tests import


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Playwright keeps an event loop running in this thread, so another file's tests get it only if they ask."""
    if "browser" not in item.fixturenames and item.path != _chromium.last_file:
        _chromium.close()


def pytest_sessionfinish():
    _chromium.close()


@pytest.fixture(scope="session")
def shared():
    """The folder of public data and other tools' samples, which is not part of the project."""
    folder = os.environ.get("EVALSTAND_SHARED")
    if not folder:
        pytest.skip("EVALSTAND_SHARED does not name the folder of public data and samples")
    return Path(folder)


@pytest.fixture
def project(tmp_path):
    """An empty project, driven through the installed command."""
    made = Project(tmp_path / "project")
    yield made
    made.stop_processes()


@pytest.fixture
def provider(project, monkeypatch):
    """A model provider on loopback. It stands for OpenAI and Anthropic, in this process and in the project's."""
    made = Provider()
    variables = {"OPENAI_BASE_URL": made.url, "OPENAI_API_KEY": KEY}
    variables |= {"ANTHROPIC_BASE_URL": made.root, "ANTHROPIC_API_KEY": KEY}
    project.env |= variables
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    yield made
    made.stop()


@pytest.fixture(scope="session")
def varied(tmp_path_factory):
    """A built project with a little of everything that a report shows. Tests only read it."""
    made = Project(tmp_path_factory.mktemp("varied") / "project")
    fill(made)
    return made


@pytest.fixture
def browser(request):
    return _chromium.launched_for(request.node.path)


@pytest.fixture
def tab(browser):
    """A page that fails its test on a console error, a failed request, or a request to another machine."""
    with opened(browser) as page:
        yield page


@pytest.fixture
def origin(tmp_path):
    made = Origin(tmp_path)
    yield made
    for clone in made.clones:
        clone.stop_processes()
