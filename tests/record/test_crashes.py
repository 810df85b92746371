"""No finished Attempt is lost to a kill, a full disk or another run, and what did not complete is never published."""

import errno
import os
import signal
import subprocess
import sys

import pytest
from harness import files_of, wait_until

from evalstand.base.errors import UsageError
from evalstand.record.catalog import Catalog
from evalstand.record.segments import SegmentStream, scan
from evalstand.record.upkeep import Verified, finished_attempts, remove_run, seal_crashed, verify

posix = pytest.mark.skipif(os.name != "posix", reason="uses signals or resource limits")

# Prints each case that it starts. With PAUSE_AT, it waits at that case until the file `go` is beside the project.
PAUSING = """
    def task(n):
        os.write(2, f"<{n}>".encode())
        if str(n) == os.environ.get("PAUSE_AT"):
            Path(f"../paused-{os.getpid()}").touch()
            while not Path("../go").exists():
                time.sleep(0.02)
        return n

    evaluate(name="qa", cases=numbered(200), task=task, scorers=[exact])
"""


def paused_at(project, case, *words):
    process = project.start("run", "--json", "--concurrency", 1, *words, env={"PAUSE_AT": str(case)})
    wait_until((project.root.parent / f"paused-{process.pid}").exists)
    return process


def resumed(project):
    """The Run that `--resume` makes, and the cases that it executes."""
    done = project.cli("run", "--resume", "--json", code=0)
    return done.json["runs"][0], [n for n in range(200) if f"<{n}>" in done.err]


def history(project):
    catalog = Catalog.read(project.record)
    return [each.id for each in catalog.published], "".join(catalog.warnings())


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def test_after_kill_9_resume_executes_only_the_rest(project):
    project.write_eval(PAUSING)
    process = paused_at(project, 100)
    process.kill()
    project.finish(process)
    [crashed] = names_in(project.record / "runs")
    listed = project.cli("history", "--json", code=0)
    assert listed.json["runs"] == []
    assert f"{crashed} is incomplete" in listed.err
    assert "`evalstand run --resume` carries" in listed.err

    summary, executed = resumed(project)
    assert (executed, summary["carried"], summary["counts"]["pass"]) == (list(range(100, 200)), 100, 200)
    assert history(project) == ([summary["id"]], "")
    old = project.cli("show", crashed, "--json", code=0).json
    assert (old["status"], old["is_comparable"], old["counts"]["not_recorded"]) == ("cancelled", False, 100)
    assert verify(Catalog.read(project.record)) == Verified(runs=2, attempts=200, problems=[])
    assert not list(project.record.parent.glob("live/run-*"))


def limited_to(size):
    import resource

    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


@posix
def test_a_full_disk_stops_the_run_and_keeps_what_had_finished(project):
    project.write_eval(PAUSING)
    project.env["PYTHONDONTWRITEBYTECODE"] = "1"
    full = project.cli("run", "--concurrency", 1, preexec_fn=limited_to(15_000), code=2)
    assert "cannot be written: File too large" in full.err
    last = max(n for n in range(200) if f"<{n}>" in full.err)
    assert 50 < last < 199
    summary, executed = resumed(project)
    assert (executed, summary["counts"]["pass"]) == (list(range(last, 200)), 200)
    assert verify(Catalog.read(project.record)).problems == []


@posix
def test_a_disk_that_is_full_from_the_start_leaves_nothing_half_written(project):
    project.write_eval(PAUSING)
    project.env["PYTHONDONTWRITEBYTECODE"] = "1"
    project.cli("run", preexec_fn=limited_to(5), code=2)
    assert not (project.root / ".evalstand/.gitignore").exists()
    project.write(".evalstand/.gitignore", "*")
    assert "<0>" not in project.cli("run", preexec_fn=limited_to(5), code=2).err
    assert names_in(project.record / "runs") == []
    project.run(code=0)
    assert (project.record / ".gitattributes").read_text() == "* -text\nruns/** binary\n"


@posix
def test_a_frame_that_a_full_disk_tore_does_not_spoil_those_after_it(tmp_path):
    script = """if True:
        import contextlib, pathlib, resource
        from evalstand.record.segments import SegmentStream
        stream = SegmentStream(pathlib.Path(), "core")
        for room in (100, 20, 100):
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, 100))
            with contextlib.suppress(OSError):
                stream.append([b"body"])
    """
    subprocess.run([sys.executable, "-B", "-c", script], cwd=tmp_path, check=True)
    assert list(scan((tmp_path / "core-000001.seg").read_bytes())) == [(0, b"body"), (16, b"body")]


def test_a_failed_fsync_in_the_background_prevents_the_seal(tmp_path, monkeypatch):
    """The operating system reports a lost write to one fsync only."""

    def fail(descriptor):
        raise OSError(errno.EIO, "Input/output error")

    stream = SegmentStream(tmp_path, "core")
    stream.append([b"body"])
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fail)
        stream.sync_in_background()
    with pytest.raises(OSError, match="Input/output error"):
        stream.close()


