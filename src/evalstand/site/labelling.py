"""What the page for labelling needs of one Eval. Each output points into a Run's own rows, so no text is stored twice.

static/labelling.js reads it. The outputs are in the order of `review --sample`, so that labels are a random sample.
Only a pair has its texts here, since no row holds them as its judge saw them.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NotRequired, TypedDict

from evalstand.report import formatting as fmt
from evalstand.report.blocks import ShardScripts
from evalstand.results.labels import Label
from evalstand.results.pairs import PairChoice
from evalstand.results.reviewing import ReviewedResult, review_queue
from evalstand.results.sample import EvalSample

MOST_CASES = 200  # of each Eval under each Experiment
_MOST_PAIR_TEXT = 30_000  # characters


class QueuedPair(TypedDict):
    """Two outputs to choose between."""

    texts: list[str]  # A and B
    own: PairChoice  # the one that a pass says is the better


class QueuedOutput(TypedDict):
    """One output to label, or one pair that it is in."""

    key: str
    case_id: str
    experiment: str
    shard: int  # its place in the queue's `shards`
    ordinal: int
    scorers: list[str]  # those that gave it a verdict, or the one that judged the pair
    labelled: list[tuple[str, str]]  # who has a label of it in the project, and for which scorer; "" is the whole
    pair: NotRequired[QueuedPair]


class LabelQueue(TypedDict):
    """The data of one Eval's script."""

    eval: str
    is_cut: bool  # whether the Eval has more cases than these
    shards: list[ShardScripts]
    outputs: list[QueuedOutput]


def label_queue(samples: Sequence[EvalSample], scripts_of: Callable[[str], list[ShardScripts]]) -> LabelQueue:
    """Return the first outputs of one Eval under some Experiments. `scripts_of` says where a Run's cases are."""
    reader, name = samples[0].reader, samples[0].basis.eval.name
    labels = reader.labels.of_eval(name)
    shards: list[ShardScripts] = []
    outputs: dict[tuple[str, ...], QueuedOutput] = {}
    for each in review_queue(samples, MOST_CASES):
        shard = next(one for one in reversed(scripts_of(each.run_id)) if one["start"] <= each.result["ordinal"])
        if shard not in shards:
            shards.append(shard)
        for queued in _queued(each, shards.index(shard), labels):
            outputs.setdefault((queued["key"], *queued["scorers"]), queued)
    is_cut = any(len(sample.facts.case_ids) > MOST_CASES for sample in samples)
    return {"eval": name, "is_cut": is_cut, "shards": shards, "outputs": [outputs[key] for key in sorted(outputs)]}


def _queued(reviewed: ReviewedResult, shard: int, labels: Mapping[str, Sequence[Label]]) -> Iterator[QueuedOutput]:
    """Yield an output, and each pair that it is in. `labels` are the Eval's, by their key."""
    result = reviewed.result

    def queued(key: str, scorers: list[str]) -> QueuedOutput:
        return {
            "key": key,
            "case_id": result["case_id"] or "",
            "experiment": fmt.visible(reviewed.experiment),
            "shard": shard,
            "ordinal": result["ordinal"],
            "scorers": scorers,
            "labelled": [(label.by, label.scorer or "") for label in labels.get(key, ())],
        }

    with_verdicts = [score["scorer_name"] for score in result["scores"] if score["passed"] is not None]
    yield queued(reviewed.key, [name for name in with_verdicts if name not in reviewed.pairs])
    for name, pair in reviewed.pairs.items():
        texts = [fmt.visible(fmt.shortened(text, _MOST_PAIR_TEXT)) for text in pair.texts]
        yield {**queued(pair.key, [name]), "pair": {"texts": texts, "own": pair.choice_for("pass")}}
