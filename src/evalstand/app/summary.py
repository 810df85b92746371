"""Print a Batch for a person: its progress while it runs, and its summary once it has ended."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress

from evalstand.app.batch import BatchResult, Caller
from evalstand.app.console import BatchOutput, Console
from evalstand.app.options import RunOptions
from evalstand.base.files import shown
from evalstand.base.project import Project
from evalstand.report import formatting as fmt
from evalstand.report.pages.batch import batch_blocks
from evalstand.report.verdicts import finding_texts, verdict_word
from evalstand.results.documents import PlannedEval
from evalstand.runner.request import BatchRequest
from evalstand.runner.workspace import Workspace
from evalstand.terminal.attempts import brief_lines
from evalstand.terminal.pages import blocks_lines, page_lines
from evalstand.terminal.progress import ProgressDisplay
from evalstand.terminal.text import wrapped

_VERDICT_STYLES = ("pass", "fail", "error")  # by exit code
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
    """Yield the first failures, the figures, what the gates found, and where to look next."""
    screen, judged = console.screen, result.judged
    if not options.quiet:
        for failure, summary in judged.failures:
            yield ""
            yield from brief_lines(failure, summary, screen)
    yield from blocks_lines(batch_blocks(judged.runs), screen)
    yield ""
    for finding in finding_texts(judged.verdict):
        yield from wrapped(finding.text, screen)
    yield screen.styled(f"{verdict_word(judged.verdict)}.", _VERDICT_STYLES[judged.verdict.exit_code])
    if options.store and not options.quiet:
        run_to_open = judged.failures[0].run if judged.failures else judged.runs[0]
        report = shown(options.html) if options.html else console.command_line("view", "--open")
        yield ""
        yield f"Every case:  {console.command_line('show', run_to_open['id'])}"
        yield f"The report:  {report}"
    if result.seconds_parallel_would_save >= _SECONDS_WORTH_SAVING and not options.quiet:
        saving = fmt.duration(round(result.seconds_parallel_would_save) * 1000)
        yield from wrapped(f"The Experiments ran one after another. --parallel would save about {saving}.", screen)


def _interrupted_lines(result: BatchResult, options: RunOptions, console: Console, how_to_resume: str) -> Iterator[str]:
    """Yield the figures so far, where they are kept, and how to go on."""
    summaries = result.judged.runs
    finished = sum(summary["result_count"] for summary in summaries)
    expected = sum(summary["expected"] for summary in summaries)
    yield from blocks_lines(batch_blocks(summaries), console.screen)
    yield ""
    yield f"Interrupted, with {finished:,} of {expected:,} finished."
    if options.store:
        yield f"They are kept in {', '.join(result.run_ids)}, sealed as cancelled."
        if summaries[0]["kind"] == "full":  # a rescore cannot be resumed
            yield f"To execute only the rest:  {fmt.visible(how_to_resume)}"