def test_two_runs_at_once_leave_each_other_alone(project):
    project.write_eval(PAUSING)
    first = paused_at(project, 100)
    [running] = names_in(project.record / "runs")
    second, executed = resumed(project)
    assert len(executed) == 200
    assert history(project) == ([second["id"]], "")
    with pytest.raises(UsageError, match="still running"):
        Catalog.read(project.record).find(running)
    assert project.cli("clean", "--yes", code=0).out == "Nothing to remove.\n"
    assert not remove_run(project.record, running)

    (project.root.parent / "go").touch()
    assert project.finish(first).json["runs"][0]["counts"]["pass"] == 200
    assert history(project) == ([second["id"], running], "")
    assert verify(Catalog.read(project.record)) == Verified(runs=2, attempts=400, problems=[])


@posix
def test_a_cancelled_batch_opens_by_id_only_and_can_be_resumed(project):
    project.write_eval(PAUSING)
    project.write_eval("evaluate(name='a', cases=numbered(2), task=lambda n: n, scorers=[exact])", "a_eval.py")
    process = paused_at(project, 100)
    process.send_signal(signal.SIGINT)
    assert project.finish(process).code == 130
    whole, cut = Catalog.read(project.record).sealed
    assert history(project) == ([], "")
    assert project.cli("show", "--json", code=0).json["experiments"] == []
    sibling = project.cli("show", whole, "--json", code=0).json
    assert (sibling["status"], sibling["is_comparable"], sibling["counts"]["pass"]) == ("cancelled", False, 2)
    assert "cancelled" in project.cli("compare", whole, cut, code=2).err
    assert [each["carried"] for each in project.cli("run", "--resume", "--json", code=0).json["runs"]] == [2, 100]


@pytest.mark.parametrize(
    ("edit", "kept"),
    [(lambda data: data[:-3], 3), (lambda data: data[:-30] + bytes(4096), 3), (lambda data: data + bytes(4096), 4)],
    ids=["torn", "zero-filled", "zeros after"],
)
def test_the_tail_of_a_crashed_run_is_not_damage_and_is_never_rewritten(project, run, edit, kept):
    run.unseal()
    run.change("core-000001.seg", edit)
    before = files_of(run.path)
    seal_crashed(project.record)
    assert verify(Catalog.read(project.record)) == Verified(runs=1, attempts=kept, problems=[])
    assert before.items() < files_of(run.path).items()


def test_attachments_lost_in_a_power_cut_are_reported_and_executed_again(project, run):
    run.unseal()
    run.change("attachments-000001.seg", lambda data: data[:-30] + bytes(30))
    assert project.run("--resume")["carried"] == 3
    assert verify(Catalog.read(project.record)).problems == [f"{run.id} lost parts of 1 of its results in a crash"]


def test_an_unsealed_run_from_elsewhere_is_never_sealed_here(project, run):
    """Its writer may still live on the other machine."""
    (run.path / "complete").unlink()
    seal_crashed(project.record)
    assert not (run.path / "complete").exists()
    checked = project.cli("check", "--json", code=0)
    assert checked.json == {"ok": True, "runs": 0, "attempts": 0, "problems": [], "incomplete": [run.id]}
    assert "`evalstand run --resume` cannot carry from it" in checked.err


def test_clean_removes_only_what_it_is_asked_to(project, run):
    sealed = project.run()["id"]
    project.write(".evalstand/site/index.html", "x")
    project.write(".evalstand/cache/entry", "x")
    run.unseal()
    assert project.cli("clean", "--site", code=0).out == f"Removed .evalstand{os.sep}site\n"
    assert "hold 4 finished Attempts" in project.cli("clean", "--crashed", "--cache", code=2).err
    assert (run.path.exists(), (project.record.parent / "cache/entry").exists()) == (True, True)
    removed = project.cli("clean", "--crashed", "--cache", "--yes", "--json", code=0).json["removed"]
    assert removed == [run.id, f".evalstand{os.sep}cache"]
    assert names_in(project.record / "runs") == [sealed]
    assert names_in(project.record.parent) == [".gitignore", "live", "record", "sources"]
    assert not list(project.record.parent.glob("live/run-*"))


def test_clean_asks_only_where_attempts_would_be_lost(project, run):
    run.unseal()
    run.flip("header")
    assert finished_attempts(project.record, run.id) == 4
    (run.path / "core-000001.seg").unlink()
    assert project.cli("clean", code=0).out == f"Removed {run.id}\n"


def test_a_run_that_is_sealed_while_clean_waits_for_an_answer_is_kept(project, run):
    run.unseal()
    [listed] = Catalog.read(project.record).incomplete
    seal_crashed(project.record)
    assert not remove_run(project.record, listed)
    assert (run.path / "complete").exists()


def test_check_and_clean_make_nothing_where_there_is_no_record(project):
    assert project.cli("clean", "--crashed", "--cache", "--site", code=0).out == "Nothing to remove.\n"
    assert "holds no Record" in project.cli("check", "--record", "nowhere", code=2).err
    assert names_in(project.root) == ["pyproject.toml"]
