"""An output beside the one that `scorers.preference` compared it with, as people are shown the two.

Such a pair has an ordinary label, of that scorer: a pass says that this output is the better, a fail that the other is,
and unsure that neither is.
"""

import json
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from evalstand.base.media import MediaFinder
from evalstand.base.reasoning import answer_of
from evalstand.base.sources import digest
from evalstand.results.documents import AttemptResult, LabelVerdict
from evalstand.results.json_data import value_text

PairChoice: TypeAlias = Literal["A", "B", "tie"]


@dataclass(frozen=True)
class Pair:
    """Two outputs for one case, in an order that does not tell whose is whose."""

    key: str  # of its labels. It changes with either output
    texts: tuple[str, str]  # A and B
    is_own_first: bool
    value: float  # the judge's: 1 if this output won in both orders

    def label_for(self, choice: PairChoice) -> LabelVerdict:
        if choice == "tie":
            return "unsure"
        return "pass" if (choice == "A") == self.is_own_first else "fail"

    def choice_for(self, label: LabelVerdict) -> PairChoice:
        if label == "unsure":
            return "tie"
        return "A" if (label == "pass") == self.is_own_first else "B"


def pairs_of(key: str, result: AttemptResult) -> dict[str, Pair]:
    """Return the pairs that a model judged, by scorer. `key` is the `label_key` of the result."""
    pairs = {}
    for score in result["scores"]:
        metadata, value = score["metadata"], score["value"]
        if value is None or not metadata.keys() >= {"rival_output", "choices"}:
            continue
        hashed = digest(json.dumps([key, metadata["rival_output"]], sort_keys=True).encode())
        is_own_first, finder = int(hashed[-1], 16) % 2 == 0, MediaFinder()  # that digit is not in the key
        outputs = [result["output"], metadata["rival_output"]]
        first, second = (_text(finder, each) for each in (outputs if is_own_first else reversed(outputs)))
        pairs[score["scorer_name"]] = Pair(
            f"{key.partition('-')[0]}-{hashed[:12]}", (first, second), is_own_first, value
        )
    return pairs


def _text(finder: MediaFinder, output: Any) -> str:
    """Return an output as the judge saw it. Reasoning is left out, which would also tell a reasoning model's apart."""
    return value_text(finder.without_media(answer_of(output)))
