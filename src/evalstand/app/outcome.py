"""How the commands that make Runs end: what the Record says of the Batch, its gates, and the exit code."""

import os
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from evalstand.base.project import Project, shown
from evalstand.cli.common import EXIT_INTERRUPTED, Invocation
from evalstand.record.catalog import Catalog
from evalstand.record.slots import SlotReader
from evalstand.report import formatting as fmt
from evalstand.report.cases import is_failure
from evalstand.report.gates import PASSED, Finding, Verdict, verdict_of
from evalstand.report.pages.batch import batch_blocks
from evalstand.report.projections import Document, result_of
from evalstand.runner.batch import Outcome
from evalstand.runner.shards import Shard
from evalstand.site.summaries import shards_of, summarise
from evalstand.terminal.attempts import brief_lines
from evalstand.terminal.pages import blocks_lines
from evalstand.terminal.text import wrapped

if TYPE_CHECKING:
    from evalstand.cli.baselines import Baselines

_FAILURES_SHOWN = 3


@dataclass(frozen=True)
class Ending:
    """What was asked of a Batch's end."""

    baselines: "Baselines | None" = None
    fail_on_error: bool = False
    junit: Path | None = None
    html: Path | None = None
    as_markdown: bool = False
    quiet: bool = False
    is_stored: bool = True
    shard: Shard | None = None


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


def judge(reader: SlotReader, outcome: Outcome, ending: Ending) -> Judged:
    """Read a Batch back, apply its gates, and write its JUnit file."""
    runs = [reader.catalog.sealed[run_id] for run_id in outcome.run_ids]
    read = [summarise(reader, run, _FAILURES_SHOWN) for run in runs]
    summaries = [summary for summary, _ in read]
    against = ending.baselines.judge(reader, summaries) if ending.baselines and not outcome.was_interrupted else {}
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


def _verdict(summaries: list[Document], against: dict[tuple[str, str], Finding], ending: Ending) -> Verdict:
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


def write_html(project: Project, catalog: Catalog, outcome: Outcome, ending: Ending) -> None:
    """After the summary, so that a fault in a custom report cannot hide the results."""
    if ending.html:
        from evalstand.site.single_file import write_runs

        write_runs(project, catalog, outcome.run_ids, ending.html)


def conclude(invocation: Invocation, record: Path, outcome: Outcome, ending: Ending) -> int:
    with batch_reader(record, outcome.run_ids) as reader:
        judged = judge(reader, outcome, ending)
    with suppress(BrokenPipeError):  # the exit code must still be the gates'
        invocation.say(ending_lines(invocation, judged, ending, outcome))
        invocation.emit({"batch_id": outcome.batch_id, "runs": judged.summaries})
    write_html(invocation.project, reader.catalog, outcome, ending)
    code = EXIT_INTERRUPTED if outcome.was_interrupted else judged.verdict.exit_code
    _exit_past_hung_threads(code)
    return code


def ending_lines(
    invocation: Invocation, judged: Judged, ending: Ending, outcome: Outcome, program: str = "evalstand"
) -> Iterable[str]:
    if outcome.was_interrupted:
        return _interrupted_lines(invocation, judged.summaries, ending, program)
    if ending.as_markdown:
        from evalstand.report.markdown_text import batch_markdown

        return batch_markdown(judged.summaries, judged.failures, judged.verdict)
    return _summary_lines(invocation, judged, ending)


def _summary_lines(invocation: Invocation, judged: Judged, ending: Ending) -> Iterator[str]:
    screen, summaries, verdict = invocation.screen, judged.summaries, judged.verdict
    for result, summary in [] if ending.quiet else judged.failures:
        yield ""
        yield from brief_lines(result, summary, screen)
    yield from blocks_lines(batch_blocks(summaries), screen)
    yield ""
    for finding in verdict.findings:
        yield from wrapped(finding.text, screen)
    yield screen.styled(f"{verdict.word}.", ("pass", "fail", "error")[verdict.exit_code])
    if ending.is_stored and not ending.quiet:
        troubled = judged.failures[0][1] if judged.failures else summaries[0]
        yield ""
        yield f"Every case:  {invocation.command_line('show', troubled['id'])}"
        yield f"The report:  {shown(ending.html) if ending.html else invocation.command_line('view', '--open')}"


def _interrupted_lines(
    invocation: Invocation, summaries: list[Document], ending: Ending, program: str
) -> Iterator[str]:
    from shlex import join

    finished, expected = (sum(summary[name] for summary in summaries) for name in ("result_count", "expected"))
    yield from blocks_lines(batch_blocks(summaries), invocation.screen)
    yield ""
    yield f"Interrupted, with {finished:,} of {expected:,} finished."
    if ending.is_stored:
        yield f"They are kept in {', '.join(summary['id'] for summary in summaries)}, sealed as cancelled."
    if ending.is_stored and summaries[0]["kind"] == "full":
        yield f"To execute only the rest:  {fmt.visible(join([program, *_resuming(sys.argv[1:])]))}"


def _resuming(words: list[str]) -> list[str]:
    kept = [word for before, word in zip(["", *words], words, strict=False) if before != "--rerun"]
    return [word for word in kept if word != "--resume" and not word.startswith("--rerun")] + ["--resume"]


def _exit_past_hung_threads(code: int) -> None:
    """Python waits at exit for every pool's threads, and one that a timed-out task left behind may never end."""
    if not any(thread is not threading.main_thread() and not thread.daemon for thread in threading.enumerate()):
        return

    def leave() -> None:
        with suppress(OSError):
            sys.stdout.flush()
        os._exit(code)

    timer = threading.Timer(0.5 if code == EXIT_INTERRUPTED else 2, leave)
    timer.daemon = True
    timer.start()
