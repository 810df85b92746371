"""The text of a gate, such as `pass_rate[tier=critical]>=1` or `delta(recall)>=-0.02`, and how it is parsed."""

import operator
import re
from math import isfinite
from typing import NamedTuple

from evalstand.base.classes import quick_dataclass
from evalstand.base.errors import UsageError

# The figures that every Eval has, beside its scorers and metrics.
QUALITY_FIGURES = ("pass_rate", "mean_score")
ERROR_RATE = "error_rate"
EFFORT_FIGURES = ("cost_per_case", "latency_p50", "latency_p95", "latency_max")  # in dollars and in seconds
BUILT_IN_FIGURES = (*QUALITY_FIGURES, ERROR_RATE, *EFFORT_FIGURES)

_OPERATORS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_COMPARISON = re.compile(r"(?P<left>.*?)(?P<operator>>=|<=|>|<)(?P<limit>[^<>=]*)", re.DOTALL)
_FUNCTION = re.compile(r"(?P<function>delta|kappa)\s*\((?P<inner>.*)\)", re.DOTALL)
_SLICED = re.compile(r"(?P<figure>[^\[]*)\[(?P<key>[^=]*)==?(?P<value>.*)\]", re.DOTALL)
_TYPOGRAPHIC = str.maketrans({"≥": ">=", "≤": "<=", "−": "-"})
_EXAMPLES = "Write it like pass_rate>=0.9, pass_rate[tier=critical]>=1 or delta(recall)>=-0.02, in quotes for a shell."


class GateSlice(NamedTuple):
    """The cases whose metadata has a value under a key."""

    key: str
    value: str

    def __str__(self) -> str:
        return f"{self.key}={self.value}"


@quick_dataclass(frozen=True)
class Gate:
    """A limit on one figure of an Eval."""

    figure: str  # one of BUILT_IN_FIGURES, or the name of a scorer or a metric
    operator: str
    limit: float
    slice: GateSlice | None = None
    is_delta: bool = False  # the limit is on the change from the baseline
    is_kappa: bool = False  # it is on the scorer's agreement with people's labels

    @property
    def subject(self) -> str:
        """The text on the left of the operator."""
        sliced = f"{self.figure}[{self.slice}]" if self.slice else self.figure
        if self.is_kappa:
            return f"kappa({sliced})"
        return f"delta({sliced})" if self.is_delta else sliced

    @property
    def is_upper_limit(self) -> bool:
        return self.operator.startswith("<")

    def holds_for(self, value: float) -> bool:
        return bool(_OPERATORS[self.operator](value, self.limit))

    def __str__(self) -> str:
        return f"{self.subject}{self.operator}{self.limit:.15g}"


def parse_gate(text: str) -> Gate:
    """Read a gate, or raise UsageError. Whether its figure and its slice exist is known only with an Eval."""
    comparison = _COMPARISON.fullmatch(text.translate(_TYPOGRAPHIC))
    if comparison is None or comparison["left"].rstrip().endswith("="):
        raise UsageError(f"The gate {text!r} needs one of >=, <=, > and <, and then a number. {_EXAMPLES}")
    subject = comparison["left"].strip()
    call = _FUNCTION.fullmatch(subject)
    function = call["function"] if call else None
    figure = call["inner"].strip() if call else subject
    gate_slice = None
    if sliced := _SLICED.fullmatch(figure):
        figure, gate_slice = sliced["figure"], GateSlice(_unquoted(sliced["key"]), _unquoted(sliced["value"]))
    if not figure.strip() or re.search("[<>]", figure):
        raise UsageError(f"The gate {text!r} must hold one figure against one number. {_EXAMPLES}")
    if function == "kappa" and gate_slice:
        raise UsageError(f"In the gate {text!r}, kappa is of a scorer on its whole Eval. Leave out the slice.")
    gate = Gate(
        figure=_unquoted(figure),
        operator=comparison["operator"],
        limit=_limit(comparison["limit"], text),
        slice=gate_slice,
        is_delta=function == "delta",
        is_kappa=function == "kappa",
    )
    if gate.figure in (*QUALITY_FIGURES, ERROR_RATE) and not is_share_limit(gate):
        raise UsageError(f"In the gate {text!r}, {gate.figure} is a share from 0 to 1. Write 0.9, or 90%.")
    return gate


def is_share_limit(gate: Gate) -> bool:
    """Return whether a gate's limit makes sense for a figure that runs from 0 to 1."""
    return (-1 if gate.is_delta or gate.is_kappa else 0) <= gate.limit <= 1


def _limit(number: str, text: str) -> float:
    number = number.strip()
    try:
        limit = float(number.removesuffix("%"))
    except ValueError:
        limit = float("nan")
    if not isfinite(limit):
        raise UsageError(
            f"The gate {text!r} ends in {number!r}, which is not a number such as 0.9 or 90%. "
            "Give latency in seconds and cost in dollars, with no unit."
        )
    return round(limit / 100, 14) if number.endswith("%") else limit


def _unquoted(text: str) -> str:
    text = text.strip()
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text
