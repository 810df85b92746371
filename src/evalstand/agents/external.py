"""`http` and `command`: agents that live outside this process, as a running application or a command-line program.

Each sends a message and gets text or JSON back, from which `reply=` picks the Turn. Neither can see tool calls, and
the cost is unknown unless the answer reports it, or a command's calls are captured.
"""

import json
import os
import re
import reprlib
import time
from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from evalstand.authoring.calls import own_request
from evalstand.authoring.conversation import Conversation, Turn
from evalstand.authoring.evidence import masked
from evalstand.authoring.identity import BuiltIn
from evalstand.authoring.scope import Scope
from evalstand.authoring.spans import trace
from evalstand.base import options
from evalstand.base.errors import UsageError, choices
from evalstand.llm.errors import failure_from_reply
from evalstand.llm.prices import Tokens, as_count, listed_cost, stated_or_user_cost, tokens_of
from evalstand.llm.providers import provider_of
from evalstand.llm.sdks import import_untimed
from evalstand.record.masking import keep_secret

if TYPE_CHECKING:
    from http.client import HTTPMessage
    from urllib.request import OpenerDirector

# How to find the Turn in an answer: a dotted path into its JSON, a function of it, or None to take all of it.
Reply: TypeAlias = str | Callable[[Any], str | Turn] | None

# The names of headers and query parameters whose values are secrets.
_CREDENTIAL = re.compile(r"auth|key|token|secret|pass|cookie|session|credential|jwt|signature|^(sig|code)$", re.I)
_LARGEST_ANSWER = 2**26  # bytes
_EXCERPT_LENGTH = 500
_RETRIES = 6

_MESSAGE = "{message}"
_MODEL = "{model}"
_CONVERSATION_ID = "{conversation_id}"


# An application, over HTTP


def http(
    url: str,
    *,
    request: Callable[[Any, Conversation], Any] | None = None,
    reply: Reply = None,
    headers: Mapping[str, str] | None = None,
    timeout: float = 600,
) -> "Http":
    """Make an agent that POSTs each message as JSON. `request` makes the body, and `reply` picks from the answer."""
    address = urlsplit(options.text(url, "url"))
    all_headers = dict(headers or {})
    if address.scheme not in ("http", "https") or not address.hostname:
        without_credentials = url.rpartition("@")[2].partition("?")[0]
        raise UsageError(f"url must start with http:// or https:// and a host, unlike {without_credentials!r}.")
    if request is not None and not callable(request):
        raise UsageError("request must be a function of (message, conversation) that gives the body, as JSON data.")
    for name, value in all_headers.items():
        _require_valid_header(name, value)

    if address.username is not None:  # urllib does not take a user and a password from the URL
        user, password = unquote(address.username), unquote(address.password or "")
        token = b64encode(f"{user}:{password}".encode()).decode()
        all_headers.setdefault("Authorization", f"Basic {token}")
        keep_secret("password", password or user)
        address = address._replace(netloc=address.netloc.rpartition("@")[2])
    for name, value in (*all_headers.items(), *parse_qsl(address.query)):
        if _CREDENTIAL.search(name):
            _mask_credential(name, value)
    return Http(
        address=address,
        request=request,
        reply=_checked_reply(reply),
        headers=all_headers,
        timeout=options.seconds(timeout, "timeout"),
    )


def _require_valid_header(name: str, value: object) -> None:
    """Raise if a header cannot be sent. The message leaves out the value, which may be a secret."""
    if not isinstance(value, str):
        fault = "is not text"
    elif not (value.isascii() and value.isprintable()):
        fault = "holds a line break or a character outside ASCII"
    else:
        return
    raise UsageError(f"The header {name!r} {fault}. If it comes from a variable, check that variable's value.")


def _mask_credential(name: str, value: str) -> None:
    """Have a credential masked wherever it turns up, and also each part of it that an application might echo."""
    after_scheme = value.partition(" ")[2]  # as in "Bearer abc"
    cookie_values = re.findall(r"=([^;=]+)", value)
    for secret in (value, after_scheme, *cookie_values):
        keep_secret(name, secret)


