"""Finding out why cases fail: the filter in the browser and in Python, and the figures that lead to their cases."""

import csv
import io
from math import comb

import pytest
from browsing import column, loaded
from harness import Project, files_of
from playwright.sync_api import expect

from evalstand.base.errors import UsageError
from evalstand.report.filters import CaseFilter

EVAL = """
def case(n):
    metadata = {"tier": "critical" if n < 10 else "non-critical", "Level": n % 3, "my key": ["a b", f"t{n % 2}"]}
    text = {5: 'say "Grüße"\\n  twice', 6: "x" * 700 + " needle", 7: {"city": "Köln"}}.get(n, f"question {n}")
    return Case(id=f"c{n}", input=[n, text], expected=["billing", "shipping"][n % 2], metadata=metadata)

def task(input):
    if input[0] == 39:
        raise TimeoutError("after 30 s")
    return "Billing" if input[0] == 20 else "account" if input[0] < 8 else ["billing", "shipping"][input[0] % 2]

def recall(output, expected, case):
    return case.input[0] / 40

def polite(output, expected, case):
    return Score(scorer_name="polite", value=float(case.input[0] > 2), passed=case.input[0] > 2,
                 metadata={"reason": f"rude in line {case.input[0]}"})

evaluate(name="maths", cases=list(map(case, range(40))), task=task, scorers=[exact, recall, polite],
         metrics=["macro_f1"], columns={"size": lambda result: int(result.case_id[1:]) * 10})
"""
ANSWERS = {
    "tier:critical": range(10),
    "TIER: Critical and recall < 0.1": range(4),
    "recall>=95%": [38],
    "level=1 -tier:non-critical": [1, 4, 7],
    "level:1.0 size<=40": [1, 4],
    '"my key"="a b" "my key"!=t0 exact:fail': [1, 3, 5, 7],
    "output=Billing": [20],
    "output:BILL exact:fail": [20],
    r'"\"grüße\""': [5],
    "grüße OR köln": [5, 7],
    "“question 12”": [12],
    "input:'question 13'": [13],
    '"question 14': [14],
    "needle": [6],
    "math": [],
    "eval:maths case:c3": [3],
    "timeout": [39],
    "error:* status:error -output:*": [39],
    'reason:"line 2" polite:fail': [2],
    "label:fail": [9],
    "tag:made-up or label:pass": [0, 9],
    "-score>=0": [39],
    "2+2=4 http://x -5": [],
    "teir:critical": "No case has the field",
    "recall<low": "needs a number after <",
}
_ASK = """async (filters) => {
    const answers = [], input = document.querySelector("#cases input");
    const count = document.querySelector(".pager [role=status]");
    for (const filter of filters) {
        input.value = filter;
        input.dispatchEvent(new Event("input"));
        while (/loading/i.test(count.textContent)) await new Promise((done) => setTimeout(done, 5));
        const ids = [...document.querySelectorAll("#cases tbody a")].map((link) => link.textContent);
        answers.push([ids, count.textContent]);
    }
    return answers;
}"""


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    """A project with two Runs, of which the second carries all its results, and two labels."""
    project = Project(tmp_path_factory.mktemp("filters"))
    project.write_eval(EVAL.replace("input[0] < 8", "input[0] < 0"))
    project.run()
    project.write_eval(EVAL)
    project.run()
    project.id = project.run("--resume")["id"]
    project.cli("build", code=0)
    project.cli("review", "--out", "sheet.csv", code=0)
    with (project.root / "sheet.csv").open(encoding="utf-8-sig", newline="") as file:
        keys = {row["case_id"]: row["key"] for row in csv.DictReader(file)}
    project.write("sheet.csv", f"key,label,note,tags\n{keys['c9']},fail,=wrong,made-up\n{keys['c0']},pass,,\n")
    project.cli("review", "--from", "sheet.csv", "--by", "ana", code=0)
    project.cli("build", code=0)
    return project


def open_run(tab, site, run_id):
    tab.goto((site / f"runs/{run_id}/index.html").as_uri())
    loaded(tab)


