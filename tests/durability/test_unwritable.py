"""Reading results when `.evalstand` is read-only, or the disk is full."""

import pytest
from durability.mishaps import filled
from forking import run_forked
from harness import COMMAND, Done, files_of

# Permissions would not stop the superuser, so each call that writes there is refused as the system would refuse it.
_READ_ONLY = """
import errno, os, sys

def refuse(event, arguments):
    is_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR | os.O_CREAT)
    if (is_write or event in ("os.mkdir", "os.rename", "os.remove")) and ".evalstand/" in f"{arguments[0]}/":
        raise OSError(errno.EROFS, os.strerror(errno.EROFS), str(arguments[0]))

sys.addaudithook(refuse)
"""


def read_only(project, *words):
    return Done(*run_forked([COMMAND, *words], project.root, project.env, _READ_ONLY))


def full(project, *words):
    return filled(project, words, step=1, room=0)


@pytest.mark.parametrize("unwritable", [read_only, full])
def test_show_and_history_answer_as_they_would_on_a_good_disk(project, unwritable):
    project.write_eval('evaluate(name="qa", cases=numbered(3), task=lambda n: n or "wrong", scorers=[exact])')
    project.write("pyproject.toml", '[tool.evalstand]\nnotes = "note.md"\n')
    project.write("note.md", "# A note\n\nIts text.")
    project.run()
    project.cli("show", code=0)  # so that part of the site is up to date
    run_id = project.run()["id"]
    commands = [["show"], ["show", "latest", "--full"], ["show", f"@{run_id[4:]}.0"], ["show", "--page", "A note"]]
    commands.append(["history"])
    answers = [unwritable(project, *words) for words in commands]
    assert not (project.site / f"api/runs/{run_id}.json").exists()
    assert not list(project.site.glob(".evalstand-staging/*"))
    for words, answer in zip(commands, answers, strict=True):
        assert answer.code == 0, answer.text
        assert project.cli(*words, code=0).out in answer.text


def test_a_read_only_record_with_a_crashed_run_is_built_elsewhere(project):
    project.write_eval('evaluate(name="qa", cases=numbered(3), task=lambda n: n, scorers=[exact])')
    project.run()
    crashed = project.run()["id"]
    (project.record / "runs" / crashed / "complete").unlink()
    (project.record.parent / "live" / crashed).touch()

    refused = read_only(project, "build")
    assert (refused.code, "Read-only file system" in refused.err) == (2, True)
    done = read_only(project, "build", "--out", "elsewhere")
    assert (done.code, f"{crashed} is incomplete" in done.err) == (0, True)
    assert read_only(project, "build", "--single-file", "one.html").code == 0
    project.cli("build", code=0)
    assert files_of(project.root / "elsewhere") == files_of(project.site)