class _HttpAnswer(NamedTuple):
    """What the application sent back."""

    status: int
    headers: "HTTPMessage"
    data: bytes


@dataclass(eq=False)
class Http(BuiltIn):
    """The agent that `http()` makes. It blocks, so it is called in a thread."""

    address: SplitResult = field(repr=False)
    request: Callable[[Any, Conversation], Any] | None
    reply: Reply
    headers: dict[str, str] = field(repr=False)
    timeout: float

    @property
    def endpoint(self) -> str:
        """The URL as messages show it: without its query, which may hold a key."""
        return self.address._replace(query="", fragment="").geturl()

    def settings(self) -> list[Any]:
        # A credential's value is left out, so that a new key does not make results stale.
        pairs = sorted([*self.headers.items(), *parse_qsl(self.address.query)])
        without_secrets = [[name, None if _CREDENTIAL.search(name) else masked(value)] for name, value in pairs]
        return [masked(self.endpoint), without_secrets, self.request, self.reply]

    def __call__(self, message: Any, conversation: Conversation) -> Turn:
        if self.request:
            body = self.request(message, conversation)
        else:
            body = {"message": message, "conversation_id": conversation.id}
        answer = self._post_with_retries(json.dumps(body).encode(), conversation)
        return _turn_of(self._content_of(answer), self.reply, conversation)

    def _post_with_retries(self, body: bytes, conversation: Conversation) -> _HttpAnswer:
        """Send a message, and send it again for as long as the application says that it is too busy to take it."""
        answer = self._post(body, conversation)
        for retry in range(_RETRIES):
            if answer.status not in (429, 503):
                break
            headers = {name.lower(): value for name, value in answer.headers.items()}
            failure = failure_from_reply(answer.status, headers, "")
            if not failure.is_throttling or failure.is_spent_quota:
                break
            with trace(f"wait: {answer.status} from {self.address.netloc}"):
                time.sleep(0.5 * 2**retry if failure.retry_after is None else failure.retry_after)
            if conversation._scope.is_over:  # it has timed out meanwhile
                break
            answer = self._post(body, conversation)
        return answer

    def _post(self, body: bytes, conversation: Conversation) -> _HttpAnswer:
        """Send one request. It is never taken for a model call, since the application is what is under test."""
        from http.client import HTTPException  # these are slow to import, and only this agent needs them
        from urllib.request import Request

        opener = self._opener(conversation)
        request = Request(self.address.geturl(), body, {"Content-Type": "application/json"} | self.headers)
        try:
            with own_request(), opener.open(request, timeout=self.timeout) as response:
                data = response.read(_LARGEST_ANSWER + 1)
                if response.length and len(data) <= _LARGEST_ANSWER:  # `length` is the number of bytes still due
                    raise HTTPException("the connection closed before the answer had ended")
        except (OSError, HTTPException) as error:
            reason = getattr(error, "reason", error)
            if isinstance(reason, TimeoutError):
                raise TimeoutError(f"{self.endpoint} was silent for {self.timeout:g} s. See http(timeout=).") from None
            raise ConnectionError(f"{self.endpoint} gave no answer: {reason}. Is the application running?") from None
        return _HttpAnswer(response.status, response.headers, data)

    def _content_of(self, response: _HttpAnswer) -> Any:
        """Return an answer's body: parsed if its content type is JSON, and otherwise as text. Raise for an error."""
        data = response.data
        text = data.decode(response.headers.get_content_charset("utf-8"), "replace")
        if not 200 <= response.status < 300:
            moved_to = response.headers.get("Location", "").partition("?")[0]
            detail = f"Redirects are not followed, so give http() {moved_to}" if moved_to else _excerpt(text)
            raise RuntimeError(f"{self.endpoint} answered HTTP {response.status}. {detail}".strip())
        if len(data) > _LARGEST_ANSWER:
            raise RuntimeError(f"{self.endpoint} answered with more than {_LARGEST_ANSWER:,} bytes.")
        return _parse_json(text) if response.headers.get_content_type().endswith("json") else text

    def _opener(self, conversation: Conversation) -> "OpenerDirector":
        """Return a client that keeps this conversation's cookies.

        It has no handler for redirects, which would take the credentials to wherever they point.
        """
        from http.cookiejar import CookieJar
        from urllib.request import HTTPCookieProcessor, HTTPHandler, HTTPSHandler, OpenerDirector, ProxyHandler

        opener = OpenerDirector()
        opener.add_handler(ProxyHandler())
        opener.add_handler(HTTPSHandler() if self.address.scheme == "https" else HTTPHandler())
        opener.add_handler(HTTPCookieProcessor(conversation.state.setdefault("cookies", CookieJar())))
        return opener


