"""The overview and the cases side by side, with many Experiments that have long and similar names."""

from itertools import combinations

import pytest
from browsing import column, loaded
from harness import Project
from playwright.sync_api import expect

MODELS = ("a-model-with-a-long-name-2025-small", "a-model-with-a-long-name-2025-large")
NAMES = [f"{model}-{style}" for model in MODELS for style in ("terse", "wordy", "flaky")]
EVAL = f"""
from evalstand.tracing import record_call

def task(n, ctx):
    style, is_large = ctx.params["style"], "large" in ctx.model
    price = {{}} if style == "flaky" and not is_large else {{"cost_usd": 0.01}}
    record_call(name="ask", input_tokens=10, output_tokens=2, **price)
    if (n, style, ctx.repeat) == (0, "flaky", 0):
        raise TimeoutError
    if n < 2:
        return style if n else "wrong"
    return n if n == 2 or (is_large and style == "wordy") else "wrong"

evaluate(name="qa", cases=numbered(15), task=task, scorers=[exact], repeat=2)
for name in {NAMES}:
    experiment(name=name, model=name[:-6], params={{"style": name[-5:]}})
"""
BOXES = "(all) => all.map((each) => each.getBoundingClientRect().toJSON())"


@pytest.fixture(scope="module")
def overview(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("many") / "project")
    project.write_eval(EVAL)
    project.cli("run", code=1)
    project.cli("build", code=0)
    return (project.site / "index.html").as_uri()


def test_on_a_phone_the_overview_hides_nothing_and_tells_each_experiment_apart(tab, overview):
    tab.set_viewport_size({"width": 360, "height": 740})
    tab.goto(overview)
    assert tab.evaluate("document.documentElement.scrollWidth") == 360
    for each in (tab.locator(".lead"), *tab.locator("nav a").all()):
        expect(each).to_be_in_viewport(ratio=1)

    ranking = tab.locator(".scroll").first
    titles = set(ranking.locator("th:visible").all_inner_texts())
    assert titles >= {"Against the leader", "Median latency", "Cost per case", "Tokens in all"}
    ranking.evaluate("(each) => each.scrollTo(9999, 0)")
    expect(ranking.locator("td a").first).to_be_in_viewport(ratio=1)
    expect(ranking.locator("tbody tr").first).to_contain_text("300 in 60 out")
    expect(tab.locator("main")).to_contain_text(f"The cost of {NAMES[2]} is unknown: no price is known for 30 model")

    chart = tab.locator(".scatter").first  # four of its dots are in one place
    ranked = ranking.locator("td.is-text").all_inner_texts()
    legend = [each.split(" (")[0].split() for each in chart.locator(".legend li").all_inner_texts()]
    assert legend == [[str(at), name] for at, name in enumerate(ranked, 1) if name != NAMES[2]]
    assert chart.locator(".label").all_text_contents() == [number for number, _ in legend]
    assert chart.locator(".leader").count() == 5
    [plot], labels = chart.locator("> svg").evaluate_all(BOXES), chart.locator(".label").evaluate_all(BOXES)
    assert all(plot["left"] <= a["left"] and a["right"] <= plot["right"] for a in labels)
    assert all(a["bottom"] <= plot["bottom"] + 1 for a in labels)
    assert all(abs(a["x"] - b["x"]) >= a["width"] or abs(a["y"] - b["y"]) >= 12 for a, b in combinations(labels, 2))


def test_a_verdict_leads_to_a_page_that_says_the_same(tab, overview):
    tab.goto(overview)
    links = tab.locator("a.worse").evaluate_all("(all) => all.map((a) => a.href)")
    assert len(links) == 5  # declared both before the leader and after it
    for link in links:
        tab.goto(link)
        assert f"is worse than {NAMES[4]}: -80.0 points" in tab.locator(".lead").inner_text()


def test_side_by_side_says_what_differs_among_the_chosen_columns(tab, overview):
    tab.goto(overview)
    tab.click("a:has-text('Cases side by side')")
    loaded(tab)
    expect(tab.locator(".lead")).to_contain_text("differ on 13 of the 15 cases, and their outputs on 13")
    expect(tab.locator("#cases tbody tr").first).to_contain_text("0 of 2 pass, 1 error")
    tab.click("summary:has-text('Choose the columns')")
    tab.get_by_label(NAMES[4]).uncheck()
    tab.reload()
    expect(tab.locator("[data-filter=disagree]")).to_have_text("Results differ (1)")
    loaded(tab)
    assert column(tab, 1) == ["c0"]
    assert tab.locator("#cases .is-side:visible").count() == 2 * 5
    tab.click("[data-filter=outputs]")
    expect(tab.locator("#cases tbody a")).to_have_text(["c1"])
    tab.click("#cases tbody a")
    expect(tab.locator(".answers > div")).to_have_count(5)
