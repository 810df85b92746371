"""`review` by way of a sheet, and what the labels then say in summaries, pages, exports and gates."""

import csv
import re
import shutil

import pytest
from durability.wholeness import assert_builds_as_if_clean
from harness import files_of
from repositories import Clone

# The judge passes the first 60 of 80 outputs. The labels below pass the first 40.
EVAL = """
def task(n):
    return f"={n}" + os.environ.get("SUFFIX", "") if n < 80 else 1 / 0

def judged(output):
    passed = int(output[1:].rstrip("!")) < int(os.environ.get("LENIENT", 60))
    return Score("judged", float(passed), passed, metadata={"judge_model": "m", "reason": f"Reasoning on {output}"})

scorers = [judged, lambda output: True][: int(os.environ.get("SCORERS", 1))]
evaluate(name="qa", cases=numbered(100), task=task, scorers=scorers)
"""


def flat(text):
    return " ".join(text.split())


def truth(row):
    return "Pass " if int(row["input"]) < 40 else "no"


def fill(project, *words, label=truth, name="sheet.csv"):
    """Write a sheet and fill it in, saving it sorted, with semicolons and an empty row."""
    project.cli("review", *words, "--out", name, code=0)
    with (project.root / name).open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    with (project.root / name).open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter=";")
        writer.writeheader()
        for row in sorted(rows, key=lambda row: row["case_id"]):
            is_missed = 40 <= int(row["input"]) < 60 and label(row)
            writer.writerows(
                [row | {"label": label(row)} | ({"note": "Secret", "tags": "Too Long"} if is_missed else {}), {}]
            )
    return rows


def figures(project):
    [experiment] = project.cli("show", "--json", code=0).json["experiments"]
    return experiment["by_eval"]["qa"]


@pytest.fixture
def reviewed(project):
    project.write_eval(EVAL)
    assert "unchecked judge" in flat(first := project.cli("run").out) and "evalstand review --sample 30" in flat(first)
    return project


def test_a_gap_in_the_sample_needs_only_the_labels_that_fill_it(reviewed):
    [first] = fill(reviewed, "--sample", 1, label=lambda row: "", name="first.csv")
    fill(reviewed, "--sample", 30, label=lambda row: "" if row["key"] == first["key"] else truth(row))
    assert "1 more is needed" in flat(reviewed.cli("review", "--from", "sheet.csv", "--by", "ana", code=0).out)


def test_a_sample_measures_the_judge_and_corrects_its_figure(reviewed):
    project = reviewed
    project.write("labels/README.md", "Not ours")
    project.cli("build", code=0)
    rows = fill(project, "--sample", 10)
    assert list(rows[0])[:7] == ["eval", "case_id", "input", "expected", "output", "label", "note"]
    assert all(row["output"].startswith("'=") for row in rows)
    assert "holds what is not stored" in project.cli("review", "--out", "sheet.csv", code=2).err
    assert "20 more are needed" in flat(project.cli("review", "--from", "sheet.csv", "--by", "ana", code=0).out)
    assert [figures(project)["human"][name] for name in ("labelled", "sampled", "pass_rate")] == [10, 10, None]
    assert re.search(r"judge agrees with \d+ of 10 labels", flat(project.cli("show", env={"COLUMNS": "200"}).out))

    assert [row["key"] for row in fill(project, "--sample", 80)[:10]] == [row["key"] for row in rows]
    said = flat(project.cli("review", "--from", "sheet.csv", "--by", "ana", code=0).out)
    assert "corrected by 80 random labels, 40.0% pass" in said and "where the scorers pass 60.0%" in said
    assert "too long 20" in said and "Source of the labels: ana." in said
    overview = flat(project.cli("show", env={"COLUMNS": "200"}).out)
    assert "Corrected by the labels, 40.0% pass" in overview and "40.0% by the labels" in overview
    agreement = figures(project)["by_scorer"]["judged"]["agreement"]
    counts = [agreement[name] for name in ("true_pass", "false_pass", "false_fail", "true_fail", "kappa")]
    assert (counts, agreement["false_pass_rate"]) == ([40, 20, 0, 20, 0.5], 0.5)
    assert not figures(project)["stale"] and "unchecked" not in project.cli("show").out

    assert_builds_as_if_clean(project)
    assert "Reasoning on =59" in next(project.site.glob("runs/*/index.html")).read_text("utf-8")
    assert project.results()[45]["labels"][0]["by"] == "ana"
    assert "Secret" in project.cli("show", project.results()[45]["locator"]).out
    exported = project.cli("export", "--json").json["rows"]
    assert [(exported[n]["label"], exported[n]["label_tags"]) for n in (0, 45, 90)] == [
        ("pass", ""), ("fail", "too long"), (None, None)
    ]  # fmt: skip
    project.cli("build", "--scores-only", "--out", "public", code=0)
    assert not re.search(rb"Secret|\bana\b|Reasoning", b"".join(files_of(project.root / "public").values()))

    before = files_of(project.root / "labels")
    project.cli("clean", "--site", "--yes", code=0)
    assert files_of(project.root / "labels") == before and before["README.md"] == b"Not ours"
    assert "kappa(judged) 0.500 fails" in flat(project.cli("run", "--gate", "kappa(judged)>=0.7", code=1).out)
    said = flat(project.cli("rescore", "latest", "--gate", "kappa(judged)>=0.7", env={"LENIENT": "42"}, code=0).out)
    assert "the agreement of judged with the labels rose. It went from 60 to 78 of 80" in said
    assert "kappa needs" in project.cli("run", "--gate", "kappa(judged)>=0", env={"SUFFIX": "!"}, code=1).out
    assert figures(project)["human"] is None


