"""Inputs that fuzzing has found, one of each kind, and a short seeded turn of every target."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from durability.rounds import rounds
from fuzz.changes import Choices, rewrite, spliced
from fuzz.targets import DATABASE, RELEASED, SEEDS, TARGETS, TESTS, show_all, workbook_parts, zipped

from evalstand import dataset
from evalstand.base.errors import UsageError
from evalstand.base.project import Project
from evalstand.interop.columns import ColumnNames
from evalstand.interop.importing import ImportOptions, import_files

CORE, ATTACHMENTS = "core-000001.seg", "attachments-000001.seg"
# Inspect takes seconds to import, and a site to build, so the suite leaves those two to the fuzzer.
QUICK = [name for name in TARGETS if name not in ("inspect_archive", "site")]


@pytest.mark.parametrize("name", QUICK)
def test_a_target_meets_no_fault(tmp_path, name):
    for number, chance in enumerate(rounds(20 if name == "record" else 4, name)):
        data = chance.randbytes(24)
        (folder := tmp_path / str(number)).mkdir()
        TARGETS[name](spliced(chance.choice(SEEDS[name]), Choices(data)) if name in SEEDS else data, folder)


@pytest.mark.parametrize(
    ("name", "kind", "keys", "value"),
    [
        ("header", None, ["started_at"], float("nan")),
        ("header", None, ["siblings"], []),
        ("header", None, ["batch_id"], "../x"),
        ("header", None, ["evals", 0, "repeat"], 0),
        ("header", None, ["evals", 0, "threshold"], [0]),
        ("complete", None, ["unfilled"], [[0]]),
        ("complete", None, ["segments"], {"../header": 1}),
        (CORE, "cases", [3, 0], []),
        (CORE, "cases", [5], b"\1" * 99),
        (CORE, "attempt", [3], "x"),
        pytest.param(CORE, "attempt", [3], 10**5000, id="a huge count"),
        (CORE, "attempt", [9, "case"], "x"),
        (CORE, "reference", [2], {}),
        ("sources-000001.seg", "source", [2], "\0"),
        (ATTACHMENTS, "case", [3, "metadata"], True),
        (ATTACHMENTS, "scores", [3, 0, 2], 0.5),
        (ATTACHMENTS, "usage", [3, "cost_usd"], float("inf")),
        (ATTACHMENTS, "trace", [3, 0, "started_at"], None),
        (ATTACHMENTS, "columns", [3, "letters"], True),
        (ATTACHMENTS, "error", [3, "frames"], 7),
    ],
    ids=str,
)
def test_a_frame_of_the_wrong_shape_is_damage(tmp_path, name, kind, keys, value):
    def change(bodies):
        part = next(body for body in bodies if kind is None or body[0] == kind)
        for key in keys[:-1]:
            part = part[key]
        part[keys[-1]] = value
        return bodies

    record = shutil.copytree(RELEASED, tmp_path / "record")
    [run] = (path.parent for path in record.glob(f"runs/*/{CORE}") if b"retried" in path.read_bytes())
    rewrite(run, name, change)
    assert show_all(record)[0].startswith(f"{run.name}/{name} ")


def test_a_negative_size_costs_that_attempts_attachments(tmp_path):
    def change(bodies):
        bodies[-1][9]["case"] = -1
        return bodies

    record = shutil.copytree(RELEASED, tmp_path / "record")
    [run] = (path.parent for path in record.glob(f"runs/*/{CORE}") if b"retried" in path.read_bytes())
    rewrite(run, CORE, change)
    assert show_all(record) == [f"{run.name}/{ATTACHMENTS} holds parts of 1 of its results that cannot be read"]


def refusal(path, data):
    path.write_bytes(data)
    with pytest.raises(UsageError) as caught:
        import_files(Project(path.parent, path.parent / "record"), ImportOptions([path], *[None] * 5, ColumnNames()))
    assert not (path.parent / "record").exists()
    return str(caught.value)


@pytest.mark.parametrize(
    "change",
    [
        "results SET case_id = 0.5",
        "results SET error = 'x', error_frames = '7'",
        "runs SET name = x'ff'",
        "scores SET metadata_json = '[[]]'",
        "case_snapshots SET metadata_json = '7'",
    ],
)
def test_a_wrong_type_in_an_old_database_is_refused(tmp_path, change):
    with closing(sqlite3.connect(":memory:")) as made:
        made.executescript(f"{DATABASE} UPDATE {change}")
        assert refusal(tmp_path / "t.db", made.serialize()).startswith(f"{tmp_path / 't.db'} ")


def test_an_inspect_log_whose_id_is_a_number_is_refused(tmp_path):
    log = json.loads((TESTS / "interop/samples/inspect.json").read_bytes())
    log["eval"]["eval_id"] = 0.5
    assert "starts like an Inspect log, but" in refusal(tmp_path / "t.json", json.dumps(log).encode())


def test_a_duration_that_python_cannot_hold_is_refused(tmp_path):
    parts = {name: data.replace(b"<v>1.25</v>", b"<v>4294967295</v>") for name, data in workbook_parts().items()}
    assert "cannot be read as a workbook" in refusal(tmp_path / "t.xlsx", zipped(parts))


@pytest.mark.parametrize("text", ["- input: |\n \n  x\n", "- !!omap [{a: 1}, {a: 2}]"])
def test_yaml_that_its_parser_stumbles_over_is_refused(tmp_path, text):
    (path := tmp_path / "t.yaml").write_text(text)
    with pytest.raises(UsageError, match=r"t\.yaml"):
        list(dataset(path))
