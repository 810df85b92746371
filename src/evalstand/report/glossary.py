"""The terms that a report uses, each with its meaning. The About page lists them, and docs/glossary.md repeats them."""

from typing import NamedTuple

from evalstand.report import paths
from evalstand.report.blocks import Block, Column, Heading, Table


class Term(NamedTuple):
    """One entry of the glossary."""

    name: str
    meaning: str
    titles: tuple[str, ...] = ()  # of the columns and figures that it explains, apart from its own name

    @property
    def anchor(self) -> str:
        """Its id on the About page. It has the prefix of a note's headings, which a single file scrolls to."""
        return f"h-term-{paths.key_of(self.name)}"

    @property
    def link(self) -> str:
        return f"{paths.ABOUT}#{self.anchor}"


TERMS = (
    Term("Case", "One input, with the answer that is expected, if there is one."),
    Term("Task", "The function that answers a case. It calls the system under test."),
    Term("Scorer", "A function that judges an output: pass or fail, or a value from 0 to 1."),
    Term("Judge", "A scorer that asks a model. It is “unchecked” until it has been held against labels."),
    Term("Eval", "Cases, a task and scorers, under one name."),
    Term("Experiment", "The conditions that Evals run under: a model, a prompt or an agent."),
    Term("Run", "One recorded execution of an Experiment. The Runs of one command are a Batch."),
    Term(
        "Result",
        "What one try at a case gave: an output, scores and a trace. It is also called an Attempt.",
        ("Results", "Attempt", "Attempts"),
    ),
    Term(
        "Status",
        "“pass” or “fail” by the scorers; “error” if the task crashed; “scored” if there is only a value; "
        "“unmeasured” if every scorer broke; “skipped” if none applied; “not-recorded” if it never ran.",
    ),
    Term("Trace", "The steps and model calls of one result, with their time and cost."),
    Term("Record", "The folder that holds every Run. The report is built from it."),
    Term(
        "Current, stale",
        "A result is current until a file, a case or a setting that it used changes. Then it is stale.",
    ),
    Term("Carried", "Taken from an earlier Run, since nothing that it used had changed."),
    Term(
        "Pass rate",
        "The share of the cases that pass. A crash counts as a fail. Where some were not measured, "
        "it says how many were.",
    ),
    Term(
        "95% interval",
        "The range that a rate or a mean would probably settle in, with more cases of the same kind.",
        ("Mean (95%)", "Result (95%)", "Value (95%)", "B minus A (95%)"),
    ),
    Term("Rank", "It counts what is missing as 0, so that failing to answer hard cases cannot win.", ("#",)),
    Term(
        "Verdict",
        "Paired on the cases that both sides have. It is “better” or “worse” when p is under 0.05, and otherwise "
        "“inconclusive”, which does not mean that the two are equal.",
        ("Against the leader", "B against A"),
    ),
    Term("p", "How often chance alone would give so large a difference. Among many, it is corrected for their number."),
    Term(
        "Fixed, broken",
        "A fixed case failed before and passes now. A broken one passed before and fails now.",
        ("Fixed", "Broken", "Fixed in B", "Broken in B"),
    ),
    Term("Slice", "The cases that share one value of their metadata, such as a language."),
    Term(
        "Gate", "A limit that a Run must meet, or the command fails. A baseline is the earlier Run that it is held to."
    ),
    Term(
        "Label",
        "A reviewer's own pass or fail for an output. A false pass was passed by the scorer and labelled fail; "
        "a false fail is the reverse.",
        ("Agrees", "False passes", "False fails"),
    ),
    Term("Kappa", "How well a scorer agrees with the labels: 1 is perfect, and 0 is no better than chance."),
    Term(
        "Cost per case",
        "What the system itself spends on one case, with nothing cached. Judges and other calls that only "
        "evaluate it are counted apart.",
        ("Evaluation per case",),
    ),
    Term("-", "Unknown, and never zero."),
)

_BY_TITLE = {term.name: term for term in TERMS} | {title: term for term in TERMS for title in term.titles}


def term_for(title: str) -> Term | None:
    """Return the Term that explains a column's or a figure's title, if there is one."""
    return _BY_TITLE.get(title) or _BY_TITLE.get(title.removesuffix(" (95%)"))


def glossary_blocks() -> list[Block]:
    rows = [(term.name, term.meaning) for term in TERMS]
    return [Heading("Glossary"), Table([Column("Term", "term"), Column("Meaning", "prose")], rows)]
