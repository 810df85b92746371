"""Calculate the user's own metrics when a Run has executed, for its seal to keep. A report runs no user code.

A metric gets outputs as they were recorded, so that it sees the same whether a result was executed here, executed on a
worker, or carried.
"""

from collections.abc import Callable, Iterator
from typing import Any

from evalstand.authoring.measures import as_figure
from evalstand.base.project import Project
from evalstand.models import Result, Score
from evalstand.record.catalog import Catalog
from evalstand.record.payloads import Payloads
from evalstand.record.reader import SlotReader, payloads_of
from evalstand.record.schema import FinishedAttempt, Reference
from evalstand.record.values import Opaque
from evalstand.runner.plan import EvalPlan, Reused, RunPlan
from evalstand.runner.user_code import failure_of

_NEEDED = ("output", "error", "scores", "usage")


class OwnMetrics:
    """Gathers the results of those of a Run's Evals that have such metrics, and nothing of the others."""

    def __init__(self, plan: RunPlan, project: Project) -> None:
        self._plan = plan
        self._project = project
        wanted = [index for index, each in enumerate(plan.evals) if each.declared.own_metrics]
        # Both are by the Eval's index, and pair each entry with its slot in the Eval.
        self._results: dict[int, list[tuple[int, Result]]] = {index: [] for index in wanted}
        self._earlier: dict[int, list[tuple[int, Reference]]] = {index: [] for index in wanted}

    def add(self, attempt: FinishedAttempt) -> None:
        """Take an Attempt that the Run executed."""
        if not self._results:
            return
        position = self._plan.layout.locate(attempt.slot)
        if position.eval_index in self._results:
            plan, slot = self._plan.evals[position.eval_index], position.slot_in_eval
            result = _result_of(plan, slot, payloads_of(attempt, _NEEDED), attempt.latency_ms)
            self._results[position.eval_index].append((slot, result))

    def reuse(self, index: int, reused: Reused) -> None:
        """Take what an Eval has from earlier Runs. A failure that was retried goes on counting, as it does in rates."""
        if index in self._earlier:
            self._earlier[index] += reused.origins.items()
            self._earlier[index] += [(slot, each) for slot, failures in reused.retried.items() for each in failures]

    def read_earlier(self) -> None:
        """Read the results of earlier Runs. A damaged one is left out."""
        if not any(self._earlier.values()):
            return
        with SlotReader(Catalog.read(self._project.record)) as reader:
            for index, references in self._earlier.items():
                self._results[index] += _read(reader, self._plan.evals[index], references)

    def calculate(self, warn: Callable[[str], None]) -> dict[str, dict[str, float | None]]:
        """Return each metric's value, by Eval. One that raises has None, and a warning."""
        values: dict[str, dict[str, float | None]] = {}
        for index, by_slot in self._results.items():
            declared = self._plan.evals[index].declared
            results = [result for _, result in sorted(by_slot, key=lambda entry: entry[0])]
            values[declared.name] = dict.fromkeys(declared.own_metrics)
            if not results:
                continue
            for name, function in declared.own_metrics.items():
                try:
                    values[declared.name][name] = as_figure(function(list(results)))
                except (Exception, SystemExit) as error:
                    failure = failure_of(error, self._project)
                    warn(f"The metric {name!r} of {declared.name} has no value. {failure.message}")
        return values


def _read(reader: SlotReader, plan: EvalPlan, references: list[tuple[int, Reference]]) -> Iterator[tuple[int, Result]]:
    find = reader.follow(reference for _, reference in references)
    for slot, reference in references:
        attempt = find(reference)
        stored = reader.attachments(attempt, _NEEDED)
        if attempt and not stored.damaged:
            yield slot, _result_of(plan, slot, stored.payloads, attempt.latency_ms)


def _result_of(plan: EvalPlan, slot: int, stored: Payloads, latency_ms: float | None) -> Result:
    case, repeat = plan.case_of(slot), slot % plan.repeat
    error, usage = stored.get("error"), stored.get("usage", {})
    return Result(
        id=f"{plan.declared.name}-{case.id}-{repeat}",
        case_id=case.id,
        repeat_index=repeat,
        output=_readable(stored.get("output")),
        error=error["message"] if error else None,
        error_frames=error["frames"] if error else [],
        latency_ms=latency_ms,
        input_tokens=usage.get("input_tokens"),
        output_tokens=usage.get("output_tokens"),
        cost_usd=usage.get("cost_usd"),
        scores=[
            Score.skip(score.name) if score.value is None and score.error is None else Score(*score)
            for score in stored.get("scores", ())
        ],
        input=case.input,
        expected=case.expected,
        metadata=case.metadata,
    )


class _RecordedObject(dict[str, Any]):
    """The fields of an object of the user's, which can be read as attributes too."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"the recorded output has no field {name!r}")
        return self[name]


def _readable(value: Any, *, is_in_object: bool = False) -> Any:
    """Replace each stand-in by its contents. A pydantic model records the models inside it as plain dicts."""
    if isinstance(value, Opaque):
        return _readable(value.value, is_in_object=True)
    if type(value) is dict:
        items = {key: _readable(item, is_in_object=is_in_object) for key, item in value.items()}
        return _RecordedObject(items) if is_in_object else items
    if type(value) in (list, tuple):
        return type(value)(_readable(item, is_in_object=is_in_object) for item in value)
    return value
