"""Gates: whether a Batch's figures let it pass, and why."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from evalstand.base.errors import choices
from evalstand.report import formatting as fmt

PASSED, FAILED, UNMEASURED = 0, 1, 2

_Figures = dict[str, Any]


def _named(figures: _Figures, name: str | None) -> tuple[float | None, float | None]:
    """The value and the floor of the mean score, a scorer or a metric."""
    if not name:
        return figures["mean_score"], figures["mean_score_floor"]
    found = figures["by_scorer"].get(name) or figures["metrics"].get(name) or {}
    return found.get("mean", found.get("value")), found.get("floor")


def thresholds_of(limits: dict[str, float], figures: _Figures) -> list[_Figures]:
    """Each threshold against its floor, so that an outage cannot pass. `met` is None for a scorer that is not there."""
    floors = {name: _named(figures, name)[1] for name in limits}
    return [
        {
            "scorer": name or None,
            "threshold": limits[name],
            "value": floor,
            "met": None if floor is None else floor >= limits[name],
        }
        for name, floor in floors.items()
    ]


def threshold_sentence(check: _Figures, figures: _Figures) -> str:
    name, limit = check["scorer"], check["threshold"]
    missing = "" if _named(figures, name)[0] == check["value"] else ", counting what was not measured as 0,"
    outcome = "meets" if check["met"] else "is below"
    return f"{name or 'mean score'} {fmt.beside(check['value'], limit)}{missing} {outcome} the threshold of {limit:g}"


@dataclass(frozen=True)
class Finding:
    exit_code: int
    text: str
    gate: str = ""  # its name, for a gate that is about more than single cases


@dataclass(frozen=True)
class Verdict:
    findings: list[Finding]

    @property
    def exit_code(self) -> int:
        return max((finding.exit_code for finding in self.findings), default=PASSED)

    @property
    def word(self) -> str:
        return ("Passed", "Failed", "Could not measure")[self.exit_code]


def verdict_of(
    summaries: list[_Figures], baselines: Mapping[tuple[str, str], Finding], *, fail_on_error: bool
) -> Verdict:
    """`baselines` has what a baseline says of each Eval that it covers, by Run id and Eval name."""
    findings: list[Finding] = []
    for run in summaries:
        for name, figures in run["by_eval"].items():
            title = fmt.title(run["name"], name)
            findings += _judged(title, figures, baselines.get((run["id"], name)))
            if fail_on_error and (faults := _faults(figures, ("error",))):
                findings.append(Finding(UNMEASURED, f"{title}: {faults}, and --fail-on-error was given."))
        if run["stopped"]:
            code = FAILED if run["stopped"] == "budget" else UNMEASURED
            findings.append(
                Finding(code, f"{run['name']} stopped early: {run['stopped_because']}", f"{run['name']} finishes")
            )
    evals = [figures for run in summaries for figures in run["by_eval"].values()]
    known = sorted({name for figures in evals for name in (*figures["by_scorer"], *figures["metrics"])})
    for name in sorted({check["scorer"] or "" for each in evals for check in each["thresholds"]} - {"", *known}):
        text = f"A threshold names {name!r}, but no scorer or metric does. {choices(name, known, 'names')}"
        findings.append(Finding(UNMEASURED, text, f"threshold of {name}"))
    return Verdict(findings)


def _judged(title: str, figures: _Figures, baseline: Finding | None) -> Iterator[Finding]:
    checks = [check for check in figures["thresholds"] if check["met"] is not None]
    for check in checks:
        text, gate = f"{title}: {threshold_sentence(check, figures)}.", f"{title}: {check['scorer'] or 'mean score'}"
        yield Finding(PASSED if check["met"] else FAILED, text, gate)
    if baseline and (baseline.gate or not checks):  # an Eval with a threshold is not "ungated"
        yield baseline
    elif checks:
        return
    elif faults := _faults(figures, ("fail", "retried", "error", "not_recorded", "core_invalid")):
        yield Finding(FAILED, f"{title}: {faults}, of {figures['expected']:,}.")
    elif not figures["judged"]:
        yield Finding(
            PASSED, f"{title}: no scorer gave a verdict, so nothing was gated; --threshold gates the mean score."
        )


def _faults(figures: _Figures, kinds: tuple[str, ...]) -> str:
    words = {
        "fail": "failed",
        "retried": "failed before a retry",
        "error": "ended in an error",
        "not_recorded": "not recorded",
        "core_invalid": "damaged",
    }
    counts = {words[kind]: (figures["counts"] | {"retried": figures["retried"]})[kind] for kind in kinds}
    counts["had a broken scorer"] = figures["with_broken_scorer"]
    return ", ".join(f"{count:,} {word}" for word, count in counts.items() if count)
