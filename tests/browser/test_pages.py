"""The report's pages in Chromium, opened from disk."""

import json

import pytest
from axe_playwright_python.sync_playwright import Axe
from browsing import assert_whole, column, loaded, opened
from playwright.sync_api import expect
from varied import HOSTILE


@pytest.fixture
def run(varied):
    runs = json.loads((varied.site / "api/runs.json").read_bytes())["runs"]
    return next(each["id"] for each in runs if each["name"] == "big")


@pytest.fixture
def visit(tab, varied):
    def go(path, fragment=""):
        tab.goto("about:blank")
        tab.goto(f"{(varied.site / path).as_uri()}{fragment}")
        loaded(tab)
        return tab

    return go


def pager(page):
    return page.locator(".pager [role=status]")


def open_case(page, name):
    page.fill("#cases input", name)
    page.locator("#cases tbody a", has_text=name).first.click()
    expect(page.locator("#attempt h2")).to_contain_text(name)
    return page.locator("#attempt")


def test_every_page_is_reached_and_every_link_resolves(tab, varied):
    assert_whole(tab, varied.site)


def test_the_overview_answers_on_its_first_screen(visit):
    page = visit("index.html")
    expect(page.locator(".lead")).to_have_text("big ranks first on 1 of 2 Evals, by more than chance.")
    expect(page.locator(".lead")).to_be_in_viewport()
    expect(page.locator(".shaded")).to_be_in_viewport()
    assert page.locator(".notice").count() == 0
    assert page.locator(".scatter figcaption").all_inner_texts()[-2:] == [
        "Pass rate against cost",
        "Pass rate against latency",
    ]
    page.click("a.worse")
    expect(page.locator(".lead").last).to_contain_text("small is worse than big")


def test_search_filters_and_sort_cover_every_row_and_live_in_the_address(visit, run):
    page = visit(f"runs/{run}/index.html")
    expect(pager(page)).to_have_text("1–100 of 148")
    page.fill("#cases input", "input 12")
    expect(pager(page)).to_have_text("1–12 of 12")
    page.click("#cases th:has-text('Case')")
    assert column(page, 1)[:3] == ["c12", "c112", "c120"]
    page.click("#cases th:has-text('Case')")
    assert column(page, 1)[0] == "c129"
    page.click("[data-filter=fail]")
    assert column(page, 1) == ["c120"]
    page.click("#cases tbody a")
    expect(page.locator("#attempt h2")).to_have_text("c120")

    page = visit(f"runs/{run}/index.html", f"#{page.url.partition('#')[2]}")
    expect(page.locator("#attempt h2")).to_have_text("c120")
    assert column(page, 1) == ["c120"]
    assert page.input_value("#cases input") == "input 12"


def test_search_finds_the_end_of_a_long_output(visit, run):
    page = visit(f"runs/{run}/index.html", "#q=needle-at-the-end")
    expect(pager(page)).to_have_text("1–1 of 1")
    assert column(page, 1) == ["long"]


