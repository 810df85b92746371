"""Driving Debian's Firefox and WebKit, which Playwright cannot: one by WebDriver BiDi, the other by WebDriver.

Each offers `goto(url)`, `value(expression)` and `perform(actions)`.
"""

import asyncio
import http.client
import json
import os
import shutil
import signal
import socket
import subprocess
from contextlib import closing, contextmanager

import pytest
from harness import wait_until
from tornado.websocket import websocket_connect

_FIREFOX_SETTINGS = {
    "network.dns.disabled": True,  # it would look for updates
    # The rest spare it work that no page needs.
    "browser.aboutwelcome.enabled": False,
    "browser.newtab.preload": False,
    "browser.newtabpage.enabled": False,
    "browser.preonboarding.enabled": False,
    "browser.startup.page": 0,
    "dom.ipc.processPrelaunch.enabled": False,
    "layout.frame_rate": 5,
    "toolkit.cosmeticAnimations.enabled": False,
    "ui.prefersReducedMotion": 1,
}


@contextmanager
def _serving(command, folder):
    """Start a program that listens on the port that `command` has as {port}, and give that port."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    log = folder / "browser.log"
    with log.open("w") as file:
        process = subprocess.Popen(
            [word.replace("{port}", str(port)) for word in command],
            env={"PATH": os.environ["PATH"], "HOME": str(folder), "TMPDIR": str(folder), "LANG": "C.UTF-8"},
            stdout=file,
            stderr=file,
            start_new_session=True,
        )

    def listens():
        assert process.poll() is None, log.read_text()
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    try:
        wait_until(listens, 90)
        yield port
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGTERM)
        process.wait()


def _require(*programs):
    if missing := [program for program in programs if not shutil.which(program)]:
        assert not os.environ.get("CI"), f"CI must have {missing}"
        pytest.skip(f"{' and '.join(missing)} is not installed")


class Firefox:
    def __init__(self, runner, port):
        async def connect():
            return await websocket_connect(f"ws://127.0.0.1:{port}/session")

        self._runner = runner
        self.connection = runner.run(connect())
        self._ask("session.new", capabilities={})
        self._context = self._ask("browsingContext.create", type="tab")["context"]

    def _ask(self, method, **params):
        async def exchange():
            await self.connection.write_message(json.dumps({"id": 1, "method": method, "params": params}))
            return json.loads(await asyncio.wait_for(self.connection.read_message(), 90))

        answer = self._runner.run(exchange())
        assert answer["type"] == "success", answer
        return answer["result"]

    def goto(self, url):
        self._ask("browsingContext.navigate", context=self._context, url=url, wait="complete")

    def value(self, expression):
        script = f"JSON.stringify(({expression}) ?? null)"
        answer = self._ask("script.evaluate", expression=script, target={"context": self._context}, awaitPromise=False)
        assert answer["type"] == "success", answer
        return json.loads(answer["result"]["value"])

    def perform(self, actions):
        self._ask("input.performActions", context=self._context, actions=actions)


class WebKit:
    def __init__(self, port):
        self._port, self._path = port, "/session"
        self._path += f"/{self.ask('', capabilities={})['sessionId']}"

    def ask(self, path, method="POST", **body):
        with closing(http.client.HTTPConnection("127.0.0.1", self._port, timeout=90)) as connection:
            connection.request(method, self._path + path, json.dumps(body))
            response = connection.getresponse()
            answer = json.load(response)
        assert response.status == 200, answer
        return answer["value"]

    def goto(self, url):
        self.ask("/url", url=url)

    def value(self, expression):
        return self.ask("/execute/sync", script=f"return {expression}", args=[])

    def perform(self, actions):
        self.ask("/actions", actions=actions)


@contextmanager
def firefox(folder):
    _require("firefox-esr")
    settings = [f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in _FIREFOX_SETTINGS.items()]
    (folder / "user.js").write_text("".join(settings))
    command = ["firefox-esr", "--headless", "--profile", str(folder), "--remote-debugging-port", "{port}"]
    with _serving(command, folder) as port, asyncio.Runner() as runner:
        wait_until((folder / "WebDriverBiDiServer.json").exists, 90)
        browser = Firefox(runner, port)
        with closing(browser.connection):
            yield browser


@contextmanager
def webkit(folder):
    _require("WebKitWebDriver", "xvfb-run")
    with _serving(["xvfb-run", "--auto-servernum", "WebKitWebDriver", "--port={port}"], folder) as port:
        yield WebKit(port)
