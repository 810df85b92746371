"""A served page when a run is stopped, results go stale, the server goes away, or the report file is at fault."""

import signal

import pytest
from harness import wait_until
from playwright.sync_api import expect

HALTING = """
async def task(n):
    while n >= 16 and not Path("../go").exists():
        await asyncio.sleep(0.02)
    with trace("look up", input=n):
        return n or "wrong " * 200 + "at the end"
cases = [Case(f"customer-support-ticket-{n:03}", n, n) for n in range(20)]
for name in ("routing", "tone"):
    evaluate(name=name, cases=cases, task=task, scorers=[exact], columns={"half": lambda result: "one half"})
experiment(name="both", evals=["routing", "tone"])
"""
RIVALS = """
async def task(n, ctx):
    while n >= 2 and Path("../hold").exists():
        await asyncio.sleep(0.02)
    return n if ctx.model == "big" else {answer}
evaluate(name="qa", cases=numbered(3), task=task, scorers=[exact])
for model in ("big", "small"):
    experiment(name=model, model=model, evals=["qa"])
"""
REPORT = "from evalstand.report import Page\nfrom helpers.titles import TITLE\npages = lambda sample: Page(TITLE, [])\n"
SOON = {"timeout": 30_000}


@pytest.fixture
def page(browser):
    """A page whose requests may fail, unlike those of `tab`. A fault in a script still fails the test."""
    context, faults = browser.new_context(), []
    made = context.new_page()
    made.on("pageerror", lambda error: faults.append(str(error)))
    yield made
    context.close()
    assert not faults


def test_rows_open_while_a_run_goes_on_and_after_it_is_stopped_and_the_page_outlives_its_server(project, view, page):
    project.write_eval(HALTING)
    server = view()
    page.goto(server.url)
    running = project.start("run", "--concurrency", 1)
    expect(page.locator(".live summary")).to_contain_text("16 of 40", **SOON)
    assert {"Eval", "half"} <= set(page.locator(".live th").all_inner_texts())
    first = page.locator(".live tbody tr").last
    assert first.inner_text().split()[:3] == ["customer-support-ticket-000", "routing", "fail"]
    assert first.locator("button").evaluate("(id) => id.scrollWidth <= id.clientWidth")
    first.click()
    for text in ("at the end", "look up", "half one half"):
        expect(page.locator("#attempt")).to_contain_text(text)
    page.keyboard.press("k")
    expect(page.locator("#attempt h2")).to_have_text("customer-support-ticket-001")
    page.keyboard.press("Escape")
    expect(page.locator("#attempt")).to_have_count(0)

    server.process.kill()
    expect(page.locator(".offline")).to_be_visible(**SOON)
    running.kill()
    view("--port", server.port)
    expect(page.locator(".stopped summary")).to_contain_text("Stopped at 16 of 40", **SOON)
    expect(page.locator(".offline")).to_be_hidden()
    expect(page.locator(".stopped")).to_contain_text("evalstand run --resume")
    page.click(".stopped button:text-is('customer-support-ticket-007')")
    expect(page.locator("#attempt")).to_contain_text("look up")

    resumed = project.start("run", "--resume", "--concurrency", 1)
    expect(page.locator(".live:not(.stopped) summary")).to_contain_text("16 carried", **SOON)
    expect(page.locator(".stopped")).to_have_count(0)
    resumed.send_signal(signal.SIGINT)
    expect(page.locator(".stopped summary")).to_contain_text("Stopped at 16 of 40", **SOON)
    (project.root.parent / "go").touch()
    project.run("--resume")
    expect(page.locator("main")).to_contain_text("19 pass", **SOON)
    expect(page.locator(".live")).to_have_count(0)


def test_side_by_side_keeps_its_last_results_while_they_are_stale(project, view, page):
    project.write_eval(RIVALS.format(answer='"old answer"'))
    project.cli("run")
    server = view()
    [path] = project.site.glob("cases/*.html")
    page.goto(f"{server.url}cases/{path.name}")
    hold = project.root.parent / "hold"
    hold.touch()
    project.write_eval(RIVALS.format(answer='"new answer"'))
    expect(page.locator(".stale")).to_contain_text("from before qa_eval.py changed", **SOON)
    project.start("run")
    expect(page.locator(".live summary").first).to_contain_text("2 of 3", **SOON)
    page.locator("#cases tr[data-row] a").first.click()
    expect(page.locator("#attempt")).to_contain_text("old answer")
    page.keyboard.press("Escape")
    page.keyboard.type("/ans")
    hold.unlink()
    expect(page.locator("#cases")).to_contain_text("new answer", **SOON)
    assert page.locator(".stale").count() == 0
    page.keyboard.type("wer")  # the reload has kept the focus and the caret
    expect(page.locator("#cases input[type=search]")).to_have_value("answer")


def test_a_report_file_that_is_broken_or_stuck_stops_nothing_and_any_fix_is_noticed(project, view):
    project.write_eval('evaluate(name="qa", cases=numbered(2), task=lambda n: n, scorers=[exact])')
    project.write("pyproject.toml", '[tool.evalstand]\nreport = "mine.py"\n')
    project.write("mine.py", REPORT)
    project.write("helpers/titles.py", "TITLE = \n")
    server = view()
    assert "SyntaxError" in server.text("/")
    project.write("helpers/titles.py", "TITLE = 'First title'\n")
    wait_until(lambda: "First title" in server.text("/") and "SyntaxError" not in server.text("/"))

    project.write("helpers/titles.py", "import time\nwhile True:\n    time.sleep(0.1)\n")
    wait_until(lambda: "mine.py has been running for 5 seconds, and is at line 2" in server.text("/"))
    run_id = project.run()["id"]
    assert server.json("/api/health")["run_count"] == 1
    assert run_id in project.cli("history", code=0).out
    project.write("helpers/titles.py", "TITLE = 'Second title'\n")
    wait_until(lambda: "Second title" in server.text("/") and "has been running" not in server.text("/"))

    server.process.kill()
    project.write("mine.py", "def pages(sample:\n")
    served = view().text("/")
    assert "Second title" in served
    assert "mine.py line 1: SyntaxError" in served
    assert "There is no typo.py" in project.cli("view", "--report", "typo.py", code=2).err