# A program, in the sandbox


def command(
    argv: Sequence[str | os.PathLike[str]],
    *,
    env: Sequence[str] = (),
    reply: Reply = None,
    timeout: float | None = None,
) -> "Command":
    """Make an agent whose reply is what a program prints. `env` names the variables that it is given.

    `{message}`, `{model}` and `{conversation_id}` each stand for a whole argument. With no `{message}`, the message
    is its standard input.
    """
    from evalstand.authoring.sandbox import checked_argv  # the other agents need no sandbox

    arguments = checked_argv(argv)
    for argument in arguments:
        for placeholder in (_MESSAGE, _MODEL, _CONVERSATION_ID):
            if placeholder in argument and placeholder != argument:
                raise UsageError(
                    f"{placeholder} is filled in only as a whole argument, not within {argument!r}, where a shell "
                    f'might read it. Write "--flag", "{placeholder}".'
                )
    if isinstance(env, dict):
        raise UsageError(f"env is a list of the names of variables to pass on, as in env={list(env)!r}.")
    timeout = None if timeout is None else options.seconds(timeout, "timeout")
    return Command(argv=arguments, env=options.texts(env, "Each of env"), reply=_checked_reply(reply), timeout=timeout)


@dataclass(eq=False)
class Command(BuiltIn):
    """The agent that `command()` makes. It runs its program in the Attempt's sandbox, once for each message."""

    argv: list[str]
    env: tuple[str, ...]
    reply: Reply
    timeout: float | None

    def settings(self) -> list[Any]:
        variables = {name: masked(os.environ.get(name, "")) for name in self.env}
        return [[masked(argument) for argument in self.argv], variables, self.reply]

    def unmet_requirement(self, *, has_model: bool, has_sandbox: bool) -> str | None:
        """Require a sandbox, a model if `argv` asks for one, and every variable that is to be passed on."""
        if not has_sandbox:
            return "command() runs in a sandbox. Add one, as in sandbox=sandboxes.bubblewrap(network=True)."
        if _MODEL in self.argv and not has_model:
            return 'command() has {model}, but there is no model. Add one, as in model="gpt-6-luna".'
        for name in self.env:
            if name not in os.environ:
                return f"command() passes on {name}, which is not set. Set it in the environment or in .env."
        return None

    async def __call__(self, message: Any, conversation: Conversation) -> Turn:
        """Run the program on one message. Raise unless it succeeds and all of its output was kept."""
        if not isinstance(message, str):
            raise UsageError(f"A command-line agent takes text, not {reprlib.repr(message)}.")
        values = {_MESSAGE: message, _CONVERSATION_ID: conversation.id}
        if _MODEL in self.argv:  # reading the model tells the runner that it was used
            values[_MODEL] = conversation.model or ""
        result = await conversation.sandbox.run(
            [values.get(argument, argument) for argument in self.argv],
            timeout=self.timeout,
            stdin=None if _MESSAGE in self.argv else message,
            env={name: os.environ[name] for name in self.env} | _gateway_variables(conversation),
        )
        program = self.argv[0]
        if result.timed_out:
            raise TimeoutError(f"{program} did not finish in time. See command(timeout=).")
        if not result:
            last_output = _excerpt(result.stderr or result.stdout, from_end=True)
            raise RuntimeError(f"{program} exited with {result.exit_code}. {last_output}".strip())
        if result.truncated:
            raise RuntimeError(f"{program} printed more than the sandbox keeps. Raise the sandbox's max_output=.")
        return _turn_of(result.stdout.removesuffix("\n"), self.reply, conversation)