def test_the_keyboard_alone_finds_and_opens_a_failure(visit, run):
    page = visit(f"runs/{run}/index.html")
    for key in ("f", "j", "j", "j", "k", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#attempt h2")).to_have_text("c5")
    page.keyboard.press("j")
    expect(page.locator("#attempt .fault")).to_contain_text("KeyError: 'SECRET-error 7'")
    expect(page.locator("#attempt .fault")).to_contain_text("qa_eval.py")
    page.keyboard.press("Escape")
    expect(page.locator("#attempt")).to_be_hidden()
    page.keyboard.press("/")
    page.keyboard.type("c9")
    assert column(page, 1) == ["c9", "c90"]  # a broken scorer counts among the failures
    page.keyboard.press("Escape")
    page.keyboard.press("Escape")
    expect(pager(page)).to_have_text("1–100 of 148")


def test_errors_are_grouped_by_cause_and_lead_to_their_cases(visit, run):
    page = visit(f"runs/{run}/index.html")
    page.click("a:has-text('KeyError: …')")
    expect(pager(page)).to_have_text("1–2 of 2")
    assert column(page, 1) == ["c7", "c8"]


def test_repeats_are_grouped(visit, run):
    page = visit(f"runs/{run}/index.html", "#status=flaky")
    assert column(page, 1) == ["c0#1", "c0#2", "c0#3"]
    assert page.locator("#cases .follows").count() == 2
    expect(page.locator("#cases tbody tr").first).to_contain_text("2 of 3 pass")


def test_an_attempt_shows_its_scores_trace_and_log(visit, run):
    panel = open_case(visit(f"runs/{run}/index.html"), "c11")
    expect(panel.locator(".score").last).to_contain_text("SECRET-reason")
    expect(panel.locator(".node").last).to_contain_text("org/m:7b · 10 in, 5 out · $0.0040")
    panel.locator(".node summary").last.click()
    assert panel.locator(".node[open] .message small").all_inner_texts() == ["system", "user", "output"]
    expect(panel).to_contain_text("SECRET-log")


def test_outputs_show_as_markdown_json_raw_or_a_difference(visit, run):
    page = visit(f"runs/{run}/index.html")
    panel = open_case(page, "CON")
    expect(panel.locator("pre:has(.key)")).to_have_text('{ "SECRET-key": 9007199254740993, "n": [ 1.10, {} ] }')
    panel = open_case(visit(f"runs/{run}/index.html"), "HumanEval/0")
    expect(panel.locator("pre:has-text('**strong**')")).to_be_visible()
    panel.locator("button:has-text('Markdown')").click()
    expect(panel.locator(".markdown strong")).to_be_visible()
    panel = open_case(visit(f"runs/{run}/index.html"), "near")
    assert (panel.locator("del").inner_text(), panel.locator("ins").inner_text()) == ("fox", "cat")


def test_hostile_text_stays_text(visit, run):
    panel = open_case(visit(f"runs/{run}/index.html"), "../x")
    assert panel.locator("b, think, img, script, .markdown a").count() == 0
    panel.locator("button:has-text('Raw')").click()
    assert HOSTILE.replace("\x1b", "\\x1b") in panel.inner_text()


def test_cases_side_by_side_start_where_they_disagree(visit):
    page = visit("index.html")
    page.locator("a:has-text('Cases side by side')").last.click()
    loaded(page)
    assert column(page, 1)[:3] == ["c2", "c4", "c6"]
    assert (column(page, 4)[0], column(page, 5)[0]) == ("pass", "fail")
    page.fill("#cases input", "input 128")
    expect(pager(page)).to_have_text("1–1 of 1")
    page.click("#cases tbody a")
    expect(page.locator(".answers > div").first).to_contain_text("SECRET-answer 128")
    expect(page.locator(".answers > div").last).to_contain_text("SECRET-answer -1")
    page.locator("a:has-text('Its trace and log')").last.click()
    expect(page.locator("h1")).to_have_text("small")
    expect(page.locator("#attempt h2")).to_have_text("c128")


def test_a_run_links_to_what_it_broke_and_fixed(visit, run):
    page = visit(f"runs/{run}/index.html")
    page.click("a:has-text('qa against the previous Run')")
    loaded(page)
    assert column(page, 1) == ["c5", "c3"]
    expect(page.locator("#cases tbody tr").first).to_contain_text("SECRET-answer -1")
    expect(page.locator("main")).to_contain_text("worst.txt")


def test_totals_and_first_rows_need_no_script(browser, varied, run):
    with opened(browser, java_script_enabled=False) as page:
        page.goto((varied.site / f"runs/{run}/index.html").as_uri())
        assert column(page, 1)[:2] == ["c0", "c1"]
        assert "The first 50 of 148" in pager(page).inner_text()
        assert page.locator(".chart rect").count()


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 375)])
def test_no_page_has_a_serious_accessibility_fault_or_overflows(browser, varied, run, scheme, width):
    [pair], [*_, sides] = (sorted(varied.site.glob(each)) for each in (f"compare/*--{run[4:]}.html", "cases/*.html"))
    pages = [*(varied.site / each for each in ("index.html", "history.html")), *varied.site.glob("pages/outputs-big*")]
    addresses = [each.as_uri() for each in (*pages, pair)]
    addresses += [f"{sides.as_uri()}#q=c12&case=0", f"{(varied.site / 'runs' / run).as_uri()}/index.html#q=c12&case=12"]
    with opened(browser, color_scheme=scheme, viewport={"width": width, "height": 800}) as page:
        for address in addresses:
            page.goto(address)
            loaded(page)
            found = Axe().run(page, options={"preload": False, "resultTypes": ["violations"]}).response["violations"]
            serious = [
                (each["id"], each["nodes"][0]["html"]) for each in found if each["impact"] in ("serious", "critical")
            ]
            assert not serious, address
            assert page.evaluate("document.documentElement.scrollWidth") <= width, address


def test_a_single_file_holds_every_page(tab, varied, tmp_path):
    file = tmp_path / "alone" / "report.html"
    varied.cli("build", "--single-file", file, code=0)
    assert list(file.parent.iterdir()) == [file]
    tab.goto(file.as_uri())
    tab.locator("a:has-text('Cases side by side')").last.click()
    tab.click("#cases tbody tr[data-row] a")
    tab.locator("a:has-text('Its trace and log')").first.click()
    expect(tab.locator("#attempt")).to_contain_text("SECRET-log")
    tab.reload()
    expect(tab.locator("#attempt h2")).to_have_text("c2")
    tab.keyboard.press("Escape")
    assert open_case(tab, "../x").locator("b, img, script").count() == 0
    tab.keyboard.press("Escape")
    tab.click("nav a:has-text('The plan')")
    tab.click("main a:has-text('why')")
    expect(tab.locator("main")).to_contain_text("Because.")
    tab.go_back()
    expect(tab).to_have_title("The plan · evalstand")


def test_run_writes_one_file_even_when_it_stores_nothing(tab, project):
    project.write_eval('evaluate(name="qa", cases=numbered(3), task=lambda n: n or -1, scorers=[exact])')
    project.cli("run", "--no-store", "--html", "out.html", code=1)
    assert not project.record.exists()
    tab.goto((project.root / "out.html").as_uri())
    loaded(tab)
    tab.keyboard.press("f")
    assert column(tab, 1) == ["c0"]
    assert "is no web page" in project.cli("run", "--html", "qa_eval.py", code=2).err
