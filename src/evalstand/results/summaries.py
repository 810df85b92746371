"""A Sample's figures as the JSON documents that every view reads: of a Run, a Batch, the history and an Experiment."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from evalstand.base.version import __version__
from evalstand.record.schema import FORMAT
from evalstand.record.stored import StoredRun
from evalstand.results.attempts import error_causes
from evalstand.results.current import MatchingRuns
from evalstand.results.documents import (
    BatchSummary,
    CurrentEval,
    CurrentExperiment,
    EvalList,
    EvalSummary,
    Freshness,
    FullFigures,
    Health,
    OptionalEvalFields,
    OptionalExperimentFields,
    OptionalRunFields,
    RunDetails,
    RunList,
    RunSummary,
    SlicesByKey,
    Stretch,
    narrowed,
)
from evalstand.results.facts import FactReader, Facts
from evalstand.results.failures import failure_groups
from evalstand.results.figures import distributions, slice_figures, with_other_calls
from evalstand.results.gate_checks import gate_checks, threshold_checks
from evalstand.results.measures import measure_figures, own_metrics
from evalstand.results.sample import (
    EvalSample,
    Sample,
    about_experiment,
    current_sample,
    iso_time,
    main_run,
    run_sample,
)
from evalstand.results.statistics import rounded

if TYPE_CHECKING:
    from evalstand.results.agreement import LabelledEval


def eval_summary(sample: EvalSample) -> EvalSummary:
    """Return an Eval's figures, with what people's labels say of them."""
    header, figures = sample.basis.eval, sample.tally.figures
    summary: EvalSummary = {
        "filepath": header.file,
        "description": header.description,
        "declared_cases": header.cases,
        "repeat_n": sample.repeat,
        "columns": header.columns,
        **figures,
        "thresholds": threshold_checks(sample),
        "human": None,
        **_measures_of(sample),
        **_decision_of(sample),
    }
    summary["by_scorer"] = {name: {**scorer, "agreement": None} for name, scorer in figures["by_scorer"].items()}
    labelled = labelled_eval(sample)
    return labelled.added_to(summary) if labelled else summary


def labelled_eval(sample: EvalSample) -> "LabelledEval | None":
    """Return an Eval's labelled results, or None if it has none."""
    if not sample.reader.labels.of_eval(sample.basis.eval.name):
        return None
    from evalstand.results.agreement import LabelledEval

    return LabelledEval(sample) or None


def _whole_figures(figures: FullFigures, by_eval: Mapping[str, EvalSummary]) -> FullFigures:
    """Return the figures of all Evals together. Labels are of one Eval, so they show here only if there is no other."""
    if len(by_eval) != 1:
        return figures
    [only] = by_eval.values()
    return {**figures, "by_scorer": only["by_scorer"]}


def _measures_of(sample: EvalSample) -> OptionalEvalFields:
    fields: OptionalEvalFields = {}
    if names := sample.basis.eval.measures:
        fields["measures"] = {name: measure_figures(sample, name) for name in names}
    if metrics := own_metrics(sample):
        fields["own_metrics"] = metrics
    return fields


def _decision_of(sample: EvalSample) -> OptionalEvalFields:
    """Return the decision, if there is one, with what it saved at the mean price of the Attempts that ran."""
    if sample.decision is None:
        return {}
    figures = sample.tally.figures
    cost, attempts = figures["uncached_cost_usd"], sample.decision["attempts_saved"]
    saved = None if cost is None else rounded(cost / figures["result_count"] * attempts)
    return {"decision": {**sample.decision, "saved_usd": saved}}


# Runs


def run_details(reader: FactReader, sample: Sample) -> RunDetails:
    """Return a sealed Run's own document, from its Sample."""
    causes = error_causes(reader, sample.runs[0])
    labelled = [labelled_eval(each) for each in sample.evals.values()]
    return {
        **gated_summary(reader, sample, baseline=None),
        "slices": {name: slice_figures(each.tally) for name, each in sample.evals.items()},
        "distributions": {name: distributions(each.facts) for name, each in sample.evals.items()},
        "error_causes": causes.commonest(),
        "error_cause_count": len(causes),
        "failures": {name: failure_groups(each) for name, each in sample.evals.items()},
        "labels": [result for each in labelled if each for result in each.results()],
    }


