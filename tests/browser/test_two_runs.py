"""The browser's comparison of any two Runs, held equal to Python's on random Records."""

import json
import re
from itertools import permutations

import pytest
from browsing import column, loaded
from durability.rounds import rounds
from harness import Project
from playwright.sync_api import expect

from evalstand.record.catalog import Catalog
from evalstand.report.pages.compare import compare_page
from evalstand.report.verdicts import without_crashes_sentence
from evalstand.results.compare import compare_runs

EVAL = """
from random import Random
from evalstand.tracing import record_call

SEED = Path("seed.txt").read_text()

def cases(has_ids):
    chance = Random(SEED)
    numbers = [n + 100 * (chance.random() < 0.1) for n in range(30) if chance.random() < 0.9]  # some are edited
    return [{"id": f"c{n % 100}", "input": n} if has_ids else {"input": n // 2} for n in numbers]

def task(n, ctx):
    record_call(name="ask", cost_usd=0.01)
    letters = Random(SEED).choice(["ppppf", "pffff", "pppffePFs", "pfee", "pppfPPF"])
    letter = Random(f"{SEED} {n} {ctx.repeat}").choice(os.environ.get(ctx.model) or letters)
    if letter == "e":
        raise RuntimeError("down")
    return letter + str(Random(f"{n} {SEED}").randrange(9))

def right(output):
    return Score.skip("right") if output[0] == "s" else output[0] in "pP"

def brittle(output):
    return Score.skip("brittle") if output[1] == "3" else int(output[1]) / 8 / output.islower()

def size(output):
    return 0.8 if output[0] in "pP" else int(output[1]) / 20

evaluate(name="verdicts", cases=cases(True), task=task, scorers=[right, brittle])
evaluate(name="values", cases=cases(False), task=task, scorers=[size, brittle])
for name in "ab":
    experiment(name=name, model=name, concurrency=1)
"""
# Every pair in one call, as the page calculates it and as it then reads.
EVERY_PAIR = """async (pairs) => {
    const script = (id) => document.querySelector(`option[value="${id}"]`).dataset.script;
    const found = [];
    for (const ids of pairs) {
        const [a, b] = await Promise.all(ids.map((id) => evalstand.paired.loadRun(script(id))));
        const byEval = {};
        for (const name of [...a.evals.keys()].filter((each) => b.evals.has(each))) {
            const compared = evalstand.paired.compareEval(a.evals.get(name), b.evals.get(name));
            const listed = (cases) => cases.map(({ pair }) =>
                [pair.b.id, pair.a.ordinal, pair.a.status, pair.b.ordinal, pair.b.status]);
            byEval[name] = { ...compared, by_scorer: Object.fromEntries(compared.by_scorer),
                broken_cases: listed(compared.broken_cases), fixed_cases: listed(compared.fixed_cases) };
        }
        const isShown = () => document.querySelector(".compared .links")?.innerHTML.match(ids.join("[^]*"));
        location.hash = `a=${ids[0]}&b=${ids[1]}`;
        while (!isShown()) await new Promise((done) => setTimeout(done));
        found.push({ byEval, said: [...document.querySelectorAll(".compared p")].map((p) => p.textContent) });
    }
    return JSON.stringify(found);
}"""


def random_record(project, chance):
    project.write_eval(EVAL)

    def run(*words, edit=True, **env):
        if edit:
            project.write("seed.txt", str(chance.random()))
        assert project.cli("run", *words, env=env).code in (0, 1)

    run("-e", "a")
    run("-e", "a", "--rerun", "failed", edit=False, a="ppf")
    run("-e", "a", "--repeat", chance.choice([2, 3]), a="pppffePFs")
    run("-e", "a", *chance.choice([("--limit", 8), ("--shard", "1/2")]), "--repeat", 2)
    run("-e", "b", "--budget", 0.4)
    run("-e", "b", b="e")
    run("--until-decided", a="p", b="fffffe")
    project.cli("build", code=0)


def assert_equal(found, wanted, place):
    if isinstance(found, dict):
        assert not place[-1].startswith("by_") or list(found) == list(wanted), place
        for name, value in found.items():
            assert_equal(value, wanted[name], [*place, name])
    elif place[-1].endswith("_cases") and isinstance(found, list):
        listed = [[c["case_id"], c["a_place"][1], c["a_status"], c["b_place"][1], c["b_status"]] for c in wanted]
        assert found == listed, place
    elif wanted is not None and (isinstance(wanted, float) or place[-1] == "interval"):
        assert found == pytest.approx(wanted, rel=1e-8, abs=2e-12), place
    else:
        assert found == wanted, place


