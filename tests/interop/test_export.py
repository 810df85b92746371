"""`evalstand export`, and the same rows for a notebook."""

import csv
import io

import pytest
from harness import strict_json

from evalstand.base.errors import UsageError
from evalstand.report.exporting import load
from evalstand.report.rows import csv_cell

AWKWARD = """
OUTPUTS = ['=HYPERLINK("x")', 'a,"b"\\r\\nü\\ud83d', {"n": float("nan")}, -3]

def task(n):
    return OUTPUTS[n]

def named(output):
    return Score("late" if output == -3 else "early", 0.5)

evaluate(name="qa", cases=numbered(5), task=task, scorers=[exact, named], columns={"kind": lambda r: r.case_id[0]})
"""


def test_csv_json_lines_and_load_give_one_row_for_each_attempt(project):
    project.write_eval(AWKWARD)
    run = project.run()

    said = project.cli("export", run["id"], "--out", "r.csv", "--bom", code=0).out
    lines = [strict_json(line) for line in project.cli("export", "--format", "jsonl", code=0).out.splitlines()]

    data = (project.root / "r.csv").read_bytes()
    cells = list(csv.DictReader(io.StringIO(data.decode("utf-8-sig"), newline="")))
    assert "Wrote 5 rows" in said and data.startswith(b"\xef\xbb\xbfexperiment,")
    assert [row["output"] for row in cells] == ['\'=HYPERLINK("x")', 'a,"b"\r\nü\\ud83d', '{"n": "NaN"}', "-3", ""]
    assert [row["score.late"] for row in cells] == ["", "", "", "0.5", ""]
    assert (cells[0]["cost_usd"], cells[0]["passed.exact"], cells[0]["column.kind"]) == ("", "false", "c")
    assert [list(row) for row in lines] == [list(row) for row in cells]
    assert (lines[0]["output"], lines[0]["cost_usd"], lines[4]["status"]) == ('=HYPERLINK("x")', None, "error")
    assert project.cli("export", "--json", code=0).json == {"rows": lines}
    loaded = load("latest", record=project.root)
    assert loaded[1]["output"].endswith("\ud83d") and loaded[:1] + loaded[2:] == lines[:1] + lines[2:]


def test_without_a_run_it_is_the_current_sample(project):
    code = "evaluate(name='qa', cases=numbered(3), task=lambda n: n, scorers=[exact])"
    project.write_eval(code)
    project.run("-k", "c0")
    second, third = project.run("-k", "c1"), project.run("-k", "c0")
    project.write_eval(f"{code}  # edited")

    done = project.cli("export", "--json", code=0)

    rows = [(row["case_id"], row["run_id"], row["stale"]) for row in done.json["rows"]]
    assert rows == [("c0", third["id"], True), ("c1", second["id"], True)]
    assert "qa_eval.py changed" in done.err and "1 of 3 results were not recorded" in done.err
    with pytest.raises(UsageError, match="Did you mean 'qa'"):
        load(experiment="qaa", record=project.root)


def test_a_refused_export_leaves_its_file_alone(project):
    kept = project.write("r.csv", "mine")

    assert "No Run has completed" in project.cli("export", "--out", "r.csv", code=2).err
    assert kept.read_text() == "mine"


@pytest.mark.parametrize("text", ["=1+1", "+1", "-2+3", "@SUM(A1)", "\t=1", "\r1", " =1", "\n=1", "＝1"])
def test_a_formula_stays_text(text):
    assert csv_cell(text) == f"'{text}"


@pytest.mark.parametrize("text", ["-1.5", "a=1", "007", ""])
def test_other_text_is_unchanged(text):
    assert csv_cell(text) == text


def test_a_name_that_promises_another_format_is_refused(project):
    assert "and no .xlsx" in project.cli("export", "--out", "a.xlsx", code=2).err
    assert not (project.root / "a.xlsx").exists()
