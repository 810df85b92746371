"""`view` while the project changes, and while a run goes on in another process."""

import json
import signal
import threading
from itertools import islice

from browsing import loaded
from harness import wait_until
from playwright.sync_api import expect

GATED = """
async def task(n):
    while n >= 2 and not Path("../go").exists():
        await asyncio.sleep(0.02)
    return n or "<b>wrong</b>"
evaluate(name="qa", cases=numbered(3), task=task, scorers=[exact])
"""


def events(response):
    for line in response:
        if line.startswith(b"event: "):
            yield line[7:].strip().decode(), json.loads(next(response)[6:])


def test_it_rebuilds_for_a_run_a_source_a_note_and_a_template(project, view):
    project.write_eval(
        'evaluate(name="qa", cases=numbered(2), task=lambda n: Path("p/a.txt").read_text(), scorers=[exact])'
    )
    project.write("p/a.txt", "one")
    project.write("look/custom.css", "")
    project.write("pyproject.toml", '[tool.evalstand]\nnotes = "notes/*.md"\ntemplates = "look"\n')
    server = view()
    assert "Serving 0 Runs" in server.greeting
    project.run()
    assert server.json("/api/health")["run_count"] == 1

    for text, is_stale in (("two", True), ("one", False)):
        project.write("p/saved", text).replace(project.root / "p/a.txt")
        wait_until(lambda stale=is_stale: server.json("/api/current")["experiments"][0]["stale"] is stale)
    project.write("notes/new.md", "# A new note")
    wait_until(lambda: "A new note" in server.text("/"))
    project.write("look/page.html", '{% extends "evalstand/page.html" %}{% block footer %}Acme{% endblock %}')
    wait_until(lambda: "Acme" in server.text("/"))


def test_the_api_has_a_run_that_ended_during_an_earlier_rebuild(project, view):
    project.write_eval('evaluate(name="qa", cases=numbered(2), task=lambda n: n, scorers=[exact])')
    project.write("mine.py", "def pages(sample):\n    return []\n")
    server = view("--report", "mine.py")
    assert server.json("/api/health")["run_count"] == 0
    held, released = (project.root.parent / name for name in ("held", "released"))
    project.write(
        "mine.py",
        f"""
        import os, time
        def pages(sample):
            open({str(held)!r}, "w").close()
            while not os.path.exists({str(released)!r}):
                time.sleep(0.02)
            return []
        """,
    )
    wait_until(held.exists)
    project.run()
    threading.Timer(0.3, released.touch).start()
    assert server.json("/api/health")["run_count"] == 1


def test_the_page_reloads_in_place_and_shows_a_failed_rebuild(project, view, tab):
    project.write_eval('evaluate(name="qa", cases=numbered(300), task=lambda n: n, scorers=[exact])')
    project.write("mine.py", "def pages(sample):\n    return []\n")
    project.run()
    server = view("latest", "--report", "mine.py")
    with tab.expect_websocket() as reloader:
        tab.goto(f"{server.url}#page=2")
    loaded(tab)
    assert reloader.value.url.endswith("/livereload")
    tab.locator("#cases a:text-is('c150')").scroll_into_view_if_needed()

    project.write("mine.py", "def pages(sample):\n    return <b>\n")
    expect(tab.locator(".problem")).to_contain_text("mine.py line 2: SyntaxError", timeout=20_000)
    expect(tab.locator("#cases a:text-is('c150')")).to_be_in_viewport()
    project.write("mine.py", "from evalstand.report import Page\ndef pages(sample):\n    return [Page('Mended', [])]\n")
    expect(tab.locator("nav")).to_contain_text("Mended", timeout=20_000)
    assert tab.locator(".problem").count() == 0
    expect(tab.locator("#cases a:text-is('c150')")).to_be_in_viewport()


def test_finished_cases_stream_into_the_page_and_then_become_the_report(project, view, tab):
    project.write_eval(GATED)
    tab.goto(view().url)
    running = project.start("run")
    expect(tab.locator(".live summary")).to_contain_text("2 of 3", timeout=20_000)
    expect(tab.locator(".live summary")).to_contain_text("provisional")
    expect(tab.locator(".live tbody")).to_contain_text("<b>wrong</b>")
    (project.root.parent / "go").touch()
    project.finish(running)
    expect(tab.locator(".lead")).to_contain_text("qa passes 2 of 3 cases", timeout=20_000)
    assert tab.locator(".live").count() == 0


def test_a_late_reader_gets_the_cases_so_far_and_hears_of_a_crash(project, view):
    project.write_eval(GATED)
    server, running = view(), project.start("run")
    with server.open("/api/live") as first:
        assert next(data for name, data in events(first) if name == "run" and data["done"] == 2)["expected"] == 3
        with server.open("/api/live") as second:
            stream = events(second)
            cases = [data for _, data in (next(stream), next(stream))]
            assert {(each["case"], each["status"], each["provisional"]) for each in cases} == {
                ("c0", "fail", True),
                ("c1", "pass", True),
            }
            running.kill()
            assert [name for name, _ in (next(stream), next(stream))] == ["run", "end"]


def test_a_reader_that_falls_behind_is_told_and_delays_nobody(project, view):
    project.write_eval("""
        async def task(n):
            while n == 5999 and not Path("../go").exists():
                await asyncio.sleep(0.02)
            return "長" * 600
        evaluate(name="qa", cases=[Case(n, n, "長" * 600) for n in range(6000)], task=task, scorers=[exact])
    """)
    server = view()
    with server.open("/api/live") as slow, server.open("/api/live") as quick:
        running = project.start("run")
        next(data for name, data in events(quick) if name == "run" and data["done"] == 5999)
        seen = {"case": 0, "lost": 0}
        for name, data in events(slow):
            seen[name] = seen.get(name, 0) + data.get("count", 1)
            if name == "run" and data["done"] == 5999:
                break
    assert seen["lost"] > 0
    assert seen["case"] < 5999 <= seen["case"] + seen["lost"]
    running.kill()


def test_a_run_that_begins_and_ends_between_two_looks_has_its_events(project, view):
    project.write_eval('evaluate(name="qa", cases=numbered(2), task=lambda n: n, scorers=[exact])')
    project.run()  # before anyone listens, so it has none
    server = view()
    with server.open("/api/live") as response:
        server.process.send_signal(signal.SIGSTOP)
        run_id = project.run()["id"]
        server.process.send_signal(signal.SIGCONT)
        seen = list(islice(events(response), 4))
    assert [name for name, _ in seen] == ["case", "case", "run", "end"]
    assert {data.get("run") or data["id"] for _, data in seen} == {run_id}
