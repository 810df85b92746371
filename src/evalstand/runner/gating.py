"""The runner's part in gates: refuse a mistyped one before any work is paid for, and record which cases a slice has.

A case that never runs has no metadata in the Record, so only the runner knows which slices miss it.
"""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple

from evalstand.authoring.declarations import Eval
from evalstand.authoring.scoring import is_built_in
from evalstand.base.errors import UsageError, choices
from evalstand.base.gate_syntax import BUILT_IN_FIGURES, GateSlice, parse_gate
from evalstand.base.options import Thresholds
from evalstand.models import Case
from evalstand.record.values import Packer, unpack
from evalstand.results.json_data import slice_text, slice_values

_PLAIN = (str, int, bool, type(None))
_packer = cache(Packer)


class GatedEval(NamedTuple):
    """An Eval of a Batch, with all its cases and all that limits it."""

    declared: Eval
    cases: Sequence[Case]
    threshold: Thresholds | None
    gates: Sequence[str]


def require_known_names(evals: Sequence[GatedEval]) -> None:
    """Refuse a gate or a threshold on a figure that no Eval has, where the names are known this early."""
    scorers = [scorer for each in evals for scorer in each.declared.scorers]
    if any(each.declared.task_takes_ctx for each in evals) or not all(is_built_in(each.function) for each in scorers):
        return  # a check or a user's scorer names its own Score, when it runs
    known = sorted(
        {scorer.name for scorer in scorers} | {name for each in evals for name in _other_figures(each.declared)}
    )

    def is_known(name: str) -> bool:
        return name.partition("#")[0] in known  # `exact#2` is the second scorer named `exact`

    for each in evals:
        for name in each.threshold or ():
            if name and not is_known(name):  # the empty name is the mean score
                raise UsageError(
                    f"A threshold names {name!r}, but no scorer or metric does. {choices(name, known, 'names')}"
                )
        for gate in map(parse_gate, each.gates):
            if gate.figure not in BUILT_IN_FIGURES and not is_known(gate.figure):
                hint = choices(gate.figure, [*known, *BUILT_IN_FIGURES], "names")
                raise UsageError(f"The gate {gate} names {gate.figure!r}, but no figure, scorer or metric does. {hint}")


def _other_figures(declared: Eval) -> list[str]:
    return [*declared.metrics, *declared.own_metrics, *declared.measures]


def require_known_slices(evals: Sequence[GatedEval]) -> None:
    """Refuse a gate on a slice that no declared case has. One that is declared on an Eval must fit that Eval."""
    for each in evals:
        for text in each.gates:
            wanted = parse_gate(text).slice
            sharing = [each] if text in each.declared.gates else [other for other in evals if text in other.gates]
            if wanted and not any(wanted.value in _values(case, wanted.key) for of in sharing for case in of.cases):
                cases = [case for of in sharing for case in of.cases]
                raise UsageError(f"The gate {text} is on a slice that no case has. {_slice_hint(wanted, cases)}")


def _slice_hint(wanted: GateSlice, cases: Sequence[Case]) -> str:
    keys = sorted({slice_text(key) for case in cases for key in case.metadata})
    if wanted.key not in keys:
        return choices(wanted.key, keys, "metadata keys") if keys else "The cases have no metadata."
    values = sorted({value for case in cases for value in _values(case, wanted.key)})
    return choices(wanted.value, values, f"values of {wanted.key}")


def slice_members(gates: Iterable[str], cases: Sequence[Case]) -> dict[str, bytes]:
    """Return `EvalHeader.gated_slices`: a bit for each case, for each slice that a gate names and some case has."""
    members = {}
    for wanted in filter(None, (parse_gate(text).slice for text in gates)):
        bits = bytearray(-(-len(cases) // 8))
        for position, case in enumerate(cases):
            if wanted.value in _values(case, wanted.key):
                bits[position // 8] |= 1 << position % 8
        if any(bits):
            members[str(wanted)] = bytes(bits)
    return members


def _values(case: Case, key: str) -> set[str]:
    """Return the slices that a case is in under a key, by the names that the report will give them."""
    for given_key, given in case.metadata.items():
        if slice_text(given_key) == key:
            return slice_values(given if type(given) in _PLAIN else _as_recorded(given))
    return set()


def _as_recorded(value: Any) -> Any:
    return unpack(_packer().pack(value))
