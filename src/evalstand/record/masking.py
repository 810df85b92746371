"""Hiding secrets: the values of environment variables that look like them, and keys that were given in code.

A secret is replaced by `[masked NAME]` wherever it stands as plain text, or as a URL, JSON or `repr` would escape it.
docs/record-format.md lists the rules for users.
"""

import json
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import fields
from urllib.parse import quote, quote_plus, unquote

from evalstand.models import Trace
from evalstand.record.schema import EvalHeader, Header, Seal

_SHORTEST_SECRET = 8  # masking "true" or "test" would damage outputs, and would protect nothing
_SECRET_NAME = re.compile(
    r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|_PWD|(^|_)(AUTH|PASS|PAT|DSN))S?\d*(_|$)"
)
# A name such as TOKEN_FILE is a setting about a secret, and does not hold one.
_SETTING_NAME = re.compile(r"_(FILE|PATH|DIR|URL|URI|ENDPOINT|SOCK|NAME|TYPE|MODE|METHOD|HEADER|TOKENS)$")
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s]+)@")
# The token must have more than letters in it, or "Basic arithmetic" would count.
_HEADER_TOKEN = re.compile(r"\b(?:Bearer|Basic)(?: |%20)(?=[a-zA-Z]*[\d_~+/=-])([\w.~+/=-]+)", re.ASCII)
# A name and its value as code or a settings file gives them: `api_key="..."`, `env["A_KEY"] = '...'`, `token: ...`.
_WRITTEN_VALUE = re.compile(
    r"""(?<![\w-])(?P<name>[\w-]{3,80})["'\]]{0,2} ?(?:: ?\w{1,20} )?[:=] ?"""
    r"""(?:["'](?P<quoted>[^"'\n]{8,4096})["']|(?P<bare>(?=[\w+/=-]*\d)[\w+/=-]{8,4096})$)""",
    re.MULTILINE,
)
_PROVIDER_KEY = re.compile(r"\b(?:sk-|gsk_|AIza|hf_|ghp_)(?=[a-zA-Z_-]*\d)[\w-]{20,}")

# Masking one of the format's own words, as SORT_KEY=started_at asks, would leave the Run unreadable.
_FORMAT_WORDS = " ".join(
    [
        *(each.name for record in (Header, EvalHeader, Seal, Trace) for each in fields(record)),
        "completed cancelled unmeasured reference accepted database variable provisional",
        "sources-000001.seg attachments-000001.seg overflow-000001.seg",
        "against_run attempts_saved baseline undecided",
        "cache_hits untraced_calls offline_requests cut_off_replies uncached_latency_ms uncached_unpriced_calls",
        "unanswered_calls evaluation_calls",
        "uncached_scorer_cost_usd uncached_evaluation_cost_usd uncached_evaluation_unpriced_calls is_measure",
        "evidence conversation tool_calls arguments commands exit_code timed_out truncated no_patch media_type",
    ]
)

_given_in_code: dict[str, str] = {}  # the name of each secret that `keep_secret` was given. It only ever grows


def keep_secret(name: str, secret: str | None) -> None:
    """Mask, from now on, a secret that may not be in the environment, such as a call's `api_key=`."""
    if isinstance(secret, str) and _can_be_masked(secret):
        _given_in_code.setdefault(secret, name)


class Masker:
    """Replaces secrets with their masks. Call `refresh` before each use, since a task may set a key at any time."""

    def __init__(self) -> None:
        # What the last refresh saw.
        self._environment: dict[object, object] | None = None
        self._given_count = 0
        self._masks: dict[str, str] = {}  # by each spelling of each secret
        self._encoded_spellings: list[bytes] = []
        self._secrets_by_mask: dict[str, str] = {}
        self.refresh()

    def refresh(self) -> None:
        """Learn any new secrets. One that has left the environment stays masked."""
        # Comparing the undecoded dict takes a microsecond; decoding os.environ for each Attempt takes fifty.
        environment = vars(os.environ).get("_data", os.environ)
        if environment == self._environment and len(_given_in_code) == self._given_count:
            return
        given = [(name, secret) for secret, name in _given_in_code.copy().items()]  # another thread may be adding one
        self._environment = dict(environment)
        self._given_count = len(given)
        secrets = [*given, *_secrets_in(os.environ)]
        found = {spelling: f"[masked {name}]" for name, secret in secrets for spelling in _spellings(secret)}
        # The longest come first, so that a secret which holds another is masked whole.
        self._masks = dict(sorted((found | self._masks).items(), key=lambda item: -len(item[0])))
        self._secrets_by_mask |= {f"[masked {name}]": secret for name, secret in reversed(secrets)}
        self._encoded_spellings = [_encoded(spelling) for spelling in self._masks]

    def finds_any(self, data: bytes) -> bool:
        """Return whether there is a secret in some bytes."""
        for spelling in self._encoded_spellings:  # noqa: SIM110 - a generator would double the cost of this hot check
            if spelling in data:
                return True
        return False

    def text(self, text: str) -> str:
        """Return text with its secrets masked."""
        for spelling, mask in self._masks.items():
            text = text.replace(spelling, mask)
        return text

    def restored(self, text: str) -> str:
        """Return masked text as it was, as far as this process knows the secrets."""
        for mask, secret in self._secrets_by_mask.items():
            text = text.replace(mask, secret)
        return text

    def bytes(self, data: bytes) -> bytes:
        """Return bytes with their secrets masked."""
        for spelling, mask in self._masks.items():
            data = data.replace(_encoded(spelling), _encoded(mask))
        return data


def mask_written_secrets(text: str) -> str:
    """Mask what looks like a secret that is written out in a source's text, and so may be in no variable."""

    def masked(found: re.Match[str]) -> str:
        name, written = found["name"].replace("-", "_"), found[0]
        for _, secret in _secrets_in({name: found["quoted"] or found["bare"]}):
            written = written if "[masked " in secret else written.replace(secret, f"[masked {name}]")
        return written

    return _PROVIDER_KEY.sub("[masked key]", _WRITTEN_VALUE.sub(masked, text))


def _secrets_in(environment: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Yield each secret in the environment, after the name of the variable that holds it."""
    for name, value in environment.items():
        passwords = _URL_PASSWORD.findall(value)
        found = [*passwords, *map(unquote, passwords), *_HEADER_TOKEN.findall(value)]
        if _SECRET_NAME.search(name.upper()) and not _SETTING_NAME.search(name.upper()):
            found += [value.strip(), value.strip().removeprefix("Bearer ")]
            if "{" not in value:  # it may be a list of keys, and is not a JSON document
                found += [part.strip() for part in value.split(",")]
        yield from ((name, secret) for secret in found if _can_be_masked(secret))


def _can_be_masked(secret: str) -> bool:
    return len(secret) >= _SHORTEST_SECRET and secret not in _FORMAT_WORDS


def _spellings(secret: str) -> set[str]:
    """Return a secret as it would stand in plain text, a URL, JSON and a repr."""
    raw = _encoded(secret)
    in_urls = (quote(raw), quote(raw, safe=""), quote_plus(raw))
    within_quotes = (json.dumps(secret)[1:-1], repr(secret)[1:-1], repr(raw)[2:-1])
    return {secret, *in_urls, *within_quotes}


def _encoded(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")
