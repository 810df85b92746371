"""The expression of `-k`: substrings joined by `and`, `or` and `not`, with brackets. Case is ignored."""

import re
from collections.abc import Callable
from typing import NoReturn, TypeAlias

from evalstand.base.errors import UsageError

Matcher: TypeAlias = Callable[[str], bool]


def parse_keywords(expression: str) -> Matcher:
    tokens = re.findall(r'"[^"]*"|[()]|[^\s()]+', expression)[::-1]

    def fail(wanted: str) -> NoReturn:
        found = repr(tokens[-1]) if tokens else "the end"
        raise UsageError(
            f"-k {expression!r}: expected {wanted}, but found {found}. Write it like -k 'refund and not long', "
            "with double quotes around text that holds a space."
        )

    def take(token: str) -> bool:
        return bool(tokens and tokens[-1] == token and tokens.pop())

    def joined(word: str, part: Callable[[], Matcher], combine: Callable[..., bool]) -> Matcher:
        parts = [part()]
        while take(word):
            parts.append(part())
        return parts[0] if len(parts) == 1 else lambda text: combine(each(text) for each in parts)

    def either() -> Matcher:
        return joined("or", lambda: joined("and", term, all), any)

    def term() -> Matcher:
        if take("not"):
            negated = term()
            return lambda text: not negated(text)
        if take("("):
            inner = either()
            return inner if take(")") else fail("')'")
        if not tokens or tokens[-1] in ("and", "or", ")"):
            fail("some text")
        word = tokens.pop().strip('"').casefold()
        return lambda text: word in text

    matches = either()
    if tokens:
        fail("'and' or 'or'")
    return lambda text: matches(text.casefold())
