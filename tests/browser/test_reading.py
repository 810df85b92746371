"""Reading one case in Chromium, and keeping one's place: texts, links, keys and slow loads."""

import pytest
from browsing import loaded
from harness import Project
from playwright.sync_api import Expect

from evalstand.report.details import case_details

expect = Expect()
expect.set_options(timeout=30_000)  # on a busy machine, a first drawing takes longer than the usual five seconds

EVAL = r"""
import contextlib, json
SUMS = "3*4*5 = 60, 2**3 = 8\n\n3. c\n1. a\n\ndef f():\n    return __name__"
ODD = {
    "sums": SUMS,
    "hebrew": "**שלום** עולם!\n\nHello.\n\n- אחת\n- שתיים",
    "huge": "filler text\n" * 90_000 + "the needle",
    "escapes": json.dumps({"city": "München", "poem": "one\ntwo", "inner": json.dumps({"x": "Köln"}), "bad": "\u202e"}),
    "deep": "done",
}
CHAT = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": [{"type": "text", "text": "Hi\nyou"}]}]

def task(question, ctx):
    if ctx.case.id == "deep":
        with contextlib.ExitStack() as stack:
            for depth in range(23):
                stack.enter_context(trace(f"step number {depth}", output={"file": "first\nsecond"}))
    return ODD.get(ctx.case.id, question if ctx.model == "a" else -1)

def judge(output):
    return Score("judge", 1.0, True, metadata={"reason": "التقييم جيد!"})

first = [Case(name, 0, 0) for name in Path("first.txt").read_text().split()]
cases = [*first, *numbered(130), *(Case(name, CHAT, "") for name in ODD)]
evaluate(name="qa", cases=cases, task=task, scorers=[exact, judge])
for model in "ab":
    experiment(name=model, model=model, evals=["qa"])
"""
# Whether the first letter of an element is nearer to its right edge than to its left.
STARTS_RIGHT = """(element) => {
    const [range, box] = [new Range(), element.getBoundingClientRect()];
    range.setStart(document.createTreeWalker(element, NodeFilter.SHOW_TEXT).nextNode(), 0);
    range.setEnd(range.startContainer, 1);
    return range.getBoundingClientRect().x > box.x + box.width * 0.8;
}"""


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A project built in the plain form, and after a case was put first, in the compact form and as one file."""
    project = Project(tmp_path_factory.mktemp("reading") / "project")
    project.write_eval(EVAL)
    for first, words in (("", ["plain"]), ("new", ["compact", "--compact", "--single-file", "one.html"])):
        project.write("first.txt", first)
        project.cli("run", "-q", code=1)
        project.cli("build", "--out", *words, code=0)
    return project


def run_page(made):
    return min(made.root.glob("plain/runs/*/index.html")).relative_to(made.root / "plain").as_posix()


def show(tab, address, case):
    tab.goto(f"{address}&id={case}")
    expect(tab.locator("#attempt h2")).to_have_text(case)
    return tab.locator("#attempt")


@pytest.mark.parametrize("form", ["plain/{}#", "compact/{}#", "one.html#at={}"])
def test_a_text_is_shown_as_written_and_whole(made, tab, form):
    address = f"{made.root.as_uri()}/{form.format(run_page(made))}"
    panel = show(tab, address, "sums")
    assert "3*4*5 = 60, 2**3 = 8\n\n3. c\n1. a\n\ndef f():\n    return __name__" in panel.inner_text()

    show(tab, f"{address}&q=needle", "huge")
    expect(tab.locator("#cases tr[data-row]")).to_have_count(1)
    expect(panel.locator("mark")).to_have_text("needle")
    assert panel.locator(".score").first.bounding_box()["y"] < 1500  # with the lines around the match
    with tab.expect_download() as download:
        panel.get_by_role("button", name="Save").click()
    assert download.value.path().read_text() == "filler text\n" * 90_000 + "the needle"


def test_escapes_chats_directions_and_deep_traces_are_readable(made, tab):
    address = f"{made.root.as_uri()}/plain/{run_page(made)}#"
    panel = show(tab, f"{address}q=münchen", "escapes")
    expect(tab.locator("#cases tr[data-row]")).to_have_count(1)
    for wanted in ('"München"', '"one\n    two"', '"Köln"', r"\u202e"):
        assert wanted in panel.inner_text()
    assert panel.locator(".chat .message > *").all_inner_texts() == ["system", "Be brief.", "user", "Hi\nyou"]

    show(tab, address, "huge").get_by_role("button", name="characters").click()
    expect(panel.locator("pre.tall")).to_contain_text("the needle")
    assert panel.locator(".score").first.bounding_box()["y"] < 1200

    show(tab, address, "hebrew").get_by_role("button", name="Markdown").click()
    blocks = panel.locator(".markdown :is(p, li), .reason").all()
    assert [block.evaluate(STARTS_RIGHT) for block in blocks] == [True, False, True, True, True]

    tab.set_viewport_size({"width": 375, "height": 800})
    deepest = show(tab, address, "deep").locator(".node").last
    assert deepest.locator(".name").bounding_box()["height"] < 50
    deepest.click()
    assert '"first\n    second"' in deepest.inner_text()


def test_a_link_opens_the_same_case_after_another_is_added(made, tab):
    for page in [*made.root.glob("plain/cases/*.html"), *made.root.glob("plain/compare/*--*.html")]:
        tab.goto(f"{page.as_uri()}#case=7")  # as the release wrote it
        expect(tab.locator("#attempt h2")).to_have_text("c7")
        assert tab.url.endswith("#id=c7&eval=qa")
        tab.goto(tab.url.replace("/plain/", "/compact/"))
        expect(tab.locator("#cases tr[data-row] a").first).to_have_text("new")
        expect(tab.locator("#attempt h2")).to_have_text("c7")
    tab.goto(tab.url.replace("id=c7", "id=gone"))
    expect(tab.locator(".lost")).to_contain_text("“gone”, which is not in this table")
    expect(tab.locator("#attempt")).to_be_hidden()


@pytest.mark.parametrize("form", ["plain/{}", "one.html#at={}"])
def test_back_and_the_keys_keep_the_place(made, tab, form):
    overview, current = f"{made.root.as_uri()}/{form.format('index.html')}", tab.locator("tr[aria-current] a")
    tab.goto(overview)
    tab.goto(f"{made.root.as_uri()}/{form.format(run_page(made))}")
    loaded(tab)
    for case in ("c1", "c2", "c60"):
        tab.get_by_role("link", name=case, exact=True).last.click()
        expect(tab.locator("#attempt h2")).to_have_text(case)
        tab.keyboard.press("Escape")
        tab.wait_for_function("() => !location.hash.includes('id=')")
    y = tab.evaluate("scrollY")
    tab.evaluate("document.querySelector('nav a').click()")
    expect(tab.locator("#cases")).to_have_count(0)
    tab.go_back()
    expect(current).to_have_text("c60")
    expect(current).to_be_focused()
    assert abs(tab.evaluate("scrollY") - y) < 5

    tab.get_by_role("button", name="Next", exact=True).click()
    tab.keyboard.press("j")
    expect(current).to_have_text("c100")
    for key in ("Enter", "k", "k"):
        tab.keyboard.press(key)
    expect(tab.locator("#attempt h2")).to_have_text("c98")
    tab.go_back()
    expect(tab.locator("#attempt")).to_be_hidden()
    expect(current).to_have_text("c98")
    expect(current).to_be_in_viewport()
    tab.go_back()
    expect(tab).to_have_url(overview)


def test_a_slow_load_has_a_sign_and_a_failed_one_another_try(made, browser):
    with browser.new_context() as context:
        page, waiting = context.new_page(), []
        page.route("**/rows-*.js", lambda route: route.abort(), times=1)
        page.route("**/details-*.js", lambda route: waiting.append(route), times=1)
        page.goto(f"{made.root.as_uri()}/plain/{run_page(made)}#id=c3")
        page.locator(".pager").get_by_role("button", name="Try again").click()
        expect(page.locator("#attempt")).to_contain_text("Loading c3…")
        waiting[0].abort()
        page.locator("#attempt").get_by_role("button", name="Try again").click()
        expect(page.locator("#attempt .score").first).to_contain_text("exact")
        expect(page.locator(".pager [role=status]")).to_have_text("1–100 of 135")


def test_a_tools_arguments_and_result_have_no_escapes(project):
    project.write_eval(r"""
        import json
        from evalstand.agents import ToolCall, Turn
        def agent(message, conversation):
            return Turn("ok", tool_calls=[ToolCall("write", {"text": "a\nb"}, json.dumps({"city": "Köln\nBonn"}))])
        async def task(n, ctx):
            return (await ctx.send("go")).text
        evaluate(name="qa", cases=numbered(1), task=task)
        experiment(name="e", agent=agent)
    """)
    [result] = project.results(project.run())
    assert case_details(result, None).conversation[1].text == 'write(text="a\nb")\n→ {"city": "Köln\nBonn"}'