def test_labels_picked_by_eye_count_for_agreement_alone(reviewed):
    fill(reviewed, label=lambda row: "fail" if 40 <= int(row["input"]) < 80 else "")
    [shown] = reviewed.cli("review", "--from", "sheet.csv", "--json", code=0).json["evals"]
    assert shown["human"]["labelled"] == 40 and shown["human"]["sampled"] < 10 and shown["human"]["pass_rate"] is None
    assert shown["by_scorer"]["judged"]["agreement"]["false_pass"] == 20


def test_among_several_scorers_a_label_speaks_of_the_status_unless_it_names_one(reviewed):
    reviewed.cli("run", env={"SCORERS": "2"})
    fill(reviewed)
    reviewed.cli("review", "--from", "sheet.csv", code=0)
    assert figures(reviewed)["by_scorer"]["judged"]["agreement"] is None
    assert figures(reviewed)["human"]["agreement"]["false_pass"] == 20
    assert "review --sample 30 --scorer judged" in flat(reviewed.cli("show").out)
    fill(reviewed, "--scorer", "judged", "--sample", 5, name="own.csv", label=lambda row: "?")
    reviewed.cli("review", "--from", "own.csv", code=0)
    assert figures(reviewed)["by_scorer"]["judged"]["agreement"]["unsure"] == 5
    assert "Did you mean 'judged'?" in reviewed.cli("review", "--scorer", "judge", "--out", "x.csv", code=2).err


def test_a_row_that_fits_nothing_is_named_and_nothing_is_stored(reviewed):
    first, second, third, fourth = fill(reviewed, "--sample", 4)
    rows = [
        (first, "pass"),
        (second, "dunno"),
        (third | {"key": "k" + "0" * 12 + "-" + "0" * 12}, "1"),
        (first, "fail"),
    ]
    rows.append((fourth | {"case_id": first["case_id"]}, "yes"))
    reviewed.write(
        "bad.csv", "Case ID,Label,Key\n" + "".join(f"{r['case_id']},{word},{r['key']}\n" for r, word in rows)
    )
    said = reviewed.cli("review", "--from", "bad.csv", code=2).err
    for line, problem in enumerate(
        ["'dunno' is no label", "no output in the Record", "an earlier row", "its key is"], 3
    ):
        assert f"bad.csv line {line}: {problem}" in said
    assert not (reviewed.root / "labels").exists()
    reviewed.write("bare.csv", "case_id,label\nc1,pass\n")
    assert "has no column 'key'" in reviewed.cli("review", "--from", "bare.csv", code=2).err
    assert "needs a terminal" in reviewed.cli("review", code=2).err


def test_two_branches_merge_and_two_labellers_give_a_ceiling(reviewed):
    project, git = reviewed, Clone(reviewed.root).git
    project.write("pyproject.toml", '[tool.evalstand]\nlabels = "truth"')
    project.write(".gitignore", "*.csv\n__pycache__")
    git("init", "-b", "main")
    git("add", "-A")
    git("commit", "-m", "Start")
    for branch, wanted in (("odd", 1), ("even", 0)):
        git("switch", "-c", branch, "main")
        fill(
            project,
            label=lambda row, wanted=wanted: truth(row) * (int(row["input"]) % 2 == wanted),
            name=f"{branch}.csv",
        )
        project.cli("review", "--from", f"{branch}.csv", "--by", "ana", code=0)
        git("add", "-A")
        git("commit", "-m", "Label")
    git("merge", "odd", "-m", "Merge")
    [own] = (project.root / "truth").glob("*.txt")
    sent = project.write(
        "sent.txt", own.read_text().replace('"ana"', '"bo"').replace('"fail"', '"pass"', 8).encode("utf-16")
    )
    assert "80 labels by bo" in project.cli("review", "--from", sent, code=0).out
    human = figures(project)["human"]
    assert human["between_people"] == {"pairs": 80, "agreed": 72, "kappa": 0.8} and human["agreement"]["unsure"] == 8

    shutil.copy(own, broken := own.with_name("copy.txt"))
    broken.write_text(broken.read_text().replace('"pass"', '"good"', 1))
    assert re.search(r"copy.txt line \d+ is no label: 'good'", project.cli("run", code=2).err)