@pytest.mark.parametrize("flags", [(), ("--compact", "--out", "compact")])
def test_the_browser_and_python_keep_the_same_cases(found, tab, flags):
    found.cli("build", *flags, code=0)
    open_run(tab, found.root / "compact" if flags else found.site, found.id)
    results = found.results(found.id)
    for (text, wanted), (ids, count) in zip(ANSWERS.items(), tab.evaluate(_ASK, list(ANSWERS)), strict=True):
        if type(wanted) is str:
            with pytest.raises(UsageError, match=wanted):
                CaseFilter(text).require_fields(results)
            assert wanted in count
        else:
            kept = [result["case_id"] for result in filter(CaseFilter(text).keeps, results)]
            assert kept == ids == [f"c{n}" for n in wanted], text


def test_the_table_saves_what_it_shows_and_marks_matches_and_labels(found, tab):
    def saved(button):
        with tab.expect_download() as download:
            tab.click(button)
        return download.value.path().read_bytes()

    def exported(*flags):
        found.cli("export", found.id, "--bom", "--out", "out.csv", *flags, code=0)
        return (found.root / "out.csv").read_bytes()

    open_run(tab, found.site, found.id)
    where = "tier:critical recall>=0.1"
    tab.evaluate(_ASK, [where])
    assert saved("[data-csv]") == exported("--where", where)
    for _ in range(2):
        tab.click("th[data-field='score.recall']")
    rows = list(csv.DictReader(io.StringIO(saved("[data-csv]").decode("utf-8-sig"))))
    assert [row["case_id"] for row in rows] == column(tab, 1) == ["c9", "c8", "c7", "c6", "c5", "c4"]
    assert (rows[0]["label"], rows[0]["label_note"]) == ("fail", "'=wrong")
    assert saved("[data-all]") == exported()

    tab.evaluate(_ASK, ["label:fail QUEST"])
    assert tab.locator("#cases mark").all_inner_texts() == ["quest"]
    expect(tab.locator("#cases tbody")).to_contain_text("labelled fail: made-up")
    tab.click("#cases tbody a")
    expect(tab.locator("#attempt")).to_contain_text("by ana · made-up")
    expect(tab.locator("#attempt mark").first).to_have_text("quest")


def test_each_figure_leads_to_its_cases(found, tab):
    open_run(tab, found.site, found.id)
    leads = {
        "tier: critical": range(10),
        "non-critical": range(10, 40),
        "billing → account": [0, 2, 4, 6],
        "polite: rude in line …": [0, 1, 2],
        "polite": [0, 1, 2],
        "5": [0, 2, 4, 6, 20],  # the cell of billing and any output that is no class
    }
    links = dict(tab.eval_on_selector_all("td a", "all => all.map((link) => [link.textContent, link.href])"))
    for text, wanted in leads.items():
        tab.goto(links[text])
        expect(tab.locator("#cases tbody a")).to_have_text([f"c{n}" for n in wanted])


def test_slices_are_tested_and_scores_only_hides_them(found):
    [worse] = found.cli("show", found.id, "--json").json["failures"]["maths"]["worse_slices"]
    chance = sum(comb(10, low) * comb(30, 10 - low) for low in (8, 9, 10)) / comb(40, 10)
    assert (worse["value"], worse["figure"]) == ("critical", 0.2)
    assert worse["p_adjusted"] == pytest.approx(2 * chance * 7)

    first = found.cli("history", "--json").json["runs"][-1]["id"]
    slices = found.cli("compare", first, found.id, "--json").json["by_eval"]["maths"]["slices"]
    critical = slices["tier"]["critical"]
    assert (critical["shared_cases"], critical["broken"], critical["p_value"]) == (10, 5, 0.0625)
    assert critical["p_adjusted"] == pytest.approx(0.0625 * 8)

    found.cli("build", "--out", "clean", code=0)
    assert files_of(found.root / "clean" / "runs") == files_of(found.site / "runs")
    found.cli("build", "--scores-only", "--out", "public", code=0)
    public = b"".join(files_of(found.root / "public").values())
    assert not [word for word in (b"non-critical", b"billing", b"rude in", b"my key") if word in public]


def test_show_prints_only_the_cases_that_fit(found):
    out = found.cli("show", found.id, "--where", "label:fail", code=0).out
    assert "labelled fail" in out
    assert "keeps 1 of the 40" in out
    assert "Did you mean 'tier'" in found.cli("export", "--where", "teir:critical", code=2).err
