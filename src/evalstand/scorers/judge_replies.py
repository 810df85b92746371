"""Read from a judge's reply which label it chose, and why.

The judge is asked to end with `Verdict: LABEL`, but models also answer in JSON, with a bare label, or with the label
first. A label that is only mentioned is not a verdict, and a reply that could mean two labels has none.
"""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

from evalstand.base.reasoning import split_reply

# What a judge may call its verdict, in JSON or before a colon.
_VERDICT_WORDS = ("verdict", "label", "answer", "grade", "choice")
# Markdown, quotes and punctuation around a label.
_DECORATION = " \t*_`'\"“”‘’()[]<>#.!"

_ANNOUNCEMENT = rf"""(?ix)
    \b (?: {"|".join(_VERDICT_WORDS)} )
    [\s*_]{{0,4}}    # the end of any emphasis: **Verdict**:
    [:=：]
"""
# The words before a line's first punctuation mark, as in `Good, since ...` and `**B** - it says more`.
_OPENING_WORDS = r"""(?x)
    [*(\s]{0,4}
    (?P<words> [^\n,.:;)*–—]{1,80}? )
    [*]{0,2} \s?
    (?: [,.:;)–—] | -[ ] )
"""


class JudgeDecision(NamedTuple):
    """What a judge's reply comes to."""

    label: str | None
    """Spelled as in the judge's choices, or None unless the reply chooses exactly one."""
    reasoning: str


def read_decision(reply: str, labels: Sequence[str]) -> JudgeDecision:
    """Return the one label that the judge chose, if any, and the reasoning that it gave.

    A block such as `<think>` is never searched for the label. It serves as the reasoning when the reply gives no other.
    """
    thinking, answer = split_reply(reply)
    answer = answer.strip()
    # A line of nothing but decoration is dropped, unless it is a label, as `!` may be.
    lines = [line for line in answer.splitlines() if line.strip(_DECORATION) or line.strip() in labels]
    if not lines:
        return JudgeDecision(label=None, reasoning=thinking)

    from_json = _decision_in_json(answer, labels)
    if from_json is not None:
        return from_json

    verdicts = _verdicts_by_line(lines, labels)
    if not verdicts:
        return JudgeDecision(label=_label_that_opens(lines[0], answer, labels), reasoning=answer)

    chosen = set(verdicts.values())
    # A verdict that is only in the middle may be quoted from the text under judgment.
    opens_or_closes = 0 in verdicts or len(lines) - 1 in verdicts
    if len(chosen) > 1 or not opens_or_closes:
        return JudgeDecision(label=None, reasoning=answer)
    reasons = [line for index, line in enumerate(lines) if index not in verdicts or not _is_only_verdict(line)]
    return JudgeDecision(label=chosen.pop(), reasoning="\n".join(reasons) or thinking)


def _decision_in_json(answer: str, labels: Sequence[str]) -> JudgeDecision | None:
    """Read a reply that is a JSON object, bare or fenced. Return None for any other."""
    try:
        data = json.loads(answer.removeprefix("```json").strip("`"))
        if not isinstance(data, dict):
            return None
        named = {_as_label(str(value), labels) for key, value in data.items() if key.lower() in _VERDICT_WORDS}
        reasoning = str(data.get("reasoning") or data.get("reason") or "")
    except (ValueError, RecursionError):
        return None
    return JudgeDecision(label=named.pop() if len(named) == 1 else None, reasoning=reasoning)


def _verdicts_by_line(lines: list[str], labels: Sequence[str]) -> dict[int, str]:
    """Return the label of each line that announces one, by the line's index. On the last line a bare label counts."""
    verdicts = {}
    for index, line in enumerate(lines):
        if announced := _announced_label(line, labels):
            verdicts[index] = announced
    if bare := _as_label(lines[-1], labels):
        verdicts[len(lines) - 1] = bare
    return verdicts


def _announced_label(line: str, labels: Sequence[str]) -> str | None:
    """Read `Verdict: B` or `Verdict: B (it says more)`, at the line's start or after a finished sentence."""
    announcements = [match for match in re.finditer(_ANNOUNCEMENT, line) if _sentence_starts(line, match.start())]
    if not announcements:
        return None
    rest = line[announcements[-1].end() :]
    if label := _as_label(rest, labels):
        return label
    # An opening bracket ends the label, as a comma does.
    label = _label_before_punctuation(rest.replace(" (", ", (", 1), labels)
    if label is None or _mentions_another(rest, label, labels):
        return None
    return label


def _sentence_starts(line: str, position: int) -> bool:
    """Tell whether a sentence starts at this position, leaving aside Markdown and the word "final" before it."""
    markdown = " *_#`-"
    before = line[max(0, position - 40) : position].lower()
    before = before.rstrip(markdown).removesuffix("final").rstrip(markdown)
    return not before or before.endswith((".", "!", "?"))


def _is_only_verdict(line: str) -> bool:
    """Tell whether a line with a verdict is too short to hold a reason too, as `Final verdict: B` is."""
    return len(line.split()) <= 3


def _label_that_opens(first_line: str, answer: str, labels: Sequence[str]) -> str | None:
    """Read a reply that starts with its label, as in `Good. It cites the source`, and names no other."""
    label = _as_label(first_line, labels) or _label_before_punctuation(first_line, labels)
    if label is None:
        return None
    is_list_number = label.isdigit() and first_line.strip(_DECORATION) != label  # `1. The output ...`
    if is_list_number or _mentions_another(answer, label, labels):
        return None
    return label


def _label_before_punctuation(text: str, labels: Sequence[str]) -> str | None:
    """Return the label that is all of the text up to its first punctuation mark. The 4 of `4.5` is not one."""
    opening = re.match(_OPENING_WORDS, text)
    if opening is None:
        return None
    next_character = text[opening.end() : opening.end() + 1]
    return None if next_character.isdigit() else _as_label(opening["words"], labels)


def _as_label(text: str, labels: Sequence[str]) -> str | None:
    """Return the label that the whole text is, in any case: as it stands, or else without its decoration."""
    for spelling in (text.strip(), text.strip(_DECORATION)):
        for label in labels:
            if label.casefold() == spelling.casefold():
                return label
    return None


def _mentions_another(text: str, chosen: str, labels: Sequence[str]) -> bool:
    """Tell whether any label but the chosen one is in the text as a whole word."""
    for label in labels:
        # A label of one letter must match in case, since the article "a" is not the label A.
        flags = re.IGNORECASE if len(label) > 1 else re.NOFLAG
        if label != chosen and re.search(rf"(?<!\w){re.escape(label)}(?!\w)", text, flags):
            return True
    return False
