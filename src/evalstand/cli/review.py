"""`evalstand review`: label outputs in the terminal or in a spreadsheet, and say what the labels show."""

import asyncio
from collections.abc import Sequence
from getpass import getuser
from pathlib import Path
from typing import TypedDict

import click

from evalstand.base.errors import UsageError, choices
from evalstand.base.files import shown
from evalstand.base.git import Git, GitMissing
from evalstand.cli.common import COUNT, FILE, Invocation, command, experiments_option
from evalstand.record.names import fits
from evalstand.record.reader import SlotReader
from evalstand.report import formatting as fmt
from evalstand.report.agreement_tables import label_blocks
from evalstand.report.tables import TitledEval
from evalstand.results.choosing import chosen_evals
from evalstand.results.documents import EvalSummary
from evalstand.results.facts import FactReader
from evalstand.results.labels import Label, LabelPlace, LabelSet, labels_folder, save_labels
from evalstand.results.reviewing import ReviewedResult, can_be_checked, review_queue, sample_order
from evalstand.results.sample import EvalSample
from evalstand.results.summaries import eval_summary
from evalstand.terminal.pages import blocks_lines


class ReviewedEval(EvalSummary):
    """An Eval's figures, with whose they are."""

    experiment: str
    eval: str


class ReviewOutput(TypedDict):
    """What `review --json` prints."""

    rows: int  # written to a sheet
    labels: int  # stored
    evals: list[ReviewedEval]


@command("evalstand review --sample 50")
@click.argument("run", required=False)
@experiments_option
@click.option("--eval", "evals", multiple=True, metavar="NAME", help="Only these Evals (globs too).")
@click.option("--sample", "size", type=COUNT, metavar="N", help="Only a random N cases of each Eval.")
@click.option(
    "--scorer", metavar="NAME", help="Answer this scorer's question, and not whether the whole output passes."
)
@click.option("--by", metavar="NAME", help="Who gives the labels. [default: Git's user.name]")
@click.option("--out", type=FILE, metavar="FILE", help="Write a CSV sheet to fill in.")
@click.option("--from", "source", type=FILE, metavar="FILE", help="Store the labels of a sheet or the report's file.")
def review(
    invocation: Invocation,
    run: str | None,
    experiments: tuple[str, ...],
    evals: tuple[str, ...],
    size: int | None,
    scorer: str | None,
    by: str | None,
    out: Path | None,
    source: Path | None,
) -> int:
    """Label the current outputs, or a Run's, without seeing the scorers' verdicts.

    The labels show whether a judge is right, and correct the pass rate. They are kept in labels/, for Git.
    """
    if source and (out or size):
        raise UsageError(
            f"--from reads labels, and {'--out' if out else '--sample'} chooses outputs. Give one of them."
        )
    if by is not None and not by.strip():
        raise UsageError("--by needs a name.")
    project, code = invocation.project, 0
    project.settings()  # a mistake there could send the labels to another folder
    folder, person = labels_folder(project), by.strip() if by else _own_name(project.root)
    given: list[Label] = []
    with SlotReader(invocation.catalog()) as slots:
        reader = FactReader(slots, labels=LabelSet.of_project(project))
        chosen = chosen_evals(reader, project, run, experiments)
        samples = _with_scorer(_named(chosen.evals, evals), scorer)
        if source:
            given = _store(invocation, source, reader, by=by and by.strip(), person=person, scorer=scorer)
        else:
            queue = review_queue(samples, size, scorer)
            if not queue:
                raise UsageError("There is no output to label: every case crashed, or never ran.")
            if out:
                _write(invocation, out, reader, queue, person, scorer)
                return 0
            stored = reader.labels.by_place
            queue = [
                each
                for each in queue
                if LabelPlace(each.result["eval"], each.key_for(scorer), scorer, person) not in stored
            ]
            if queue:
                given, code = _ask(invocation, queue, folder, person, scorer)
            else:
                has_more = size is not None and any(len(list(sample_order(each.facts))) > size for each in samples)
                more = " A larger --sample gives more." if has_more else ""
                invocation.say([fmt.visible(f"{person} has labelled all of these.{more}")])
        reader.labels = LabelSet.of_project(project)
        _show_figures(invocation, samples, len(given))
    return code


def _own_name(root: Path) -> str:
    try:
        name = Git(root).ask("config", "user.name")
    except GitMissing:
        name = None
    try:
        return (name or "").strip() or getuser()
    except (KeyError, OSError):  # as in a container whose user has no name
        return "unnamed"