def test_the_browser_compares_any_two_runs_as_python_does(tab, tmp_path):
    tests, fields = set(), set()
    for number, chance in enumerate(rounds(1, "two Runs")):
        project = Project(tmp_path / str(number))
        random_record(project, chance)
        catalog = Catalog.read(project.record)
        pairs = list(permutations([run.id for run in catalog.published], 2))
        tab.goto((project.site / "compare/runs.html").as_uri())
        for pair, found in zip(pairs, json.loads(tab.evaluate(EVERY_PAIR, pairs)), strict=True):
            comparison = compare_runs(catalog, *pair)
            assert_equal(found["byEval"], comparison["by_eval"], [*pair, "by_eval"])
            blocks = compare_page(comparison, {}, 0, "").blocks
            sentences = [block.text for block in blocks if getattr(block, "style", "") == "lead"]
            sentences += filter(None, map(without_crashes_sentence, comparison["by_eval"].values()))
            assert sentences
            assert set(sentences) <= set(found["said"]), pair
            for compared in found["byEval"].values():
                tests.add(compared["test"])
                fields |= {name for name, value in compared.items() if value}
    assert tests >= {"mcnemar", "paired_t", "sequential"}
    assert fields >= {"edited", "only_a", "only_b", "unmeasured", "broken_by_crash", "fixed_from_crash"}


def test_history_leads_to_any_pair_and_its_cases_open_in_every_kind_of_report(tab, project):
    project.write_eval("""
        RIGHT = range(*map(int, Path("right.txt").read_text().split()))
        evaluate(name="qa", cases=numbered(20), task=lambda n: n if n in RIGHT else f"not {n}", scorers=[exact])
    """)
    ids = []
    for right in ("0 8", "0 14", "1 17"):
        project.write("right.txt", right)
        ids.append(project.run("-m", f"right {right}")["id"])
    lead = tab.locator(".lead")

    def choose(start):
        tab.goto(start.as_uri())
        tab.click("nav a:has-text('History')")
        tab.locator("select").first.select_option(ids[0])
        tab.click("text=Compare these two")

    project.cli("build", "--compact", "--single-file", "one.html", code=0)
    project.cli("build", "--out", "plain", code=0)
    for start in (project.root / "plain/index.html", project.root / "one.html"):
        choose(start)
        expect(lead).to_contain_text("“right 1 17” is better than “right 0 8”: +40.0 points")
        expect(tab.locator(".compared")).to_contain_text("What changed: right.txt.")
        loaded(tab)
        assert column(tab, 1) == ["c0", *(f"c{n}" for n in range(8, 17))]
        tab.click("#cases tbody a")
        tab.reload()
        expect(tab.locator(".answers > div").last).to_contain_text("not 0")
        tab.keyboard.press("Escape")
        tab.locator("select").last.select_option(ids[1])
        expect(tab.locator("[data-filter]")).to_have_text(["Changed (6)", "Fixed in B (6)"])
        tab.click("text=a fuller page")
        expect(tab.locator("h1")).to_have_text("“right 0 14” against “right 0 8”")

    project.cli("build", "--keep", 2, "--scores-only", "--out", "kept", code=0)
    choose(project.root / "kept/index.html")
    expect(lead).to_contain_text(f"keeps only the figures of {ids[0]}")
    expect(tab.locator(".compared")).to_contain_text(f"evalstand compare {ids[0]} {ids[2]}")
    tab.locator("select").first.select_option(ids[1])
    expect(lead).to_contain_text("with 3 fixed and 1 broken")
    expect(tab.locator("#cases input")).not_to_have_attribute("placeholder", re.compile("output"))
    tab.click("nav a:has-text('Overview')")
    expect(tab.locator(".facts")).to_contain_text("Scores only")

    def digests(folder):
        [cases] = (project.root / folder).glob("compare/cases-*.js")  # Runs with the same cases share it
        return set(re.findall("[0-9a-f]{16}", cases.read_text()))

    assert len(digests("kept")) == 20
    assert not digests("kept") & digests("plain")  # or a guess at a case could be tested


def test_an_edited_case_adds_only_its_own_list_and_the_rest_still_pair(tab, project):
    code = """
        cases = numbered(2100)
        cases[1500] = Case(id="c1500", input={}, expected=1500)
        evaluate(name="qa", cases=cases, task=lambda n: n if n != {} else -1, scorers=[exact])
    """
    for edited, failing in ((1500, 2050), (1501, 3)):
        project.write_eval(code.format(edited, failing))
        project.run()
    project.cli("build", "--compact", code=0)
    assert len(list(project.site.glob("compare/cases-*.js"))) == 4
    first, second = (run["id"] for run in reversed(project.cli("history", "--json").json["runs"]))
    tab.goto(f"{(project.site / 'compare/runs.html').as_uri()}#a={first}&b={second}")
    expect(tab.locator(".lead")).to_contain_text("on 2,099 shared cases")
    expect(tab.locator("#cases tbody tr td:first-child a")).to_have_text(["c3", "c2050"])
