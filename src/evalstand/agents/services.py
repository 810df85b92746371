"""`http`: an application that is already running, as an agent."""

import json
import re
from base64 import b64encode
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from evalstand.agents.conversation import Conversation
from evalstand.agents.replies import Reply, checked_reply, excerpt, parsed, turn_of
from evalstand.agents.turns import Turn
from evalstand.authoring.conditions import BuiltIn
from evalstand.authoring.evidence import masked
from evalstand.base import options
from evalstand.base.errors import UsageError
from evalstand.record.masking import keep_secret

_CREDENTIAL = re.compile(r"auth|key|token|secret|pass|cookie|session|credential|jwt|signature|^(sig|code)$", re.I)
_LARGEST = 2**26


def http(
    url: str,
    *,
    request: Callable[[Any, Conversation], Any] | None = None,
    reply: Reply = None,
    headers: Mapping[str, str] | None = None,
    timeout: float = 600,
) -> "Http":
    """An agent that POSTs each message as JSON. `request` makes the body, and `reply` picks from the answer."""
    address, sent = urlsplit(options.text(url, "url")), dict(headers or {})
    if address.scheme not in ("http", "https") or not address.hostname:
        shown = url.rpartition("@")[2].partition("?")[0]
        raise UsageError(f"url must start with http:// or https:// and a host, unlike {shown!r}.")
    if request is not None and not callable(request):
        raise UsageError("request must be a function of (message, conversation) that gives the body, as JSON data.")
    for name, value in sent.items():
        if not isinstance(value, str) or not (value.isascii() and value.isprintable()):
            found = "holds a line break or a character outside ASCII" if isinstance(value, str) else "is not text"
            raise UsageError(f"The header {name!r} {found}. If it comes from a variable, see that it is set rightly.")
    if address.username is not None:
        user, password = unquote(address.username), unquote(address.password or "")
        sent.setdefault("Authorization", f"Basic {b64encode(f'{user}:{password}'.encode()).decode()}")
        keep_secret("password", password or user)
        address = address._replace(netloc=address.netloc.rpartition("@")[2])
    for name, value in (*sent.items(), *parse_qsl(address.query)):
        if _CREDENTIAL.search(name):
            for secret in (value, value.partition(" ")[2], *re.findall(r"=([^;=]+)", value)):  # Bearer x; a cookie
                keep_secret(name, secret)
    return Http(address, request, checked_reply(reply), sent, options.seconds(timeout, "timeout"))


@dataclass(eq=False)
class Http(BuiltIn):
    address: SplitResult = field(repr=False)
    request: Callable[[Any, Conversation], Any] | None
    reply: Reply
    headers: dict[str, str] = field(repr=False)
    timeout: float

    @property
    def endpoint(self) -> str:
        return self.address._replace(query="", fragment="").geturl()

    def settings(self) -> list[Any]:
        pairs = sorted([*self.headers.items(), *parse_qsl(self.address.query)])
        plain = [[name, None if _CREDENTIAL.search(name) else masked(value)] for name, value in pairs]
        return [masked(self.endpoint), plain, self.request, self.reply]

    def __call__(self, message: Any, conversation: Conversation) -> Turn:
        default = {"message": message, "conversation_id": conversation.id}
        body = self.request(message, conversation) if self.request else default
        return turn_of(self._post(json.dumps(body).encode(), conversation), self.reply)

    def _post(self, body: bytes, conversation: Conversation) -> Any:
        from http.client import HTTPException
        from http.cookiejar import CookieJar
        from urllib import request as web

        # Without the handler for redirects, which would take the credentials to wherever they point.
        opener, cookies = web.OpenerDirector(), conversation.state.setdefault("cookies", CookieJar())
        transport = web.HTTPSHandler() if self.address.scheme == "https" else web.HTTPHandler()
        for handler in (web.ProxyHandler(), transport, web.HTTPCookieProcessor(cookies)):
            opener.add_handler(handler)
        asked = web.Request(self.address.geturl(), body, {"Content-Type": "application/json"} | self.headers)
        try:
            with opener.open(asked, timeout=self.timeout) as answer:
                data = answer.read(_LARGEST + 1)
                if answer.length and len(data) <= _LARGEST:
                    raise HTTPException("the connection closed before the answer had ended")
        except (OSError, HTTPException) as error:
            reason = getattr(error, "reason", error)
            if isinstance(reason, TimeoutError):
                raise TimeoutError(f"{self.endpoint} was silent for {self.timeout:g} s. See http(timeout=).") from None
            raise ConnectionError(f"{self.endpoint} gave no answer: {reason}. Is the application running?") from None
        text = data.decode(answer.headers.get_content_charset("utf-8"), "replace")
        if not 200 <= answer.status < 300:
            moved = answer.headers.get("Location", "").partition("?")[0]
            said = f"Redirects are not followed, so give http() {moved}" if moved else excerpt(text)
            raise RuntimeError(f"{self.endpoint} answered HTTP {answer.status}. {said}".strip())
        if len(data) > _LARGEST:
            raise RuntimeError(f"{self.endpoint} answered with more than {_LARGEST:,} bytes.")
        return parsed(text) if answer.headers.get_content_type().endswith("json") else text
