"""Read a Batch back from the Record, and apply its gates and baselines."""

import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from evalstand.app.options import RunOptions
from evalstand.base.errors import UsageError
from evalstand.base.project import Project
from evalstand.record.catalog import Catalog
from evalstand.record.slots import SlotReader
from evalstand.record.stored import StoredRun
from evalstand.report.baseline_gates import baseline_findings, ungated_findings
from evalstand.report.cases import is_failure
from evalstand.report.comparison import compare
from evalstand.report.gates import PASSED, Finding, Verdict, verdict_of
from evalstand.report.projections import Document, result_of
from evalstand.report.sides import Side
from evalstand.runner.batch import FinishedBatch
from evalstand.site.sides import named_side, runs_side
from evalstand.site.summaries import shards_of, summarise

_FAILURES_SHOWN = 3


class Baselines:
    def __init__(self, project: Project, name: str, max_drop: float | None) -> None:
        self._project, self._name, self._max_drop = project, name, max_drop
        self._sides: dict[str, Side] = {}  # by the name of the Experiment that each gates
        self._is_in_batch = False

    def resolve(self, experiments: list[str]) -> None:
        name = self._name
        self._is_in_batch = name in experiments and len(experiments) > 1
        if self._is_in_batch:
            return
        with SlotReader(Catalog.read(self._project.record)) as reader:
            recorded = {run.header.name for run in reader.catalog.published}
            if name.startswith("git:"):
                self._sides = self._at_ancestors(reader, experiments)
            elif name in ("latest", "previous"):
                known = [each for each in experiments if each in recorded] or experiments
                self._sides = {
                    each: runs_side(reader, _with_other_shards(reader.catalog, name, each)) for each in known
                }
            else:
                self._sides = dict.fromkeys(experiments, named_side(reader, self._project, name))

    def _at_ancestors(self, reader: SlotReader, experiments: list[str]) -> dict[str, Side]:
        """A Run from a dirty tree is passed over: it may be of the very change that is being gated. So is one that
        measured nothing, or an outage on the main branch would block every pull request."""
        ref = self._name.removeprefix("git:")
        distance = {commit: at for at, commit in enumerate(_ancestors(self._project, ref))}
        sides = {}
        for name in experiments:
            runs = [run for run in reader.catalog.published if run.header.name == name and not run.header.git_dirty]
            runs = [run for run in runs if run.header.git_sha in distance]
            runs.sort(key=lambda run: distance[run.header.git_sha or ""])
            if nearest := next((run for run in runs if _has_measured(reader, run)), None):
                there = [run for run in runs if run.header.git_sha == nearest.header.git_sha]
                sides[name] = runs_side(reader, [run for run in there if _has_measured(reader, run)])
        if not sides:
            raise UsageError(
                f"--baseline {self._name}: no Run of {', '.join(map(repr, experiments))} was recorded from a clean "
                f"work tree at {ref} or an ancestor. Run it there first, or if it is new, once without --baseline. "
                "A shallow clone has to fetch more history."
            )
        return sides

    def judge(self, reader: SlotReader, summaries: list[Document]) -> dict[tuple[str, str], Finding]:
        """What the baseline says of each Eval, by Run id and Eval name. Each summary gains its comparison."""
        sides = {run["name"]: runs_side(reader, [reader.catalog.sealed[run["id"]]]) for run in summaries}
        baselines = dict.fromkeys(sides, sides[self._name]) if self._is_in_batch else self._sides
        findings: dict[tuple[str, str], Finding] = {}
        for run in summaries:
            baseline, side = baselines.get(run["name"]), sides[run["name"]]
            if baseline is None or baseline is side:
                found = ungated_findings(run, "is the baseline" if baseline else f"is new since {self._name}")
            else:
                run["baseline"] = compare(baseline, side, missing_is_zero=True)
                found = baseline_findings(run, run["baseline"], self._max_drop)
            findings |= {(run["id"], name): finding for name, finding in found.items()}
        return findings


def _with_other_shards(catalog: Catalog, name: str, experiment: str) -> list[StoredRun]:
    """The Run, and if it is a shard, the other shards at its commit, newest first."""
    run = catalog.find(name, experiment)
    if run.header.shard is None:
        return [run]
    key = (experiment, run.header.git_sha)
    others = [each for each in catalog.published if (each.header.name, each.header.git_sha) == key]
    return [run, *(each for each in others if each.header.shard not in (None, run.header.shard))]


