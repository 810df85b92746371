"""What people's labels say, as blocks: the corrected pass rate, each scorer's agreement, and the disagreements."""

from collections.abc import Sequence
from shlex import quote

from evalstand.report import formatting as fmt
from evalstand.report import paths
from evalstand.report.blocks import Block, Cell, Column, Heading, Table, Text
from evalstand.report.headlines import BY_PASS_RATE, agreement_text, is_unchecked_judge
from evalstand.report.tables import TitledEval
from evalstand.results.correction import FEWEST_SAMPLED
from evalstand.results.documents import Agreement, AgreementChange, EvalSummary, Interval, RunDetails

_MOST_TAGS = 12
_MOST_LABELLERS = 6
_MOST_UNFOLDED = 10  # disagreements. More would push the table of cases far down the page
_WHOLE_CASE = "(the case's status)"


def label_blocks(evals: Sequence[TitledEval]) -> list[Block]:
    """Return what the labels say of some Evals, or nothing if they have none."""
    labelled = [each for each in evals if each.figures["human"]]
    humans = [human for each in evals if (human := each.figures["human"])]
    sentences = [human_sentence(each) for each in labelled]
    blocks: list[Block] = [Text(sentence) for sentence in sentences if sentence]
    rows = [[Cell(each.title), *row] for each in labelled for row in _agreement_rows(each.figures)]
    if rows:
        columns = [
            Column("Eval"),
            Column("Scorer"),
            Column("Agrees", "number"),
            Column("Kappa", "number"),
            Column("False passes (95%)", "number"),
            Column("False fails (95%)", "number"),
        ]
        blocks.append(Table(columns, rows) if len(evals) > 1 else Table(columns[1:], [row[1:] for row in rows]))
        blocks.append(
            Text("False passes are of the outputs labelled fail, and false fails of those labelled pass.", "note")
        )
    scorers = (scorer for each in labelled for scorer in each.figures["by_scorer"].values())
    if any(scorer.get("agreement") and "position_consistency" in scorer for scorer in scorers):
        blocks.append(Text("Of a pair, a pass means that this output is the better. A judge's tie is a miss.", "note"))
    if labellers := sorted({name for human in humans for name in human["labellers"]}):
        blocks.append(Text(f"Source of the labels: {fmt.some(labellers, _MOST_LABELLERS)}.", "note"))
    for each, human in zip(labelled, humans, strict=True):
        if human["tags"]:
            tags = [f"{tag} {count:,}" for tag, count in human["tags"].items()]
            blocks.append(Text(f"{each.title}, kinds of failure by tag: {fmt.some(tags, _MOST_TAGS)}."))
    return blocks


def human_sentence(titled: TitledEval) -> str:
    """Give the pass rate as the labels correct it, or say how many more labels that takes."""
    human = titled.figures["human"]
    if not human or not human["labelled"]:
        return ""
    if human["pass_rate"] is None:
        more = f"{human['needed']:,} more {'is' if human['needed'] == 1 else 'are'} needed"
        return (
            f"{titled.title}: {fmt.plural(human['labelled'], 'output')} labelled, {human['sampled']:,} of them in the "
            f"random sample. To correct the pass rate, {more}: evalstand review --sample {FEWEST_SAMPLED}"
        )
    own = BY_PASS_RATE.of(titled.figures)["value"]
    scorers = "" if own is None else f", where the scorers pass {fmt.percent(own)}"
    labels = fmt.plural(human["sampled"], "random label")
    return (
        f"{titled.title}: corrected by {labels}, {fmt.percent(human['pass_rate'])} "
        f"pass (95% interval {fmt.interval(human['pass_rate_interval'], 'percent')}){scorers}."
    )


def _agreement_rows(figures: EvalSummary) -> list[list[Cell]]:
    by_name = {name: scorer.get("agreement") for name, scorer in figures["by_scorer"].items()}
    if sum(scorer["judged"] > 0 for scorer in figures["by_scorer"].values()) > 1 and figures["human"]:
        by_name[_WHOLE_CASE] = figures["human"]["agreement"]
    return [[Cell(name), *_agreement_cells(agreement)] for name, agreement in by_name.items() if agreement]


