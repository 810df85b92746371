"""Print a Batch for a person: its progress while it runs, and its summary once it has ended."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from evalstand.app.batch import BatchResult, Caller
from evalstand.app.console import BatchOutput, Console
from evalstand.app.options import RunOptions
from evalstand.base.files import shown
from evalstand.base.project import Project
from evalstand.record.catalog import Catalog
from evalstand.report import formatting as fmt
from evalstand.report.pages.batch import batch_blocks
from evalstand.report.verdicts import finding_texts, verdict_word
from evalstand.results.batch import JudgedBatch
from evalstand.results.documents import PlannedEval
from evalstand.results.gates import Finding, Reason, Verdict
from evalstand.runner.request import BatchRequest
from evalstand.runner.workspace import Workspace
from evalstand.terminal.pages import blocks_lines, page_lines
from evalstand.terminal.progress import ProgressDisplay
from evalstand.terminal.text import Screen, wrapped

if TYPE_CHECKING:
    from evalstand.results.news import BatchNews

_VERDICT_STYLES = ("pass", "fail", "error")  # by exit code
_MOST_RIVALS_IN_FULL = 3  # the summary of more Experiments on one Eval is kept to about a line for each
_SECONDS_WORTH_SAVING = 5


class PrintingCaller(Caller):
    """A caller that prints warnings, progress and the summary on a console."""

    def __init__(self, options: RunOptions, console: Console, how_to_resume: str = "") -> None:
        """`how_to_resume` is what the user is told to type after an interruption."""
        self.options = options
        self.console = console
        self._how_to_resume = how_to_resume

    @contextmanager
    def open_workspace(self, project: Project, request: BatchRequest) -> Iterator[Workspace]:
        """Open the usual workspace, and warn of the files that it passes over."""
        with closing(Workspace(project, request)) as workspace:
            self.console.warn(workspace.notes())
            yield workspace

    def listen(self) -> ProgressDisplay:
        return ProgressDisplay(self.console.stderr, may_redraw=not self.options.echo, quiet=self.options.quiet)

    def show(self, result: BatchResult) -> None:
        """Print the summary, and the JSON if that was asked for."""
        with suppress(BrokenPipeError):  # the exit code must still be the gates'
            self.console.say(summary_lines(result, self.options, self.console, self._how_to_resume))
            self.console.emit(BatchOutput(batch_id=result.batch_id, runs=result.judged.runs))


class AcceptingCaller(PrintingCaller):
    """The caller for `accept`, which prints one line for each Run in place of the summary."""

    def show(self, result: BatchResult) -> None:
        if result.was_interrupted:
            return
        lines = []
        for run in result.judged.runs:
            count = fmt.plural(run["accepted"], "Attempt")
            lines.append(fmt.visible(f"Accepted {count} of {run['name']}, as {run['id']}."))
        self.console.say(lines)
        self.console.emit(BatchOutput(batch_id=result.batch_id, runs=result.judged.runs))


def dry_run_lines(evals: list[PlannedEval], console: Console) -> list[str]:
    """Return what `--dry` prints."""
    from evalstand.report.pages.batch import plan_page

    return list(page_lines(plan_page(evals), console.screen))


def summary_lines(result: BatchResult, options: RunOptions, console: Console, how_to_resume: str) -> Iterable[str]:
    """Return the text that ends a Batch, in the form that the options ask for."""
    if result.was_interrupted:
        return _interrupted_lines(result, options, console, how_to_resume)
    if options.output == "markdown":
        from evalstand.report.markdown_text import batch_markdown

        return batch_markdown(result.judged)
    return _finished_lines(result, options, console)


def _finished_lines(result: BatchResult, options: RunOptions, console: Console) -> Iterator[str]:
    """Yield the first failures, the figures, the winner, what the gates found, and where to look next."""
    screen, judged = console.screen, result.judged
    news = None if options.quiet else _news(options, judged)
    is_brief = news is not None and any(lead.rivals > _MOST_RIVALS_IN_FULL for lead in news.leads)
    if not options.quiet and judged.failures:
        yield from _failure_lines(judged, screen, is_brief=is_brief)
    changes, sentences = {}, []
    if news:
        from evalstand.report.pages.news import change_cell

        changes = {(change.run_id, change.eval_name): change_cell(change) for change in news.changes}
        sentences = _news_sentences(news, judged)
    yield from blocks_lines(batch_blocks(judged.runs, changes, is_brief=is_brief), screen)
    yield ""
    for sentence in sentences:
        yield from wrapped(sentence, screen)
    yield from _verdict_lines(judged.verdict, screen, is_brief=is_brief)
    if options.store and not options.quiet:
        yield ""
        yield from _next_commands(judged, news, options, console)[: 2 if is_brief else None]
    if result.seconds_parallel_would_save >= _SECONDS_WORTH_SAVING and not options.quiet:
        saving = fmt.duration(round(result.seconds_parallel_would_save) * 1000)
        yield from wrapped(f"The Experiments ran one after another. --parallel would save about {saving}.", screen)


def _failure_lines(judged: JudgedBatch, screen: Screen, *, is_brief: bool) -> Iterator[str]:
    """Yield the first few failures, or in the brief form one line about the very first."""
    from evalstand.terminal.attempts import brief_lines, one_line

    for failure, summary in judged.failures:
        yield ""
        if is_brief:
            yield one_line(failure, summary, screen)
            return
        yield from brief_lines(failure, summary, screen)


def _news_sentences(news: "BatchNews", judged: JudgedBatch) -> list[str]:
    """Return a paragraph on each Eval's winner. After several Runs, the last one ends with what they spent."""
    from evalstand.report.pages.news import lead_sentence, spending_sentence

    # A decision has named its winner already.
    sentences = [lead_sentence(lead) for lead in news.leads if "not_needed" not in lead.leader]
    if len(judged.runs) > 1 and (spending := spending_sentence(judged.runs)):
        last = sentences.pop() if sentences else ""
        sentences.append(fmt.joined(" ", last, spending))
    return sentences