def _has_measured(reader: SlotReader, run: StoredRun) -> bool:
    return any(slot.attempt and slot.attempt.status not in ("error", "unmeasured") for slot in reader.all_slots(run))


def _ancestors(project: Project, ref: str) -> list[str]:
    """The ref's commit, then its ancestors, none before a descendant."""
    if not ref:
        raise UsageError("--baseline git: needs a branch, a tag or a commit, as in git:origin/main.")
    command = ["git", "rev-list", "--date-order", "--end-of-options", ref, "--"]
    try:
        done = subprocess.run(command, cwd=project.root, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    except FileNotFoundError:
        raise UsageError(f"--baseline git:{ref} needs Git, which is not on PATH. Install it, or name a Run.") from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        hint = "Fetch it first" if ref.startswith("origin/") else f"In CI, try git:origin/{ref}"
        raise UsageError(f"--baseline git:{ref}: Git cannot find that commit ({said}). {hint}.")
    return done.stdout.decode().split()


@dataclass(frozen=True)
class Judged:
    summaries: list[Document]
    failures: list[tuple[Document, Document]]  # the first few, each with its Run's summary
    verdict: Verdict


def batch_reader(record: Path, run_ids: list[str]) -> SlotReader:
    """Of only this Batch's Runs and those that they refer to, so that a long history costs nothing."""
    catalog = Catalog.read(record, run_ids)
    origins = {origin for run in catalog.sealed.values() if run.seal for origin in run.seal.origins}
    return SlotReader(Catalog.read(record, [*run_ids, *origins]) if origins else catalog)


def judge(reader: SlotReader, outcome: FinishedBatch, ending: RunOptions, baselines: Baselines | None) -> Judged:
    """Read a Batch back, apply its gates, and write its JUnit file."""
    runs = [reader.catalog.sealed[run_id] for run_id in outcome.run_ids]
    read = [summarise(reader, run, _FAILURES_SHOWN) for run in runs]
    summaries = [summary for summary, _ in read]
    against = baselines.judge(reader, summaries) if baselines and not outcome.was_interrupted else {}
    verdict = _verdict(summaries, against, ending)
    if ending.junit:
        from evalstand.report.junit import junit_xml

        ending.junit.parent.mkdir(parents=True, exist_ok=True)
        ending.junit.write_bytes(
            junit_xml(zip(summaries, (shards_of(reader, run) for run in runs), strict=True), verdict)
        )
    if broken := [*islice(_broken(reader, summaries), _FAILURES_SHOWN)]:
        return Judged(summaries, broken, verdict)
    # Each Run's first failure before any Run's second.
    ranked = sorted((place, index) for index, (_, failures) in enumerate(read) for place in range(len(failures)))
    first = sorted((index, place) for place, index in ranked[:_FAILURES_SHOWN])
    return Judged(summaries, [(read[index][1][place], summaries[index]) for index, place in first], verdict)


def _broken(reader: SlotReader, summaries: list[Document]) -> Iterator[tuple[Document, Document]]:
    """The results that fail and were better in the baseline, each with its Run's summary."""
    for run in summaries:
        evals = run.get("baseline", {}).get("by_eval", {}).values()
        places = {case["b_place"][1] for each in evals for case in each["broken_cases"] if case["b_place"]}
        for slot in reader.all_slots(reader.catalog.sealed[run["id"]]) if places else ():
            if slot.ordinal in places and slot.attempt and is_failure(slot.attempt.status, slot.attempt.broken_scorers):
                yield result_of(slot, reader.attachments(slot.attempt), slot.ordinal), run


def _verdict(summaries: list[Document], against: dict[tuple[str, str], Finding], ending: RunOptions) -> Verdict:
    """A shard is gated on the cases that it has, and an Eval with none in it cannot fail there."""
    gated = [
        run | {"by_eval": {name: figures for name, figures in run["by_eval"].items() if figures["expected"]}}
        for run in summaries
    ]
    verdict = verdict_of(gated, against, fail_on_error=ending.fail_on_error)
    if ending.shard is None:
        return verdict
    note = f"These figures and gates are of shard {ending.shard} alone. To gate all: merge the Records, then --resume."
    if not any(run["by_eval"] for run in gated):
        note = f"No selected case falls in shard {ending.shard}, so there was nothing to run."
    return Verdict([*verdict.findings, Finding(PASSED, note)])
