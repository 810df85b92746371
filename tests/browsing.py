"""Driving a report in Chromium."""

import os
import re
import shutil
import threading
from contextlib import ExitStack, contextmanager
from functools import partial
from html import unescape
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urldefrag, urljoin, urlsplit
from urllib.request import urlopen

import pytest
from playwright.sync_api import expect, sync_playwright

_PROGRAMS = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")  # the cheapest first
# Even without a screen, each window would load its address bar's popups, which costs as much as a test does. This list
# replaces Playwright's own, so it repeats those of them that bear on a page.
_UNUSED = (
    "WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup,InitialWebUI,PreloadTopChromeWebUI,"
    "SpareRendererForSitePerProcess,AvoidUnnecessaryBeforeUnloadCheckSync,DestroyProfileOnBrowserClose,HttpsUpgrades,"
    "HttpsFirstBalancedModeAutoEnable,LensOverlay,MediaRouter,PaintHolding,ThirdPartyStoragePartitioning,"
    "AvoidCorsURLLoaderRestartOnRedirect,OptimizationHints,NetworkTimeServiceQuerying,AimEnabled,PreconnectToSearch"
)
_FLAGS = ["--disable-gpu", "--disable-software-rasterizer", f"--disable-features={_UNUSED}"]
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


class Chromium:
    """One browser for the tests that follow each other, since it takes as long to start as a test takes."""

    def __init__(self):
        self.last_file, self._browser, self._stack = None, None, ExitStack()

    def launched_for(self, file):
        program = next(filter(None, map(shutil.which, _PROGRAMS)), None)
        if program is None:
            assert not os.environ.get("CI"), "CI must have Chromium"
            pytest.skip("Chromium is not installed")
        if self._browser is None or not self._browser.is_connected():
            self.close()
            playwright = self._stack.enter_context(sync_playwright())
            self._browser = self._stack.enter_context(playwright.chromium.launch(executable_path=program, args=_FLAGS))
        self.last_file = file
        return self._browser

    def close(self):
        self._browser = None
        self._stack.close()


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


def _written_links(address):
    with urlopen(address) as file:
        written = re.findall(r'<a [^>]*?href="([^"]*)"', file.read().decode())
    return [urljoin(address, unescape(link)) for link in written]


def walk(page, start, every_page=True):
    """Follow every link from the overview, opening a case of each table. Gives the pages' addresses.

    Unless it is to open `every_page`, it opens one of each kind, and reads the others' links from their HTML.
    """
    root = start.removesuffix("index.html")
    seen, waiting, kinds = {start}, [start], set()
    while waiting:
        address = waiting.pop()
        kind = re.sub("[0-9a-f]{8,}", "", address.removeprefix(root))
        if every_page or kind not in kinds:
            page.goto(address)
            links = page.evaluate(_VISIT)
        else:
            links = _written_links(address)
        kinds.add(kind)
        for link in sorted({urldefrag(each).url for each in links} - seen):
            assert link.startswith(root), link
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


def assert_whole(page, folder, start=None, every_page=True):
    """From disk, or from the address `start`, every page is reached, and every link leads to a file."""
    start = start or (folder / "index.html").as_uri()
    pages = {path.relative_to(folder).as_posix() for path in folder.rglob("*.html")}
    reached = {each.removeprefix(start.removesuffix("index.html")) for each in walk(page, start, every_page)}
    assert {each for each in reached if each.endswith(".html")} == pages
    assert all((folder / each).is_file() for each in reached)
