"""What `scorers.preference` found, as blocks: who is better, and the signs of a biased judge."""

from collections.abc import Sequence

from evalstand.report import formatting as fmt
from evalstand.report.blocks import Block, Text
from evalstand.report.headlines import gaps_note
from evalstand.report.tables import TitledEval
from evalstand.results.documents import ScorerFigures, Share

_VERDICT_WORDS = {
    "better": "is better than",
    "worse": "is worse than",
    "inconclusive": "cannot be told apart from",
    None: "was compared with",
}


def preference_blocks(evals: Sequence[TitledEval]) -> list[Block]:
    """Return a verdict for each scorer of pairs, and under it how its judge behaved."""
    blocks: list[Block] = []
    for titled in evals:
        for name, scorer in titled.figures["by_scorer"].items():
            if "position_consistency" in scorer:
                blocks.append(Text(_verdict_sentence(titled.title, name, scorer)))
                blocks += [Text(_bias_sentence(scorer), "note")] if scorer["is_judge"] else []
    return blocks


def _verdict_sentence(title: str, name: str, scorer: ScorerFigures) -> str:
    figure, rival = scorer["headline"], scorer["against"] or "the given outputs"
    interval = f"95% interval {fmt.interval(figure['interval'], 'percent')}"
    rate = fmt.with_remarks(fmt.percent(figure["value"]), interval, gaps_note(figure))
    return f"By {name}, {title} {_VERDICT_WORDS[scorer['verdict']]} {rival}: a win rate of {rate}."


def _bias_sentence(scorer: ScorerFigures) -> str:
    return (
        f"The judge said the same in both orders for {fmt.percent(scorer['position_consistency'])} of the pairs. "
        f"The output shown first won {_share_text(scorer['first_won'])}, "
        f"and the longer one {_share_text(scorer['longer_won'])}."
    )


def _share_text(share: Share) -> str:
    rate = fmt.percent(share["rate"]) if share["of"] else ""
    return fmt.with_remarks(f"{share['count']:,} of {fmt.plural(share['of'], 'verdict')}", rate)
