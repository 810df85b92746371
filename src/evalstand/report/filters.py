"""The filter language, as in `tier:critical recall<0.5 "a phrase"`. docs/report.md describes it for users.

static/filter.js is the same language for the browser, and tests/browser/test_filters.py holds the two to the same
answers.
"""

import operator
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from evalstand.base.errors import UsageError, choices
from evalstand.report import formatting as fmt
from evalstand.report.cases import TEXT_FIELDS, column_text, text_of
from evalstand.report.details import verdict_of
from evalstand.results.attempts import errors_of, reason_of, reasons_of
from evalstand.results.documents import AttemptResult, LabelData, SlotResult, attempt_in
from evalstand.results.json_data import slice_values
from evalstand.results.labels import tags_of, whole_label

FieldValue: TypeAlias = str | float
CaseFields: TypeAlias = dict[str, Sequence[FieldValue]]  # a field may have several values, or none

_TEXTS = (*TEXT_FIELDS, "error", "reason")  # in these `:` looks for a part, and in any other field for the whole
_SEARCHED = ("case", *TEXT_FIELDS, "error")  # by a term with no field, beside the Eval's own columns
_OWN_FIELDS = (*_TEXTS, "case", "eval", "status", "score", "latency", "cost", "tokens", "cause", "label", "tag")
_PREFIXES = ("", "score.", "column.", "metadata.")  # a name means the first of these that a case has
_ORDERS: dict[str, Callable[[float, float], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_UNITS = {"": 1, "ms": 1, "s": 1000}
_AS_TEXT = "To look for that text, put it in quotes."

_QUOTED = r""""(?:[^"\\]|\\[\s\S])*"?|“[^”]*”?|'[^']*'(?!\S)"""  # one that is not closed reaches to the end
_NAME = r"[A-Za-z_\u00c0-\u1fff\u3040-\ud7ff][-A-Za-z0-9_.@\u00c0-\u1fff\u3040-\ud7ff]*"
_TERM = re.compile(rf"(-(?![-0-9.\s]|$))?(?:({_QUOTED}|{_NAME})(:(?!//)|\s*(?:[<>!=]=|[<>=]))\s*)?({_QUOTED}|\S+)")
_NUMBER = re.compile(r"\$?([-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?)(%|ms|s|)")


# What a case is filtered by


def fields_of(slot: SlotResult) -> CaseFields:
    """Return all the fields of a slot. static/shards.js puts the same together from a row and its `stored_fields`."""
    fields: CaseFields = {"eval": [fmt.visible(slot["eval"])], "status": [slot["status"]]}
    fields["case"] = [fmt.visible(slot["case_id"] or "(unknown)")]
    result = attempt_in(slot)
    if result is None:
        return fields
    fields |= stored_fields(result)
    fields |= {name: [fmt.visible(text_of(result, name))] for name in TEXT_FIELDS}
    fields |= {f"column.{title}": [column_text(cell)] for title, cell in result["columns"].items()}
    numbers = {"score": result["mean_score"], "latency": result["uncached_latency_ms"], "cost": result["cost_usd"]}
    fields |= {name: [number] for name, number in numbers.items() if number is not None}
    return fields | label_fields(result.get("labels", []))


def label_fields(labels: list[LabelData]) -> CaseFields:
    fields: CaseFields = {}
    if label := whole_label(labels):
        fields["label"] = [label]
    if tags := tags_of(labels):
        fields["tag"] = tags
    return fields


def stored_fields(result: AttemptResult) -> CaseFields:
    """Return the fields that a row of a case table does not have. A scorer has both its verdict and its value."""
    fields: CaseFields = {}
    reasons = []
    for score in result["scores"]:
        value, verdict = score["value"], verdict_of(score)
        fields[f"score.{score['scorer_name']}"] = [verdict] if value is None else [verdict, value]
        if reason := score["error"] or reason_of(score):
            reasons.append(fmt.visible(reason))
    for key, given in result["metadata"].items():
        fields[f"metadata.{key}"] = sorted(map(fmt.visible, slice_values(given)))
    if reasons:
        fields["reason"] = reasons
    if result["error"] is not None:
        fields["error"] = [fmt.visible(result["error"])]
    if causes := errors_of(result) + reasons_of(result):
        fields["cause"] = [cause.key for cause in causes]
    if result["input_tokens"] is not None or result["output_tokens"] is not None:
        fields["tokens"] = [(result["input_tokens"] or 0) + (result["output_tokens"] or 0)]
    return fields


# Reading a filter


def _number_in(value: FieldValue) -> float | None:
    if not isinstance(value, str):
        return value
    found = _NUMBER.fullmatch(value.strip().lower())
    if found is None:
        return None
    return float(found[1]) / 100 if found[2] == "%" else float(found[1]) * _UNITS[found[2]]


def _on_one_line(text: str) -> str:
    """Return a text with single spaces, and none inside brackets, so that JSON is the same however it is laid out."""
    return re.sub(r"(?<=[\[{]) | (?=[\]}])", "", " ".join(text.split()))


def _unquoted(text: str) -> str:
    if text[0] == '"':
        return re.sub(r'\\(["\\])|"', lambda found: found[1] or "", text)
    if text[0] == "“":
        return text[1:].removesuffix("”")
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] == "'" else text


def _values_of(fields: Mapping[str, Sequence[FieldValue]], name: str) -> Sequence[FieldValue] | None:
    """Return the values of the field that a name means, in whichever case it is typed. None is no such field."""
    prefixes = ("",) if name in _OWN_FIELDS and name not in ("label", "tag") else _PREFIXES
    for prefix in prefixes:
        if prefix + name in fields:
            return fields[prefix + name]
    lowered = {key.lower(): values for key, values in fields.items()}
    return next((lowered[key] for prefix in prefixes if (key := prefix + name.lower()) in lowered), None)


@dataclass(frozen=True)
class _Term:
    """One condition. With no field, it looks for its value in the case's texts."""

    field: str
    sign: str
    value: str
    number: float | None  # that the value stands for
    is_negated: bool
    is_any: bool  # the value is a bare `*`

    def holds(self, fields: CaseFields) -> bool:
        if self.field:
            values = _values_of(fields, self.field) or ()
        else:
            names = (name for name in fields if name in _SEARCHED or name.startswith("column."))
            values = [value for name in names for value in fields[name]]
        return any(map(self._fits, values)) != self.is_negated

    def _fits(self, value: FieldValue) -> bool:
        if self.is_any:
            return value != ""
        if self.sign in _ORDERS:
            number = _number_in(value)
            return number is not None and self.number is not None and _ORDERS[self.sign](number, self.number)
        if not isinstance(value, str):
            return value == self.number
        if self.sign == "=":
            return _on_one_line(value) == self.value
        if not self.field or self.field.lower() in _TEXTS:
            forms = (value, fmt.unescaped(value)) if "\\" in value else (value,)
            return any(self.value in (_on_one_line(form) if " " in self.value else form).lower() for form in forms)
        return _on_one_line(value).lower() == self.value or (
            self.number is not None and _number_in(value) == self.number
        )


def _term_of(found: re.Match[str]) -> _Term:
    minus, name, sign, typed = found.groups(default="")
    sign, value = sign.strip(), _on_one_line(_unquoted(typed))
    if sign in _ORDERS and _number_in(value) is None:
        raise UsageError(f"{found[0]} needs a number after {sign}, such as 0.5. {_AS_TEXT}")
    is_exact = sign in ("=", "==", "!=")
    return _Term(
        field=name and _unquoted(name),
        sign="=" if is_exact else sign,
        value=value if is_exact else value.lower(),
        number=_number_in(value),
        is_negated=bool(minus) != (sign == "!="),
        is_any=sign == ":" and typed == "*",
    )


class CaseFilter:
    """A filter as someone typed it. Making one raises UsageError if it cannot be read."""

    def __init__(self, text: str) -> None:
        self._clauses: list[list[_Term]] = []  # all of which must hold, each by any of its terms
        is_alternative = False
        for found in _TERM.finditer(text):
            word = found[0].upper() if self._clauses and self._clauses[-1][-1].field else found[0]
            if self._clauses and word in ("AND", "OR"):
                is_alternative = word == "OR"
            elif is_alternative:
                self._clauses[-1].append(_term_of(found))
                is_alternative = False
            else:
                self._clauses.append([_term_of(found)])

    def __bool__(self) -> bool:
        return bool(self._clauses)

    def keeps(self, slot: SlotResult) -> bool:
        if not self._clauses:
            return True
        fields = fields_of(slot)
        return all(any(term.holds(fields) for term in clause) for clause in self._clauses)

    def sought(self) -> list[str]:
        """Return the texts to highlight."""
        terms = (term for clause in self._clauses for term in clause if term.value and not term.is_negated)
        return [term.value for term in terms if not term.field or (term.sign == ":" and term.field in _TEXTS)]

    def require_fields(self, slots: Iterable[SlotResult]) -> None:
        """Raise UsageError if it names a field that none of some slots has. They are read until each is found."""
        unseen = [term.field for clause in self._clauses for term in clause if term.field]
        unseen = [name for name in unseen if name.lower() not in _OWN_FIELDS]
        known: dict[str, None] = {}
        for slot in slots if unseen else ():
            fields = fields_of(slot)
            unseen = [name for name in unseen if _values_of(fields, name) is None]
            if not unseen:
                return
            known |= dict.fromkeys(name.partition(".")[2] for name in fields if "." in name)
        if unseen:
            hint = choices(unseen[0], [*known, *_OWN_FIELDS], "fields")
            raise UsageError(f"No case has the field {unseen[0]!r}. {hint} {_AS_TEXT}")


# Writing one


def _quoted(text: str) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"'


def term(field: str, sign: str, value: str) -> str:
    """Write a term, with quotes where they are needed."""
    value = _on_one_line(fmt.visible(value))
    name = field if re.fullmatch(_NAME, field) else _quoted(field)
    return name + sign + (value if re.fullmatch(r"[\w.-]+", value) else _quoted(value))


def field_name(prefix: str, name: str, taken: Iterable[str] = ()) -> str:
    """Return how to name a scorer or a metadata key: with its prefix only if the name alone means something else."""
    return prefix + name if name.lower() in _OWN_FIELDS or name in taken else name