def _news(options: RunOptions, judged: JudgedBatch) -> "BatchNews | None":
    """Compare the Runs with each other and with their previous ones. A Record's very first Run has no news."""
    catalog = Catalog.read(options.project.record) if options.store else None
    if catalog is None or len(catalog.sealed) < 2:
        return None
    from evalstand.results.news import batch_news

    return batch_news(catalog, judged.runs)


def _verdict_lines(verdict: Verdict, screen: Screen, *, is_brief: bool) -> Iterator[str]:
    """Yield the gates' findings and their verdict. The brief form leaves to the table which Runs have failed cases."""

    def is_in_table(finding: Finding) -> bool:
        if not is_brief or finding.reason is not Reason.NOT_ALL_PASSED:
            return False
        figures = finding.run["by_eval"][finding.eval_name]
        return not figures["with_broken_scorer"] and not figures["retried"]

    others = [finding for finding in verdict.findings if not is_in_table(finding)]
    for finding in finding_texts(replace(verdict, findings=others)):
        yield from wrapped(finding.text, screen)
    word = screen.styled(f"{verdict_word(verdict)}.", _VERDICT_STYLES[verdict.exit_code])
    unlisted = len(verdict.findings) - len(others)
    yield f"In {fmt.plural(unlisted, 'row')} above, not every case passed. {word}" if unlisted else word


def _next_commands(judged: JudgedBatch, news: "BatchNews | None", options: RunOptions, console: Console) -> list[str]:
    """Point at the Run that matters most: one that failed a gate, got worse, won, or has a failure, in that order."""
    moved = [change for change in news.changes if change.tested["fixed"] or change.tested["broken"]] if news else []
    candidates = [each.run["id"] for each in judged.verdict.findings if each.is_gate and each.exit_code]
    candidates += [change.run_id for change in moved if change.tested["verdict"] == "worse"]
    candidates += [lead.leader["id"] for lead in news.leads] if news else []
    candidates += [failure.run["id"] for failure in judged.failures]
    run_id = candidates[0] if candidates else judged.runs[0]["id"]
    report = shown(options.html) if options.html else console.command_line("view", "--open")
    lines = [f"Every case:  {console.command_line('show', run_id)}", f"The report:  {report}"]
    if moved:
        change = max(moved, key=lambda each: (each.tested["verdict"] != "inconclusive", each.run_id == run_id))
        lines.insert(0, f"The change:  {console.command_line('compare', change.previous_id, change.run_id)}")
    return lines


def _interrupted_lines(result: BatchResult, options: RunOptions, console: Console, how_to_resume: str) -> Iterator[str]:
    """Yield the figures so far, where they are kept, and how to go on."""
    summaries = result.judged.runs
    finished = sum(summary["result_count"] for summary in summaries)
    expected = sum(summary["expected"] for summary in summaries)
    yield from blocks_lines(batch_blocks(summaries), console.screen)
    yield ""
    yield f"Interrupted, with {finished:,} of {expected:,} finished."
    if options.store:
        yield f"They are kept in {', '.join(result.run_ids)}, marked as cancelled."
        if summaries[0]["kind"] == "full":  # a rescore cannot be resumed
            yield f"To execute only the rest:  {fmt.visible(how_to_resume)}"
