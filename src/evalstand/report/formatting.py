"""Format figures and users' values as text.

Every view calls these functions, so a number reads the same in the terminal, the browser and CI. An unknown value
is shown as `-`, never as 0.
"""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from inspect import cleandoc
from typing import TYPE_CHECKING, Any

from evalstand.results.json_data import value_text as value_text

if TYPE_CHECKING:
    from markdown_it.token import Token

    from evalstand.results.documents import StatusCounts

UNKNOWN = "-"

_MARKDOWN_SIGN = re.compile(r"[][*_`#<>&~\\]|^(?:[-+=]|\d+[.)] )", re.MULTILINE)
_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/nrt])+')
# Control codes, marks that reverse the direction of text, and halves of surrogate pairs.
_HIDDEN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_ASCII_HIDDEN = bytes([*range(9), *range(11, 32), 127])


# Figures


def percent(rate: float | None) -> str:
    """Format a rate. Only all and none read as 100% and 0%, so that rounding cannot hide a case."""
    if rate is None:
        return UNKNOWN
    return f"{rate:.1%}" if rate in (0, 1) else f"{min(max(rate, 0.001), 0.999):.1%}"


def score(value: float | None) -> str:
    """Format a score to three places. Only exactly 0 and 1 read as 0.000 and 1.000."""
    if value is None:
        return UNKNOWN
    return f"{value:.3f}" if value in (0, 1) else f"{min(max(value, 0.001), 0.999):.3f}"


def number(value: float | None, *, signed: bool = False) -> str:
    """Format a number that has no unit: whole from 1,000, and otherwise to four significant digits."""
    if value is None:
        return UNKNOWN
    sign = "+" if signed else ""
    return f"{value:{sign}z,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:{sign}z.4g}"


def beside(value: float, limit: float) -> str:
    """Format a figure with enough digits to show which side of a limit it is on, and that it is not 0."""
    for digits in range(3, 13):
        text = f"{value:.{digits}f}"
        shown = float(text)
        if (shown > limit, shown < limit, shown == 0) == (value > limit, value < limit, value == 0):
            return text
    return repr(value)


def cost(usd: float | None, unpriced: int = 0) -> str:
    """Format dollars, with the number of model calls whose price the amount lacks."""
    if usd is None:
        return UNKNOWN
    if usd >= 100:
        text = f"${usd:,.2f}"
    elif usd >= 0.001 or usd == 0:
        text = f"${usd:,.4f}"
    elif 0 < usd < 1e-6:
        text = "<$0.000001"
    else:
        text = f"${usd:,.6f}"
    return f"{text} (+{unpriced:,} unpriced)" if unpriced else text


def duration(milliseconds: float | None) -> str:
    """Format a duration in the unit that suits its size. Each limit is where the smaller unit would round up."""
    if milliseconds is None:
        return UNKNOWN
    if milliseconds < 999.5:
        return "<1 ms" if milliseconds < 1 else f"{milliseconds:.0f} ms"
    if milliseconds < 59_950:
        return f"{milliseconds / 1000:.1f} s"
    minutes, seconds = divmod(round(milliseconds / 1000), 60)
    return f"{minutes} min {seconds} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def axis_duration(milliseconds: float) -> str:
    """Format a round duration for an axis or for the edge of a histogram's bar."""
    if not milliseconds:
        return "0"
    return f"{milliseconds:g} ms" if 0 < milliseconds < 1000 else f"{milliseconds / 1000:,g} s"


# The units that a Chart or a Calculation may name.
UNITS: dict[str, Callable[[float | None], str]] = {
    "number": number,
    "percent": percent,
    "score": score,
    "cost": cost,
    "duration": duration,
}


def in_unit(value: float | None, unit: str) -> str:
    return UNITS[unit](value)


def interval(bounds: Sequence[float] | None, unit: str) -> str:
    """Format an interval as `low–high`, or return "" if there is none."""
    return "–".join(in_unit(bound, unit) for bound in bounds or ())


def difference(delta: float | None, *, is_rate: bool, signed: bool = True) -> str:
    """Format a difference, with a plus sign if `signed`. That of two rates is in percentage points."""
    if delta is None:
        return UNKNOWN
    sign = "+" if signed else ""
    return f"{delta * 100:{sign}z.1f}" if is_rate else f"{delta:{sign}z.3f}"


def difference_interval(bounds: Sequence[float] | None, *, is_rate: bool) -> str:
    return " to ".join(difference(bound, is_rate=is_rate) for bound in bounds or ())


def p_value(p: float | None) -> str:
    if p is None:
        return UNKNOWN
    return "p < 0.001" if p < 0.001 else f"p = {p:.3g}"


