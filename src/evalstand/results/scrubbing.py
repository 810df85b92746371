"""`--scores-only`: the documents without any text that went into or came out of a task, a scorer or a model.

Params hold prompts, classes are expected values, and slices are metadata, so those go too.
"""

from typing import TypeVar

from evalstand.results.documents import (
    AttemptResult,
    ComparedSide,
    Comparison,
    CurrentExperiment,
    LabelledResult,
    RunDetails,
    ScoreData,
)

LEFT_OUT = "(left out)"

_Summary = TypeVar("_Summary", RunDetails, CurrentExperiment)


def scrubbed_result(result: AttemptResult) -> AttemptResult:
    """Return a result without its texts. Fields are copied one by one, so that a new one is never public by chance."""
    return {
        "id": result["id"],
        "locator": result["locator"],
        "ordinal": result["ordinal"],
        "eval": result["eval"],
        "case_id": result["case_id"],
        "repeat_index": result["repeat_index"],
        "status": result["status"],
        "member": result["member"],
        "accepted": result["accepted"],
        "retry_of": result["retry_of"],
        "reuse": result["reuse"],
        "latency_ms": result["latency_ms"],
        "uncached_latency_ms": result["uncached_latency_ms"],
        "input_tokens": result["input_tokens"],
        "output_tokens": result["output_tokens"],
        "cost_usd": result["cost_usd"],
        "scorer_cost_usd": result["scorer_cost_usd"],
        "unpriced_call_count": result["unpriced_call_count"],
        "uncached_cost_usd": result["uncached_cost_usd"],
        "mean_score": result["mean_score"],
        "broken_scorers": result["broken_scorers"],
        "damaged": result["damaged"],
        "input": None,
        "expected": None,
        "output": None,
        "metadata": {},
        "error_frames": [],
        "traces": [],
        "columns": {},
        "log": "",
        "evidence": None,
        "approximated": {},
        "scores_only": True,
        "error": result["error"] and LEFT_OUT,
        "scores": list(map(_scrubbed_score, result["scores"])),
    }


def _scrubbed_score(score: ScoreData) -> ScoreData:
    scrubbed: ScoreData = {
        "scorer_name": score["scorer_name"],
        "value": score["value"],
        "passed": score["passed"],
        "error": score["error"] and LEFT_OUT,
        "metadata": {},
    }
    if "skipped" in score:
        scrubbed["skipped"] = True
    return scrubbed


def scrubbed_run(run: RunDetails) -> RunDetails:
    """Return a Run's document without its texts, warnings and errors."""
    scrubbed = scrubbed_summary(run)
    scrubbed["warnings"] = [f"A warning {LEFT_OUT}." for _ in run["warnings"]]
    scrubbed["stopped_because"] = f"{run['stopped']} {LEFT_OUT}." if run["stopped"] else None
    scrubbed["gates"] = [check for check in run["gates"] if "[" not in check["gate"]]  # a slice is metadata
    scrubbed["labels"] = list(map(_scrubbed_labels, run["labels"]))
    scrubbed["failures"] = {}
    scrubbed["error_causes"] = []
    scrubbed["error_cause_count"] = None
    return scrubbed


def _scrubbed_labels(result: LabelledResult) -> LabelledResult:
    """Return a result's labels without their notes, or the names of who gave them."""
    return {
        **result,
        "labels": [{**label, "by": "", "note": ""} for label in result["labels"]],
        "disagreements": [
            {"scorer": each["scorer"], "passed": each["passed"], "input": "", "output": "", "reason": "", "notes": []}
            for each in result["disagreements"]
        ],
    }


def scrubbed_summary(summary: _Summary) -> _Summary:
    """Return a Run's or an Experiment's figures without their params, classes, columns, slices and labellers."""
    scrubbed = summary.copy()
    scrubbed["params"] = dict.fromkeys(summary["params"], LEFT_OUT)
    scrubbed["by_class"] = {}
    scrubbed["by_eval"] = {
        name: {**each, "by_class": {}, "columns": [], "human": each["human"] and {**each["human"], "labellers": []}}
        for name, each in summary["by_eval"].items()
    }
    scrubbed["slices"] = {name: {} for name in summary["by_eval"]}
    scrubbed["scores_only"] = True
    return scrubbed


def scrubbed_comparison(comparison: Comparison) -> Comparison:
    """Return a comparison that says which params differ, but not what they are."""
    changed = comparison["changed"].copy()
    changed["params"] = {name: [LEFT_OUT, LEFT_OUT] for name in changed["params"]}
    changed["sources"] = []  # a digest would let someone test a guess at a prompt
    a, b = _scrubbed_side(comparison["a"]), _scrubbed_side(comparison["b"])
    by_eval = {name: each.copy() for name, each in comparison["by_eval"].items()}
    for each in by_eval.values():
        each.pop("slices", None)
        if "edited_fields" in each:  # without the keys of the metadata
            each["edited_fields"] = sorted({name.partition(".")[0] for name in each["edited_fields"]})
    return {**comparison, "a": a, "b": b, "changed": changed, "by_eval": by_eval}


def _scrubbed_side(side: ComparedSide) -> ComparedSide:
    return {**side, "params": dict.fromkeys(side["params"], LEFT_OUT)}