def _named(samples: list[EvalSample], patterns: Sequence[str]) -> list[EvalSample]:
    known = sorted({each.basis.eval.name for each in samples})
    wanted = set() if patterns else set(known)
    for pattern in patterns:
        fitting = {name for name in known if fits(name, pattern)}
        if not fitting:
            raise UsageError(f"These results have no Eval {pattern!r}. {choices(pattern, known, 'Evals')}")
        wanted |= fitting
    return [each for each in samples if each.basis.eval.name in wanted]


def _with_scorer(samples: list[EvalSample], scorer: str | None) -> list[EvalSample]:
    if scorer is None:
        return samples
    judging = [[name for name, of in each.tally.figures["by_scorer"].items() if can_be_checked(of)] for each in samples]
    known = sorted({name for names in judging for name in names})
    if scorer not in known:
        hint = choices(scorer, known, "scorers with verdicts") if known else "A judge gives verdicts with threshold=."
        raise UsageError(f"No scorer {scorer!r} gave a verdict to check. {hint}")
    return [each for each, names in zip(samples, judging, strict=True) if scorer in names]


def _write(
    invocation: Invocation, out: Path, reader: FactReader, queue: list[ReviewedResult], person: str, scorer: str | None
) -> None:
    from evalstand.interop.label_sheets import write_sheet

    write_sheet(out, reader, queue, person, scorer)
    next_command = invocation.command_line("review", "--from", shown(out))
    noun, words = ("pair", "A, B or tie") if queue[0].pair_for(scorer) else ("output", "pass, fail or unsure")
    invocation.say(
        [
            f"Wrote {fmt.plural(len(queue), noun)} to {shown(out)}. Under `label`, put {words}.",
            f"Then:  {next_command}",
        ]
    )
    invocation.emit(ReviewOutput(rows=len(queue), labels=0, evals=[]))


def _store(
    invocation: Invocation, source: Path, reader: FactReader, *, by: str | None, person: str, scorer: str | None
) -> list[Label]:
    """Store the labels of a file, all or none, and return them. One that is stored already keeps its time."""
    from evalstand.interop.label_sheets import read_given_labels

    labels = read_given_labels(source, reader, by=by, default_by=person, scorer=scorer)
    if not labels:
        raise UsageError(f"{shown(source)} has no label yet. Fill in its column `label`, and save it.")
    stored = reader.labels.by_place
    changed = [label for label in labels if label.place not in stored or stored[label.place].data() != label.data()]
    # The report's file has all that a browser ever gave, and must not undo a correction that was made since.
    newer = [label for label in changed if label.place not in stored or stored[label.place].at <= label.at]
    folder = labels_folder(invocation.project)
    save_labels(folder, newer)
    same = f" {len(labels) - len(changed):,} of them had been stored before." if len(changed) < len(labels) else ""
    if len(newer) < len(changed):
        same += f" For {len(changed) - len(newer):,} of them, a later label by the same person stands."
    people = fmt.visible(fmt.some(sorted({label.by for label in labels}), 3))
    invocation.say([f"Stored {fmt.plural(len(labels), 'label')} by {people} in {shown(folder)}/.{same}"])
    return labels


def _ask(
    invocation: Invocation, queue: list[ReviewedResult], folder: Path, person: str, scorer: str | None
) -> tuple[list[Label], int]:
    """Ask for labels in the terminal, and return them with the exit code."""
    if not invocation.is_interactive:
        raise UsageError("review needs a terminal. Without one, write a sheet to fill in: --out sheet.csv")
    from evalstand.terminal.interactive.labelling import LabellingView
    from evalstand.terminal.interactive.shell import Shell

    shell, view = Shell(has_colour=invocation.screen.has_colour), LabellingView(queue, folder, person, scorer)
    shell.views.append(view)
    code = asyncio.run(shell.run())
    invocation.say([fmt.visible(f"Stored {fmt.plural(len(view.given), 'label')} by {person} in {shown(folder)}/.")])
    return view.given, code


def _show_figures(invocation: Invocation, samples: list[EvalSample], stored: int) -> None:
    evals: list[ReviewedEval] = [
        {**eval_summary(each), "experiment": each.basis.run.header.name, "eval": each.basis.eval.name}
        for each in samples
    ]
    titled = [TitledEval(fmt.title(each["experiment"], each["eval"]), each) for each in evals]
    invocation.say(blocks_lines(label_blocks(titled), invocation.screen))
    invocation.emit(ReviewOutput(rows=0, labels=stored, evals=evals))