def run_summary(reader: FactReader, run: StoredRun) -> RunSummary:
    """Return a sealed Run's summary."""
    return gated_summary(reader, run_sample(reader, run), baseline=None)


def gated_summary(reader: FactReader, sample: Sample, baseline: Sample | None) -> RunSummary:
    """Return the summary of a sealed Run's Sample. The gates on a change need the `baseline`."""
    [run] = sample.runs
    header, seal, is_comparable = run.header, run.seal, reader.catalog.is_published(run)
    assert seal
    earlier = baseline.evals if baseline else {}
    by_eval = {name: eval_summary(each) for name, each in sample.evals.items()}
    gates = [
        check for name, each in sample.evals.items() for check in gate_checks(each, by_eval[name], earlier.get(name))
    ]
    return {
        "id": header.id,
        "batch_id": header.batch_id,
        "note": header.note,
        **about_experiment(header),
        "filepath": header.file,
        "status": seal.status if is_comparable else "cancelled",
        "is_comparable": is_comparable,
        "started_at": iso_time(header.started_at),
        "finished_at": iso_time(seal.finished_at),
        "git_sha": header.git_sha,
        "git_dirty": header.git_dirty,
        "repeat_n": max(each.repeat for each in header.evals),
        **with_other_calls(_whole_figures(sample.figures(), by_eval), seal.other_calls),
        "cache_bypassed": header.cache_bypassed,
        "kind": header.kind,
        "shard": header.shard,
        "budget_usd": header.budget,
        "stopped": seal.stopped,
        "stopped_because": seal.stopped_because,
        "warnings": seal.warnings,
        "by_eval": by_eval,
        "gates": gates,
        **OptionalRunFields(),  # none of them, but mypy wants to be told
    }


# Batches and the history


def batch_summary(runs: list[RunSummary]) -> BatchSummary:
    first = runs[0]
    return {
        "id": first["batch_id"],
        "note": first["note"],
        "kind": first["kind"],
        "status": first["status"],
        "started_at": first["started_at"],
        "git_sha": first["git_sha"],
        "git_dirty": first["git_dirty"],
        "is_comparable": first["is_comparable"],
        "finished_at": max(run["finished_at"] for run in runs),
        "runs": runs,
    }


def run_list(history: list[RunSummary], name: str | None = None, limit: int | None = None) -> RunList:
    """Return the history, or its newest part for one Experiment or Eval."""
    runs = [run for run in history if name is None or name == run["name"] or name in run["by_eval"]][:limit]
    return {"runs": runs, "count": len(runs)}


def eval_list(history: list[RunSummary]) -> EvalList:
    return {"names": sorted({name for run in history for name in run["by_eval"]})}


def health(history: list[RunSummary]) -> Health:
    return {"status": "ok", "version": __version__, "schema_version": FORMAT, "run_count": len(history)}


# Experiments


class _Counted(NamedTuple):
    """An Experiment's figures, and the slots that they are of. Each dict is by Eval."""

    total: FullFigures
    by_eval: dict[str, EvalSummary]
    slices: dict[str, SlicesByKey]
    members: dict[str, list[Stretch]]


