"""The main checks of the report, opened from disk, in Firefox and WebKit."""

import json

import pytest
from harness import wait_until
from webdrivers import firefox, webkit

ENTER, ESCAPE = "\ue007", "\ue00c"
PAGER, TITLE = ".pager [role=status]", "#attempt:not([hidden]) h2"


@pytest.mark.parametrize("start", [firefox, webkit])
def test_cases_are_found_opened_and_linked_to(varied, tmp_path, start):
    runs = json.loads((varied.site / "api/runs.json").read_bytes())["runs"]
    page = f"runs/{next(each['id'] for each in runs if each['name'] == 'big')}/index.html"
    varied.cli("build", "--compact", "--out", tmp_path / "site", "--single-file", tmp_path / "one.html", code=0)

    def text(selector):
        return browser.value(f"document.querySelector({selector!r})?.innerText ?? ''")

    def sees(selector, wanted):
        wait_until(lambda: wanted in text(selector))

    def press(keys):
        strokes = [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")]
        browser.perform([{"type": "key", "id": "keys", "actions": strokes}])

    def click(selector, words=""):
        found = f"[...document.querySelectorAll({selector!r})].findLast((one) => one.textContent.includes({words!r}))"
        browser.value(f"{found}.click()")

    with start(tmp_path) as browser:
        browser.goto((varied.site / page).as_uri())
        sees(PAGER, "1–100 of 148")
        assert browser.value("document.documentElement.scrollWidth <= innerWidth")
        assert browser.value("[...document.querySelectorAll('.chart rect')].some((bar) => bar.getBBox().height > 9)")
        press("fjj" + ENTER)
        sees(TITLE, "c5")
        press("j")
        sees("#attempt .fault", "KeyError: 'SECRET-error 7'")
        link = browser.value("location.hash")
        press(ESCAPE + ESCAPE + "/needle-at-the-end")
        sees(PAGER, "1–1 of 1")
        press(ENTER + ENTER)
        sees(TITLE, "long")
        browser.value("history.back()")
        wait_until(lambda: not text(TITLE))

        browser.goto(f"{(tmp_path / 'one.html').as_uri()}{link}&at={page}")
        sees(TITLE, "c7")
        click("nav a", "Overview")
        sees(".lead", "big ranks first")
        click("a", "Cases side by side")
        sees("#cases tr[data-row]", "c2")
        click("#cases th", "Case")
        click("#cases tr[data-row] a", "c12")
        sees(".answers", "SECRET-answer -1")
