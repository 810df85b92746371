"""Why a call failed, and so what follows: try again, give up on this call, or stop the Run."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

_LONGEST_RETRY_AFTER_SECONDS = 300.0  # a provider that asks for a longer wait has no quota left for the day
_LONGEST_MESSAGE = 1000  # characters

# Providers share no status for these, so their codes and messages are searched, in lower case.
_SPENT_QUOTA = re.compile(
    r"insufficient[_ ](quota|credits|balance)|credit balance|billing_(hard_limit|not_active)|usage limits"
    r"|(key|budget) limit exceeded"
)
_WRONG_KEY = re.compile(r"api[_ ]key (not valid|expired)|invalid[_ ]api[_ ]key|api_key_invalid|valid api key")
_MODERATED = re.compile(r"moderation|flagged")

# The status that an error's type stands for, when it comes inside a stream or a reply that began with 200.
_STATUS_OF_TYPE = {
    "api_error": 500,
    "server_error": 500,
    "overloaded_error": 529,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
}


class LLMError(RuntimeError):
    """A model call failed, after whatever retries could help. `status_code` is the provider's, if it answered."""

    def __init__(self, message: str, status_code: int | None = None) -> None:
        super().__init__(message)
        self.status_code = status_code


class Fatal(LLMError):
    """No later call of this kind can succeed either, so the Run stops unless the task catches the error.

    The name of this class is recorded, as the start of an Attempt's error.
    """


@dataclass
class FailedTry(Exception):
    """One try of a request failed. Callers never see this: it leads to another try, or to an `LLMError`."""

    message: str
    status: int | None = None  # None when no answer came
    code: str = ""  # the provider's own name for the error
    retry_after: float | None = None  # the seconds that the provider asked us to wait
    never_connected: bool = False
    # What a stream had reported by the time that it failed. The provider may have gone on to use more.
    input_tokens: int | None = None
    output_tokens: int | None = None

    @property
    def may_be_billed(self) -> bool:
        """Whether the provider may have done the work: the request was sent, and no whole answer came."""
        return self.input_tokens is not None or (self.status is None and not self.never_connected)

    @property
    def is_throttling(self) -> bool:
        """Whether the provider wants fewer requests, so that other calls should wait too."""
        return self.status in (429, 529) or (self.status in (402, 503) and self.retry_after is not None)

    @property
    def is_transient(self) -> bool:
        """Whether another try may succeed."""
        if self.status is None or self.is_throttling:
            return True
        return self.status in (408, 409) or (self.status >= 500 and self.status != 501)

    @property
    def is_wrong_key(self) -> bool:
        return self.status == 401 or (self.status in (400, 403) and self._mentions(_WRONG_KEY))

    @property
    def is_spent_quota(self) -> bool:
        """Whether the money has run out. OpenRouter's 402 with a wait means only that too much is in flight."""
        if (self.retry_after or 0) > _LONGEST_RETRY_AFTER_SECONDS:
            return True
        if self.status == 402:
            return self.retry_after is None
        return self._mentions(_SPENT_QUOTA)

    @property
    def is_no_such_model(self) -> bool:
        """Whether the model is missing or forbidden. A 403 from moderation concerns only the one prompt."""
        return self.status == 404 or (self.status == 403 and not self._mentions(_MODERATED))

    def _mentions(self, words: re.Pattern[str]) -> bool:
        return bool(words.search(f"{self.code} {self.message}".lower()))

    def account_error(self, host: str, key_name: str, *, quotes: bool = True) -> Fatal | None:
        """Return the error that stops the Run if the key was refused or the quota is spent."""
        if self.is_wrong_key:
            return self.as_fatal(f"{host} refused the key", f"Check {key_name}", quotes=quotes)
        if self.is_spent_quota:
            remedy = "Once there is more, go on with --resume"
            return self.as_fatal(f"The quota at {host} is spent", remedy, quotes=quotes)
        return None

    def as_fatal(self, cause: str, remedy: str, *, quotes: bool = True) -> Fatal:
        """Return an error that stops the Run. With `quotes`, it holds the provider's own message."""
        said = f": {self.message.rstrip('.')}" if quotes else ""
        return Fatal(f"{cause} ({self.status}{said}). {remedy}.", self.status)

    def title(self, host: str) -> str:
        """Return a few words for the trace and the progress line, such as "429 from api.openai.com"."""
        if self.status is not None:
            return f"{self.status} from {host}"
        if self.never_connected:
            return f"no connection to {host}"
        return f"no whole reply from {host}"


def failure_from_exception(error: Exception) -> FailedTry | None:
    """Describe one of litellm's exceptions, or return None if it is not about the exchange with the provider.

    They are known by name, so that litellm is not imported here.
    """
    class_names = {base.__name__ for base in type(error).__mro__}
    if class_names & {"APIConnectionError", "TransportError"}:
        cause = error.__cause__ or error
        cause_name = type(cause).__name__
        message = f"{cause_name}: {cause}".removesuffix(": ")
        return FailedTry(message, never_connected=cause_name.startswith(("Connect", "Unsupported", "Proxy")))
    if "JSONDecodeError" in class_names:
        return FailedTry(f"it is not JSON ({error})")
    if "APIError" not in class_names:
        return None
    status = getattr(error, "status_code", 200)  # an error inside a stream has no status of its own
    headers = getattr(getattr(error, "response", None), "headers", {})
    return failure_from_reply(status, headers, getattr(error, "body", None) or str(error))


def failure_from_reply(status: int, headers: Mapping[str, str], body: Any) -> FailedTry:
    """Describe an HTTP error. `headers` must find a name in lower case, and `body` is JSON data or else text."""
    failure = failure_from_body(body, status)
    retry_after = _retry_after_seconds(headers)
    if retry_after is not None:
        failure.retry_after = retry_after
    return failure


def failure_from_body(body: Any, status: int) -> FailedTry:
    """Describe the error in a reply's body. Some gateways answer 200, and put the real status inside."""
    if isinstance(body, list) and body:
        body = body[0]
    if isinstance(body, dict):
        body = body.get("error") or body
    details = body if isinstance(body, dict) else {}
    code = details.get("code") or details.get("type") or ""
    if status == 200:
        is_error_status = isinstance(code, int) and 400 <= code < 600
        status = int(code) if is_error_status else _STATUS_OF_TYPE.get(str(code), status)
    message = str(details.get("message") or body).strip()
    return FailedTry(message[:_LONGEST_MESSAGE], status=status, code=str(code), retry_after=_retry_delay(details))


def _retry_delay(error: dict[str, Any]) -> float | None:
    """Return the wait that Gemini asks for in the body of an error, such as `"retryDelay": "34s"`."""
    with suppress(ValueError, TypeError, AttributeError):
        for detail in error.get("details") or ():
            if "retryDelay" in detail:
                return max(0.0, float(detail["retryDelay"].removesuffix("s")))
    return None


def _retry_after_seconds(headers: Any) -> float | None:
    """Return the wait that a reply's headers ask for, whether in milliseconds, in seconds or as a date."""
    from email.utils import parsedate_to_datetime  # slow to import, and needed only after an error

    with suppress(ValueError, TypeError):
        return max(0.0, float(headers.get("retry-after-ms")) * 0.001)
    with suppress(ValueError, TypeError):
        return max(0.0, float(headers.get("retry-after")))
    with suppress(ValueError, TypeError):
        retry_at: float = parsedate_to_datetime(headers.get("retry-after")).timestamp()
        return max(0.0, retry_at - time.time())
    return None
