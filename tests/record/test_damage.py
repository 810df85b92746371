"""Damage is noticed, costs only what it touches, and neither shrinks the denominator nor stops a build."""

import shutil

import pytest
from harness import strict_json

from evalstand.record.catalog import Catalog
from evalstand.record.reader import SlotReader
from evalstand.record.segments import frame, scan, write_whole
from evalstand.record.upkeep import verify
from evalstand.record.values import Packer

CORE, ATTACHMENTS, SOURCES = "core-000001.seg", "attachments-000001.seg", "sources-000001.seg"


def counts(summary):
    return {name: count for name, count in summary["counts"].items() if count}


def shown(project, name="latest"):
    return project.cli("show", name, "--json", code=0).json


def built(project, run_id):
    project.cli("build", code=0)
    return strict_json((project.site / "api/runs" / f"{run_id}.json").read_text("utf-8"))


def problems(project):
    return verify(Catalog.read(project.record)).problems


def slots_of(project, run):
    """Each slot's state and Attachments."""
    with SlotReader(catalog := Catalog.read(project.record)) as reader:
        return [(slot.state, reader.attachments(slot.attempt)) for slot in reader.all_slots(catalog.sealed[run.id])]


def rewrite(run, name, **changes):
    [(_, _, fields)] = run.frames(name)
    write_whole(run.path / name, Packer().pack(fields | changes))


def test_a_damaged_attachment_leaves_its_slot_included_and_a_damaged_member_is_core_invalid(project, run):
    project.cli("build", code=0)
    run.flip(ATTACHMENTS, lambda body: body[:3] == ["output", 1, 0])
    run.flip(CORE, lambda body: body[:2] == ["attempt", 1])
    assert built(project, run.id)["counts"]["core_invalid"] == 1
    summary = shown(project)
    assert (summary["expected"], counts(summary)) == (4, {"pass": 2, "fail": 1, "core_invalid": 1})
    assert [(each["case_id"], each["status"]) for each in summary["missing"]] == [("c1", "core-invalid")]
    assert [(each["output"], each["mean_score"], each["damaged"]) for each in summary["results"][:2]] == [
        (None, 1, ["output"]),
        (2, 1, []),
    ]

    lines = project.cli("check", code=1).out.splitlines()
    assert [line.split()[0] for line in lines[:-1]] == [f"{run.id}/{CORE}", f"{run.id}/{ATTACHMENTS}"]
    assert lines[-1] == "1 Run and 3 Attempts checked: 2 problems."

    mended = project.run("--resume")
    assert (mended["carried"], counts(mended)) == (2, {"pass": 3, "fail": 1})


@pytest.mark.parametrize(
    ("name", "expected"),
    [(CORE, {"core_invalid": 4}), (ATTACHMENTS, {"pass": 3, "fail": 1}), (SOURCES, {"pass": 3, "fail": 1})],
)
def test_a_missing_segment_is_named_and_nothing_is_carried_past_it(project, run, name, expected):
    (run.path / name).unlink()
    summary = built(project, run.id)
    assert (summary["expected"], counts(summary)) == (4, expected)
    assert problems(project) == [f"{run.id}/{name} is missing"]
    assert project.run("--resume")["carried"] == 0


@pytest.mark.parametrize("name", ["header", "complete", CORE, ATTACHMENTS, SOURCES])
def test_a_flipped_bit_anywhere_is_noticed_and_never_read_as_other_data(project, run, name):
    sound, data = slots_of(project, run), (run.path / name).read_bytes()
    listed = run.frames(CORE)[0][1]
    for at in range(0, len(data), 3 if name == CORE else 11):
        (run.path / name).write_bytes(data[:at] + bytes([data[at] ^ (1 << at % 8)]) + data[at + 1 :])
        [problem] = problems(project)
        assert problem.startswith(f"{run.id}/{name} is damaged")
        if name == CORE and at < listed:
            assert [state for state, _ in slots_of(project, run)] == ["core-invalid"] * 4
        elif name in (CORE, ATTACHMENTS):
            [(before, after)] = [pair for pair in zip(sound, slots_of(project, run), strict=True) if pair[0] != pair[1]]
            kept = {key: value for key, value in before[1].payloads.items() if key not in after[1].damaged}
            assert (after[0], after[1].payloads) == (("core-invalid", {}) if name == CORE else ("included", kept))
            assert len(after[1].damaged) == (name == ATTACHMENTS)


@pytest.mark.parametrize(
    ("edit", "last"),
    [
        (lambda data: data[:-3], "core-invalid"),
        (lambda data: data[:-30] + bytes(30), "core-invalid"),
        (lambda data: data[: list(scan(data))[-1][0]], "core-invalid"),
        (lambda data: data + bytes(4096), "included"),
    ],
    ids=["torn", "zero-filled", "cut between frames", "grown"],
)
def test_a_sealed_segments_tail_costs_only_its_last_member(project, run, edit, last):
    run.change(CORE, edit)
    assert [state for state, _ in slots_of(project, run)] == ["included"] * 3 + [last]
    assert {problem.split()[0] for problem in problems(project)} == {f"{run.id}/{CORE}"}