def _gateway_variables(conversation: Conversation) -> dict[str, str]:
    """Return what leads a command's model calls through the gateway under `--capture`, in place of the real keys."""
    scope = conversation._scope
    policy = scope.policy
    if policy is None or not policy.captures or policy.model_env is None:
        return {}
    if not conversation.sandbox._reaches_loopback:
        policy.warn(
            "A command's model calls are not captured, and --offline does not stop them, since its sandbox cannot "
            "reach this machine's loopback. sandboxes.local() and bubblewrap(network=True) can."
        )
        return {}
    return policy.model_env(scope)


# Picking the Turn out of an answer


def _checked_reply(reply: Reply) -> Reply:
    if reply is None or callable(reply) or (isinstance(reply, str) and reply):
        return reply
    raise UsageError(f'reply must be a path such as "choices.0.text", or a function, not {reprlib.repr(reply)}.')


def _turn_of(answer: Any, reply: Reply, conversation: Conversation) -> Turn:
    """Return the Turn that `reply` picks from an answer, which is text or parsed JSON."""
    if callable(reply):
        picked = reply(answer)
    elif reply is None:
        picked = answer
    else:
        if isinstance(answer, str):
            answer = _parse_json(answer)
        picked = _follow_path(reply, answer)

    if isinstance(picked, Turn):
        turn = picked
    elif isinstance(picked, str):
        turn = Turn(picked, data=None if isinstance(answer, str) else answer)
    else:
        raise UsageError(
            f"The agent's reply is {_excerpt(repr(picked))}, which is not text. Say where the text is, with "
            'reply="a.path" or a function that gives text or a Turn.'
        )
    if turn.usage is None:
        turn.usage = _usage_in(answer)
    turn.usage = _with_price(turn.usage, conversation._scope)
    return turn


def _usage_in(answer: Any) -> dict[str, Any]:
    """Return the model and the tokens of an answer in OpenAI's format.

    For any other the result is empty: the agent may have spent money out of our sight, so its cost is unknown.
    """
    tokens = tokens_of(answer)
    if tokens.input is None or not isinstance(answer.get("model"), str):
        return {}
    return {"model": answer["model"], "input_tokens": tokens.input, "output_tokens": tokens.output}


def _with_price(usage: dict[str, Any], scope: Scope) -> dict[str, Any]:
    """Add the cost to a usage that has a model and tokens, as `llm` would price a model of that name."""
    model = usage.get("model")
    if usage.get("cost_usd") is not None or not isinstance(model, str):
        return usage
    tokens = Tokens(input=as_count(usage.get("input_tokens")), output=as_count(usage.get("output_tokens")))
    provider, name = provider_of(model)
    prices = scope.policy.prices if scope.policy else {}
    cost = stated_or_user_cost(tokens, [model, f"{provider.name}/{name}", name], prices)
    if cost is None:
        scope.start_clock()
        import_untimed("genai_prices.data")
        cost = listed_cost(tokens, [name], provider.price_id)
    return usage if cost is None else usage | {"cost_usd": cost}


def _follow_path(path: str, value: Any) -> Any:
    """Return the part of parsed JSON that a path such as "choices.0.text" leads to."""
    for step in path.split("."):
        try:
            value = value[int(step)] if isinstance(value, list) else value[step]
        except (LookupError, TypeError, ValueError):
            hint = choices(step, value, "keys") if isinstance(value, dict) else f"It has {_excerpt(repr(value))}."
            raise UsageError(f"reply={path!r} does not fit the agent's answer, which has no {step!r}. {hint}") from None
    return value


def _parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        raise ValueError(f"The agent's answer is not JSON: {_excerpt(text)!r}") from None


def _excerpt(text: str, *, from_end: bool = False) -> str:
    """Return enough of an answer for an error message. It is masked first, since the cut might split a secret."""
    text = masked(text).strip()
    if len(text) <= _EXCERPT_LENGTH:
        return text
    return f"...{text[-_EXCERPT_LENGTH:]}" if from_end else f"{text[:_EXCERPT_LENGTH]}..."