def significance(p: float | None) -> str:
    """Give the p of a paired test that has shared cases. It lacks one only if a side was stopped by a decision."""
    return "sequential test, stopped early" if p is None else p_value(p)


def tokens(input_tokens: float | None, output_tokens: float | None) -> str:
    """Format token counts as `12 in, 5 out`."""
    if input_tokens is None and output_tokens is None:
        return UNKNOWN
    sent = UNKNOWN if input_tokens is None else f"{input_tokens:,}"
    received = UNKNOWN if output_tokens is None else f"{output_tokens:,}"
    return f"{sent} in, {received} out"


# Phrases


def counts_text(counts: "StatusCounts | Mapping[str, int]") -> str:
    """List the statuses that occur, as in `38 pass, 2 not-recorded`."""
    return ", ".join(f"{count:,} {name.replace('_', '-')}" for name, count in counts.items() if count)


def crashed(count: int) -> str:
    """Say "3 crashed", or nothing if none did."""
    return f"{count:,} crashed" if count else ""


def measured(count: int, expected: int) -> str:
    """Say how many slots a figure rests on, or return "" if none is missing."""
    return "" if count >= expected else f"{count:,} of {expected:,} measured"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(names: Sequence[str], most: int) -> str:
    """List the first names, and count the rest."""
    listed = ", ".join(names[:most])
    return f"{listed} and {len(names) - most:,} more" if len(names) > most else listed


def joined(separator: str, *parts: str) -> str:
    """Join the parts that are not empty."""
    return separator.join(filter(None, parts))


def latency(milliseconds: float | None, is_reused: bool) -> str:
    """Format a latency, marked if it is the one that reused replies had when they were made."""
    return with_remarks(duration(milliseconds), "original" if is_reused else "")


def with_remarks(text: str, *remarks: str) -> str:
    """Add any remarks in brackets, as in `80.0% (62.7%–90.5%; 30 of 40 measured)`."""
    said = joined("; ", *remarks)
    return f"{text} ({said})" if said else text


# Names and times


def moment(iso: str) -> str:
    """Format a time in UTC, so that a report reads the same wherever it is built."""
    return f"{iso[:10]} {iso[11:16]} UTC"


def short_moment(iso: str) -> str:
    """Format a time in UTC without its year or its zone, as in `03-14 09:26`."""
    return f"{iso[5:10]} {iso[11:16]}"


def commit(sha: str | None, dirty: bool | None) -> str:
    return f"{sha[:7]}{' (dirty)' if dirty else ''}" if sha else UNKNOWN


def title(experiment: str, eval_name: str) -> str:
    """Name an Eval under an Experiment. One name is enough where the two are the same."""
    return eval_name if experiment == eval_name else f"{experiment} / {eval_name}"


def case_label(case_id: str | None, repeat_index: int, repeats: int) -> str:
    """Name a slot by its case's id, with `#1`, `#2` and so on if the case is repeated."""
    if case_id is None:
        return "(unknown)"
    return f"{case_id}#{repeat_index + 1}" if repeats > 1 else case_id


# Users' text and values


def gist(description: str | None) -> str:
    """Return the first paragraph or heading of some Markdown as plain text, on one line."""
    text = cleandoc(description or "")
    if not _MARKDOWN_SIGN.search(text):
        return " ".join(text.partition("\n\n")[0].split())
    from markdown_it import MarkdownIt

    tokens = MarkdownIt("js-default").parse(text)
    first = next((token for token in tokens if token.content), None)
    return " ".join(inline_text(first).split()) if first else ""


def inline_text(token: "Token") -> str:
    """Return what a reader sees of a parsed piece of Markdown."""
    if token.children:
        return "".join(map(inline_text, token.children))
    return " " if token.type.endswith("break") else token.content


def unescaped(text: str) -> str:
    """Put the characters that JSON's escapes stand for in their place, so that a text can be read and searched."""
    return _ESCAPES.sub(lambda found: json.loads(f'"{found[0]}"'), text) if "\\" in text else text


def quoted(value: Any) -> str:
    """Return JSON data as one line of JSON, in which text has quotes."""
    return json.dumps(value, ensure_ascii=False)


def visible(text: str) -> str:
    """Spell out control codes, so that no terminal or browser obeys them. Line breaks and tabs stay."""
    # Every text of every case comes through here and nearly all are clean. These tests are several times as fast as
    # the pattern.
    if text.isascii():
        if len(text.encode().translate(None, _ASCII_HIDDEN)) == len(text):
            return text
    elif text.isprintable():
        return text
    return _HIDDEN.sub(lambda found: found[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n"))


def shortened(text: str, most: int) -> str:
    """Cut a text after `most` characters, and say how many are left out."""
    return text if len(text) <= most else f"{text[:most]}… [{len(text) - most:,} more characters]"
