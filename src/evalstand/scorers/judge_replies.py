"""Reading a judge's label from its reply. A label that is only mentioned is not a verdict."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress

_KEYS = ("verdict", "label", "answer", "grade", "choice")
_ANNOUNCED = re.compile(rf"\b(?:{'|'.join(_KEYS)})[\s*_]{{0,4}}[:=：]", re.IGNORECASE)
_DRESSING = " \t*_`'\"“”‘’()[]<>#.!"
_LEADING = re.compile(r"[*(\s]{0,4}([^\n,.:;)*–—]{1,80}?)[*]{0,2}\s?(?:[,.:;)–—]|- )")


def read_label(reply: str, labels: Sequence[str]) -> tuple[str | None, str]:
    """The one label that the judge chose, or None, and the reasoning that it gave."""
    thought, _, said = reply.rpartition("</think>")
    thought, said = thought.replace("<think>", "").strip(), said.strip()
    lines = [line for line in said.splitlines() if line.strip(_DRESSING) or line.strip() in labels]
    if not lines or "<think>" in said:
        return None, thought
    if (found := _from_json(said, labels)) is not None:
        return found
    announced = {at: named for at, line in enumerate(lines) if (named := _announced(line, labels))}
    last = len(lines) - 1
    if bare := _label(lines[last], labels):
        announced[last] = bare
    elif not announced and (leading := _label(lines[0], labels) or _leading(lines[0], labels)):
        is_list_item = leading.isdigit() and lines[0].strip(_DRESSING) != leading
        is_alone = not is_list_item and not any(_mentions(said, other) for other in labels if other != leading)
        return leading if is_alone else None, said
    # A verdict in the middle may be quoted from the text under judgment.
    if len(set(announced.values())) != 1 or not announced.keys() & {0, last}:
        return None, said
    kept = [line for at, line in enumerate(lines) if at not in announced or not _is_only_verdict(line)]
    return next(iter(announced.values())), "\n".join(kept) or thought


def _label(text: str, labels: Sequence[str]) -> str | None:
    for wanted in (text.strip(), text.strip(_DRESSING)):
        if matches := [label for label in labels if label.casefold() == wanted.casefold()]:
            return matches[0]
    return None


def _announced(line: str, labels: Sequence[str]) -> str | None:
    """`Verdict: B` or `Verdict: B (it says more)`, at the line's start or after a finished sentence."""
    found = [each for each in _ANNOUNCED.finditer(line) if _opens_sentence(line[: each.start()])]
    if not found:
        return None
    rest = line[found[-1].end() :]
    if label := _label(rest, labels):
        return label
    label = _leading(rest.replace(" (", ", (", 1), labels)
    return label if label and not any(_mentions(rest, other) for other in labels if other != label) else None


def _opens_sentence(before: str) -> bool:
    before = before[-40:].rstrip(" *_#`-").lower().removesuffix("final").rstrip(" *_#`-")
    return not before or before.endswith((".", "!", "?"))


def _is_only_verdict(line: str) -> bool:
    return len(line.split()) <= 3


def _leading(line: str, labels: Sequence[str]) -> str | None:
    found = _LEADING.match(line)
    return _label(found[1], labels) if found and not line[found.end() : found.end() + 1].isdigit() else None


def _mentions(text: str, label: str) -> bool:
    """The article "a" is not the label A."""
    return bool(re.search(rf"(?<!\w){re.escape(label)}(?!\w)", text, re.IGNORECASE if len(label) > 1 else 0))


def _from_json(said: str, labels: Sequence[str]) -> tuple[str | None, str] | None:
    with suppress(ValueError, RecursionError):
        data = json.loads(said.removeprefix("```json").strip("`"))
        if isinstance(data, dict):
            named = {_label(str(value), labels) for key, value in data.items() if key.lower() in _KEYS}
            return named.pop() if len(named) == 1 else None, str(data.get("reasoning") or data.get("reason") or "")
    return None
