"""`evalstand compare`: two Runs or Experiments, paired case by case."""

from dataclasses import replace
from typing import Any

import click

from evalstand.base.errors import UsageError, choices
from evalstand.cli.common import Invocation, command
from evalstand.record.reader import SlotReader
from evalstand.report.blocks import Heading, Text
from evalstand.report.markdown_text import markdown_lines
from evalstand.report.pages.compare import compare_page
from evalstand.report.side_by_side import changed_case_texts
from evalstand.results.compare import compare as compare_sides
from evalstand.results.facts import FactReader
from evalstand.results.sample import Sample, named_sample
from evalstand.terminal.pages import page_lines

_CASES_SHOWN = 10


@command("evalstand compare gpt-4o-mini claude-haiku --eval routing")
@click.argument("a", required=False)
@click.argument("b", required=False)
@click.option("-e", "--experiment", metavar="NAME", help="Whose Runs `latest` and `previous` mean.")
@click.option("--eval", "evals", multiple=True, metavar="NAME", help="Only these Evals.")
@click.option("--full", is_flag=True, help="List every broken and fixed case.")
@click.option("--output", type=click.Choice(["terminal", "markdown"]), default="terminal", help="How to print it.")
def compare(
    invocation: Invocation,
    a: str | None,
    b: str | None,
    experiment: str | None,
    evals: tuple[str, ...],
    full: bool,
    output: str,
) -> None:
    """Say whether B is better than A. Each is a Run, or an Experiment's current results.

    With neither, it compares the latest two Runs of one Experiment; with only a Run, that Run with the latest.
    It exits with 0 whatever differs, and with 2 when the comparison is refused.
    """
    catalog = invocation.catalog()
    if b is None and any(run.header.name == a for run in catalog.published):
        a, experiment = None, a
    with SlotReader(catalog) as slots:
        reader = FactReader(slots)
        sides = [named_sample(reader, invocation.project, "previous" if a is None else a, experiment)]
        if b is None:
            b, experiment = "latest", experiment or sides[0].name
        sides.append(named_sample(reader, invocation.project, b, experiment))
        first, second = _narrowed(sides, evals)
        comparison = compare_sides(first, second)
        if not comparison["shared_cases"]:
            raise UsageError(_why_nothing_is_shared(comparison, first, second))
        invocation.emit(comparison)
        if invocation.as_json:
            return
        most = None if full else _CASES_SHOWN
        page = compare_page(comparison, changed_case_texts(slots, comparison, most), most)
    if output == "markdown":
        invocation.say(markdown_lines([Heading(page.title), *map(Text, page.facts), *page.blocks]))
    else:
        invocation.say(page_lines(page, invocation.screen))


def _narrowed(sides: list[Sample], evals: tuple[str, ...]) -> list[Sample]:
    known = sorted({name for side in sides for name in side.evals})
    for name in sorted(set(evals) - set(known)):
        raise UsageError(f"Neither side has an Eval {name!r}. {choices(name, known, 'Evals')}")
    return [
        replace(side, evals={n: each for n, each in side.evals.items() if not evals or n in evals}) for side in sides
    ]


def _why_nothing_is_shared(comparison: Any, a: Sample, b: Sample) -> str:
    if not comparison["by_eval"]:
        has = [", ".join(map(repr, side.evals)) or "none of those named" for side in (a, b)]
        return (
            f"The two share no Eval: A has {has[0]}, and B has {has[1]}. "
            "To compare two systems, declare them as Experiments over one Eval."
        )
    counts = {
        key: sum(len(each[key]) for each in comparison["by_eval"].values())
        for key in ("edited", "only_a", "only_b", "unmeasured")
    }
    return (
        f"The two share no measured case: {counts['edited']:,} were edited, {counts['only_a']:,} are only in A, "
        f"{counts['only_b']:,} only in B, and {counts['unmeasured']:,} went unmeasured. Run both on the same cases."
    )