def _agreement_cells(agreement: Agreement) -> list[Cell]:
    true_pass, false_pass = agreement["true_pass"], agreement["false_pass"]
    false_fail, true_fail = agreement["false_fail"], agreement["true_fail"]
    people = agreement["between_people"]
    ceiling = f"between labellers {_kappa_text(people['kappa'])}, on {people['pairs']:,}" if people else ""
    return [
        Cell(agreement_text(agreement), f"{agreement['unsure']:,} unsure" if agreement["unsure"] else ""),
        Cell(_kappa_text(agreement["kappa"]), ceiling),
        _error_cell(
            false_pass, false_pass + true_fail, agreement["false_pass_rate"], agreement["false_pass_rate_interval"]
        ),
        _error_cell(
            false_fail, false_fail + true_pass, agreement["false_fail_rate"], agreement["false_fail_rate_interval"]
        ),
    ]


def _kappa_text(kappa: float | None) -> str:
    return fmt.UNKNOWN if kappa is None else f"{kappa:z.2f}"


def _error_cell(wrong: int, total: int, rate: float | None, interval: Interval | None) -> Cell:
    return Cell(fmt.percent(rate), f"{wrong:,} of {total:,}", interval=fmt.interval(interval, "percent"))


def unchecked_notes(evals: Sequence[TitledEval]) -> list[Block]:
    """Name the judges that no label has been held against, with the command that checks them."""
    commands: dict[str, str] = {}
    places: dict[str, list[str]] = {}  # where each is unchecked
    for each in evals:
        by_scorer = each.figures["by_scorer"]
        with_verdicts = [name for name, scorer in by_scorer.items() if scorer["judged"]]
        for name in (name for name, scorer in by_scorer.items() if is_unchecked_judge(scorer)):
            places.setdefault(name, []).append(each.title)
            command = f"evalstand review --sample {FEWEST_SAMPLED}"
            if "position_consistency" in by_scorer[name]:
                commands[name] = f"{command} --scorer {quote(name)}"
                continue
            if name not in with_verdicts:
                command = f"give it a threshold=, run again, and then {command}"
            commands[name] = command if with_verdicts in ([name], []) else f"{command} --scorer {quote(name)}"
    checked = {name for each in evals for name, scorer in each.figures["by_scorer"].items() if scorer.get("agreement")}
    notes: list[Block] = []
    for name, command in commands.items():
        judge = "The judge" if name == "judge" else f"The judge {name}"
        where = f" on {fmt.some(places[name], 3)}" if name in checked else ""
        notes.append(Text(f"{judge} is unchecked{where}. To check it: {command}", "note"))
    return notes


def disagreement_blocks(run: RunDetails) -> list[Block]:
    """List each verdict that the labels contradict, with the scorer's reasoning, once for each output."""
    rows: dict[tuple[str | None, ...], list[Cell]] = {}
    for labelled in run["labels"]:
        case = Cell(labelled["case_id"] or fmt.UNKNOWN, link=paths.run_link(run["id"], labelled["ordinal"]))
        for each in labelled["disagreements"]:
            wrong = Cell("false pass" if each["passed"] else "false fail", each["scorer"] or _WHOLE_CASE)
            texts = (each["input"], each["output"], each["reason"], "\n".join(each["notes"]))
            rows.setdefault(
                (labelled["eval"], case.text, each["scorer"], each["output"]), [case, wrong, *map(Cell, texts)]
            )
    if not rows:
        return []
    columns = [
        Column("Case"),
        Column("Verdict", "word"),
        Column("Input", is_optional=True),
        Column("Output", "prose"),
        Column("The scorer's reasoning", "prose"),
        Column("Note", "prose", is_optional=True),
    ]
    folded = fmt.plural(len(rows), "disagreement") if len(rows) > _MOST_UNFOLDED else ""
    return [Heading("Where labels and scorers disagree"), Table(columns, rows.values(), folded)]


def agreement_change_sentence(change: AgreementChange) -> str:
    """Say whether a rescored judge agrees with the labels more often than it did."""
    outcome = {"better": "rose", "worse": "fell", "inconclusive": "did not change by more than chance"}[
        change["verdict"]
    ]
    return (
        f"{change['eval']}: the agreement of {change['scorer']} with the labels {outcome}. It went from "
        f"{change['agreed_before']:,} to {change['agreed_after']:,} of {change['labelled']:,} "
        f"(kappa {_kappa_text(change['kappa_before'])} to {_kappa_text(change['kappa_after'])}; "
        f"{fmt.p_value(change['p_value'])}), with {change['fixed']:,} verdicts fixed and {change['broken']:,} broken."
    )