def test_a_frame_quoted_in_an_output_is_not_taken_for_a_real_one():
    outer = frame(frame(b"quoted", 0), 0)
    assert list(scan(b"x" + outer[1:] + frame(b"real", len(outer)))) == [(0, None), (len(outer), b"real")]


def test_references_to_a_run_that_is_gone_are_core_invalid(project, run):
    second = project.run("--resume")
    shutil.rmtree(run.path)
    summary = built(project, second["id"])
    assert (summary["expected"], counts(summary)) == (4, {"core_invalid": 4})
    assert problems(project) == [f"{second['id']} has lost 4 of its results, which were kept in {run.id}"]


def test_a_retry_whose_failure_is_lost_is_core_invalid(project, run, folder_of):
    second = project.run("--rerun", "failed")
    run.flip(CORE, lambda body: body[:2] == ["attempt", 3])
    assert [state for state, _ in slots_of(project, folder_of(second))] == ["included"] * 3 + ["core-invalid"]
    assert f"{second['id']} has lost 1 of its results, which were kept in {run.id}" in problems(project)


def test_a_run_that_cannot_be_opened_is_left_out_with_a_warning(project, run):
    run.flip("header")
    assert f"{run.id}/header is damaged" in project.cli("build", code=0).err
    assert strict_json((project.site / "api/runs.json").read_text("utf-8"))["runs"] == []


def test_a_renamed_folder_is_not_a_second_run(project, run):
    shutil.copytree(run.path, run.path.with_name("run-000000000000"))
    shutil.copytree(run.path, run.path.with_name(f"{run.id} copy"))
    (run.path.parent / "run-111111111111").touch()
    catalog = Catalog.read(project.record)
    assert (list(catalog.sealed), catalog.incomplete) == ([run.id], [])
    assert problems(project) == [f"run-000000000000/header belongs to {run.id}. Give the folder that name"]


def test_a_newer_format_asks_for_an_upgrade(project, run):
    rewrite(run, "header", format=2, evals="laid out in another way")
    message = f"{run.id} has Record format 2, and this evalstand reads format 1. Upgrade evalstand"
    assert message in project.cli("show", run.id, code=2).err


def test_what_a_later_release_adds_is_skipped(project, run):
    before, pack = slots_of(project, run), Packer().pack
    start, _, attempt = run.frames(CORE)[-1]
    known = [body for _, _, body in run.frames(ATTACHMENTS) if body[2] == attempt[1]]
    attempt[8], attempt[9] = (run.path / ATTACHMENTS).stat().st_size, {}
    for body in [["hologram", 7, attempt[1], {"x": 1}], *known]:
        run.change(ATTACHMENTS, lambda data, body=body: data + frame(pack(body), len(data)))
        attempt[9][body[0]] = len(frame(pack(body), 0))
    run.change(CORE, lambda data: data[:start] + frame(pack([*attempt, "a new field"]), start))
    run.change(CORE, lambda data: data + frame(pack(["a new kind", 1]), len(data)))
    (run.path / "notes-000001.seg").write_bytes(frame(pack("a new stream"), 0))
    rewrite(run, "header", novelty=1)
    rewrite(run, "complete", novelty=1, segments={path.name: path.stat().st_size for path in run.path.glob("*.seg")})
    assert slots_of(project, run) == before
    assert problems(project) == []


def test_segments_roll_over_and_a_5_mb_output_is_kept_whole(project, folder_of):
    project.write_eval("evaluate(name='qa', cases=numbered(5), task=lambda n: str(n) * 5_000_000, scorers=[exact])")
    run = folder_of(project.run("--concurrency", 1))
    assert [body[7] for _, _, body in run.frames(CORE) if body[0] == "attempt"] == [1, 1, 1, 1, 2]
    assert all(each.payloads["output"] == str(n) * 5_000_000 for n, (_, each) in enumerate(slots_of(project, run)))
    assert problems(project) == []
    (run.path / ATTACHMENTS).unlink()
    assert ["output" in found.damaged for _, found in slots_of(project, run)] == [True] * 4 + [False]


def test_every_stream_rolls_over_and_damage_to_the_list_of_cases_costs_one_frame_of_it(project, folder_of):
    project.write_eval("""
        import evalstand.record.segments
        evalstand.record.segments.SEGMENT_BYTES = 4000
        evaluate(name="qa", cases=numbered(300), task=lambda n: n, scorers=[exact])
    """)
    run = folder_of(project.run(code=0))
    assert len(list(run.path.glob("core-*.seg"))) > 3
    assert [found.payloads["output"] for _, found in slots_of(project, run)] == list(range(300))
    run.flip(CORE, lambda body: body[0] == "cases")
    summary = shown(project)
    assert (summary["expected"], counts(summary)) == (300, {"pass": 44, "core_invalid": 256})