def current_experiment(
    reader: FactReader, evals: Sequence[MatchingRuns], details_of: Callable[[str], RunDetails], *, pool: bool
) -> CurrentExperiment:
    """Return one Experiment's part of the current Sample. `details_of` gives a Run's document by its id."""
    counted = None if pool else _counted_as_one_run(evals, details_of)
    counted = counted or _counted_from_facts(current_sample(reader, evals, pool=pool))
    by_eval: dict[str, CurrentEval] = {}
    for runs in evals:
        name, matching = runs.basis.eval.name, [each.run.id for each in runs.matching]
        used = {run_id for run_id, _, _ in counted.members[name]} or {runs.basis.run.id}
        main = main_run(runs.matching).run.header
        by_eval[name] = {
            **counted.by_eval[name],
            **_freshness(runs.stale_because, [run_id for run_id in matching if run_id in used]),
            "main_run": main.id,
            "main_run_note": main.note,
            "main_run_started_at": iso_time(main.started_at),
            "superseded": [run_id for run_id in matching if run_id not in used],
        }
    newest = max((runs.basis.run.header for runs in evals), key=lambda header: header.started_at)
    stale_because = sorted({file for runs in evals for file in runs.stale_because})
    run_ids = list(dict.fromkeys(run_id for each in by_eval.values() for run_id in each["runs"]))
    return {
        **about_experiment(newest),
        **_freshness(stale_because, run_ids),
        **counted.total,
        "by_eval": by_eval,
        "slices": {name: counted.slices[name] for name in by_eval},
        "members": {name: counted.members[name] for name in by_eval},
        **OptionalExperimentFields(),  # none of them, but mypy wants to be told
    }


def _counted_from_facts(sample: Sample) -> _Counted:
    by_eval = {name: eval_summary(each) for name, each in sample.evals.items()}
    return _Counted(
        total=_whole_figures(sample.figures(), by_eval),
        by_eval=by_eval,
        slices={name: slice_figures(each.tally) for name, each in sample.evals.items()},
        members={name: _stretches(each.facts) for name, each in sample.evals.items()},
    )


def _counted_as_one_run(evals: Sequence[MatchingRuns], details_of: Callable[[str], RunDetails]) -> _Counted | None:
    """Return the figures of the one Run that fills every slot, if one does.

    The site has them already, so an edit that only makes the Run stale does not cost reading it again.
    """
    run = evals[0].basis.run
    is_only_run = all(runs.basis.run is run and runs.matching[0].run is run for runs in evals)
    if not is_only_run or len(evals) != len(run.header.evals) or not run.seal or run.seal.other_calls:
        return None
    details = details_of(run.id)
    if details["result_count"] != run.header.layout.slot_count:
        return None
    members: dict[str, list[Stretch]] = {}
    start = 0
    for header in run.header.evals:
        members[header.name] = [(run.id, start, header.expected)]
        start += header.expected
    return _Counted(narrowed(details, FullFigures), details["by_eval"], details["slices"], members)


def _stretches(facts: Facts) -> list[Stretch]:
    """Return a table's recorded slots as stretches of adjacent slots of one Run."""
    stretches: list[Stretch] = []
    rows = zip(facts.run_id, facts.ordinal, facts.kind, strict=True)
    last_run_id, start, stop = "", 0, 0
    for run_id, ordinal, kind in rows:
        if not run_id or kind == "retried":
            continue
        if ordinal != stop or run_id != last_run_id:
            if last_run_id:
                stretches.append((last_run_id, start, stop - start))
            last_run_id, start = run_id, ordinal
        stop = ordinal + 1
    return [*stretches, (last_run_id, start, stop - start)] if last_run_id else []


def run_as_experiment(run: RunDetails) -> CurrentExperiment:
    """Return a Run that `--run` names as an Experiment of the Sample: whole, with its own denominator."""
    freshness = _freshness([], [run["id"]])
    by_eval: dict[str, CurrentEval] = {
        name: {
            **summary,
            **freshness,
            "main_run": run["id"],
            "main_run_note": run["note"],
            "main_run_started_at": run["started_at"],
            "superseded": [],
        }
        for name, summary in run["by_eval"].items()
    }
    # It keeps the Run's other fields too, which the type does not list.
    return {**run, **freshness, "by_eval": by_eval}  # type: ignore[typeddict-item]


def _freshness(stale_because: list[str], run_ids: list[str]) -> Freshness:
    return {"stale": bool(stale_because), "stale_because": stale_because, "runs": run_ids}
