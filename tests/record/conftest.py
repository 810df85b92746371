"""A Record that is made once, and copied for each test that damages or moves it."""

import shutil

import pytest
from harness import Project

from evalstand.record.segments import HEAD_SIZE, scan
from evalstand.record.values import unpack


class Folder:
    """One Run's files."""

    def __init__(self, project, run_id):
        self.id, self.path = run_id, project.record / "runs" / run_id

    def frames(self, name):
        """Where each frame starts and stops, and what it holds."""
        return [(at, at + HEAD_SIZE + len(body), unpack(body)) for at, body in scan((self.path / name).read_bytes())]

    def change(self, name, edit):
        (self.path / name).write_bytes(edit((self.path / name).read_bytes()))

    def flip(self, name, wanted=lambda body: True):
        """Flip the last bit of the first frame that is wanted."""
        stop = next(stop for _, stop, body in self.frames(name) if wanted(body))
        self.change(name, lambda data: data[: stop - 1] + bytes([data[stop - 1] ^ 1]) + data[stop:])

    def unseal(self):
        """Leave it as a crash on this machine would, just before the seal."""
        (self.path / "complete").unlink()
        live = self.path.parents[2] / "live"
        live.mkdir(exist_ok=True)
        (live / self.id).touch()


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    made = Project(tmp_path_factory.mktemp("original"))
    made.write_eval(r"""
        def task(n):
            return n if n < 3 else "line\r\nline\n"

        evaluate(name="qa", cases=numbered(4), task=task, scorers=[exact])
    """)
    return made, made.run("--concurrency", 1)["id"]


@pytest.fixture
def run(original, project):
    """Gives `project` one sealed Run, in which c0, c1 and c2 passed and c3 failed."""
    made, run_id = original
    shutil.copytree(made.root, project.root, dirs_exist_ok=True)
    return Folder(project, run_id)


@pytest.fixture
def folder_of(project):
    return lambda summary: Folder(project, summary["id"])
