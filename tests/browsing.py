"""Driving a report in Chromium."""

import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urldefrag, urlsplit

from playwright.sync_api import expect

_IS_LOADED = """(!document.querySelector("#cases")
    || /^(\\d|No case)(?!.*loading)/.test(document.querySelector(".pager [role=status]").textContent))"""
# In one call, since each call to the browser costs more than a page does.
_VISIT = f"""async () => {{
    const until = async (holds) => {{
        for (let tries = 0; !holds(); tries++) {{
            if (tries > 4000) throw new Error(`never: ${{holds}}`);
            await new Promise((done) => setTimeout(done, 5));
        }}
    }};
    await until(() => document.querySelector("h1").textContent && {_IS_LOADED});
    document.querySelector("#cases tr[data-row] a")?.click();
    await until(() => !document.querySelector("#cases tr[data-row]") || document.querySelector("#attempt h2"));
    return [...document.querySelectorAll("a[href]")].map((a) => new URL(a.getAttribute("href"), location).href);
}}"""


@contextmanager
def opened(browser, **options):
    context, faults = browser.new_context(**options), []
    page = context.new_page()
    page.set_default_timeout(20_000)
    expect.set_options(timeout=20_000)

    def check(request):
        address = urlsplit(request.url)
        if address.scheme not in ("file", "data") and address.hostname != "127.0.0.1":
            faults.append(f"asked for {request.url}")

    page.on("request", check)
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("dialog", lambda dialog: faults.append(f"a dialog: {dialog.message}"))
    page.on("response", lambda response: response.status >= 400 and faults.append(f"no {response.url}"))
    yield page
    seen = list(faults)
    context.close()
    assert not seen, seen


def loaded(page):
    """Wait until the table of cases, if there is one, has all its rows."""
    page.wait_for_function(f"() => {_IS_LOADED}")


def column(page, number):
    return page.locator(f"#cases tbody td:nth-child({number}) > :first-child").all_inner_texts()


def walk(page, start):
    """Follow every link from the overview, opening a case of each table. Gives the pages' addresses."""
    seen, waiting = {start}, [start]
    while waiting:
        page.goto(waiting.pop())
        links = page.evaluate(_VISIT)
        for link in {urldefrag(each).url for each in links} - seen:
            assert link.startswith(start.removesuffix("index.html")), link
            seen.add(link)
            waiting += [link] if link.endswith(".html") else []
    return seen


@contextmanager
def under_a_sub_path(folder):
    """The address of a folder's overview, served below the root as GitHub Pages serves a project."""

    class Quiet(SimpleHTTPRequestHandler):
        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=folder.parent.parent)) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/{folder.parent.name}/{folder.name}/index.html"
        finally:
            server.shutdown()


def assert_whole(page, folder, also_served=True):
    """From disk and from a sub-path, every page is reached, and every link leads to a file."""
    pages = {path.relative_to(folder).as_posix() for path in folder.rglob("*.html")}
    with under_a_sub_path(folder) as served:
        for start in [(folder / "index.html").as_uri(), *[served] * also_served]:
            reached = {each.removeprefix(start.removesuffix("index.html")) for each in walk(page, start)}
            assert {each for each in reached if each.endswith(".html")} == pages
            assert all((folder / each).is_file() for each in reached)
