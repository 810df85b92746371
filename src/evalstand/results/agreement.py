"""An Eval's results against people's labels: how often each scorer is right, and what people would say of them all."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import NamedTuple

from evalstand.results.correction import FEWEST_SAMPLED, Stratum, corrected_rate, kappa
from evalstand.results.documents import (
    Agreement,
    AgreementChange,
    AttemptResult,
    BetweenPeople,
    Disagreement,
    EvalSummary,
    HumanFigures,
    Interval,
    LabelledResult,
)
from evalstand.results.json_data import one_line_text
from evalstand.results.labels import Label, LabelState, consensus
from evalstand.results.reviewing import (
    ReviewedResult,
    can_be_checked,
    results_with_keys,
    sample_order,
    sampled_rows,
    verdict_of_scorer,
)
from evalstand.results.sample import EvalSample
from evalstand.results.statistics import Z_95, mcnemar, rounded, rounded_p, wilson

_MOST_TEXT = 600  # characters of a text in a list of disagreements


class _Held(NamedTuple):
    """A verdict on one output, with the labels that it is held against."""

    reviewed: ReviewedResult
    passed: bool
    labels: list[Label]

    @property
    def label(self) -> LabelState:
        return consensus(label.label for label in self.labels)

    @property
    def is_wrong(self) -> bool:
        return self.label == ("fail" if self.passed else "pass")


class LabelledEval:
    """The results of one Eval that have labels."""

    def __init__(self, sample: EvalSample) -> None:
        self._sample = sample
        self._labels = sample.reader.labels.of_eval(sample.basis.eval.name)
        self._results = results_with_keys(sample, self._labels)
        # A case that gave the same output in several repeats was labelled once, and counts once.
        distinct = {(each.result["case_id"], *each.keys): each for each in reversed(self._results)}
        self._distinct = sorted(distinct.values(), key=lambda each: each.row)
        by_scorer = sample.tally.figures["by_scorer"]
        self._with_verdicts = [name for name, scorer in by_scorer.items() if scorer["judged"]]
        self.scorers = [name for name, scorer in by_scorer.items() if can_be_checked(scorer)]

    def __bool__(self) -> bool:
        return bool(self._results)

    def _labels_of(self, reviewed: ReviewedResult, scorer: str | None) -> list[Label]:
        return [label for label in self._labels.get(reviewed.key_for(scorer), ()) if label.scorer == scorer]

    def _all_labels_of(self, reviewed: ReviewedResult) -> list[Label]:
        return [label for key in reviewed.keys for label in self._labels.get(key, ())]

    def _held(self, reviewed: ReviewedResult, scorer: str | None) -> _Held | None:
        """Return a scorer's verdict with its labels, or with no scorer, the case's status with the whole output's.

        A label of the whole output speaks of a scorer only if no other gives verdicts. Of a pair, a judge that
        ties has missed whichever output people chose.
        """
        result, labels = reviewed.result, self._labels_of(reviewed, scorer)
        if scorer is None:
            passed = result["status"] == "pass" if result["status"] in ("pass", "fail") else None
        elif pair := reviewed.pair_for(scorer):
            passed = consensus(label.label for label in labels) == "fail" if pair.value == 0.5 else pair.value > 0.5
        else:
            passed = verdict_of_scorer(result, scorer)
            if self._with_verdicts == [scorer]:
                people = {label.by for label in labels}
                labels += [label for label in self._labels_of(reviewed, None) if label.by not in people]
        return _Held(reviewed, passed, labels) if labels and passed is not None else None

    def held(self, scorer: str | None) -> list[_Held]:
        return [held for each in self._distinct if (held := self._held(each, scorer))]

    def agreement(self, scorer: str | None) -> Agreement | None:
        """Return how a scorer's verdicts, or with None the cases' statuses, stand to the labels."""
        held = self.held(scorer)
        if not held:
            return None
        counts = Counter((each.passed, each.label) for each in held)
        true_pass, false_pass = counts[True, "pass"], counts[True, "fail"]
        false_fail, true_fail = counts[False, "pass"], counts[False, "fail"]
        false_pass_rate, false_pass_interval = _rate(false_pass, false_pass + true_fail)
        false_fail_rate, false_fail_interval = _rate(false_fail, false_fail + true_pass)
        return {
            "true_pass": true_pass,
            "false_pass": false_pass,
            "false_fail": false_fail,
            "true_fail": true_fail,
            "unsure": counts[True, "unsure"] + counts[False, "unsure"],
            "kappa": kappa(true_pass, false_pass, false_fail, true_fail),
            "false_pass_rate": false_pass_rate,
            "false_pass_rate_interval": false_pass_interval,
            "false_fail_rate": false_fail_rate,
            "false_fail_rate_interval": false_fail_interval,
            "between_people": _between_people(each.labels for each in held),
        }

    def human(self) -> HumanFigures:
        """Return what people said of the whole outputs, and what they would say of all of them."""
        facts = self._sample.facts
        states = {each.row: consensus(label.label for label in self._labels_of(each, None)) for each in self._results}
        states = {row: state for row, state in states.items() if state != "unlabelled"}
        order = list(sample_order(facts))
        sampled = sampled_rows(order, states)
        needed = sum(row not in states for row in order[:FEWEST_SAMPLED])
        value = interval = None
        if sampled and not needed:
            value, interval = corrected_rate(*self._strata({row: states[row] for row in sampled}))
        labels = [self._all_labels_of(each) for each in self._distinct]
        tags = Counter(tag for of_one in labels for tag in {tag for label in of_one for tag in label.tags})
        return {
            "labelled": sum(each.row in states for each in self._distinct),
            "sampled": len(sampled),
            "needed": needed,
            "pass_rate": value,
            "pass_rate_interval": interval,
            "agreement": self.agreement(None),
            "between_people": _between_people(self._labels_of(each, None) for each in self._distinct),
            "tags": dict(sorted(tags.items(), key=lambda item: (-item[1], item[0]))),
            "labellers": sorted({label.by for of_one in labels for label in of_one}),
        }

    def _strata(self, sampled: dict[int, LabelState]) -> tuple[list[Stratum], int]:
        """Return the results by the scorers' verdict, and the number of cases. A case's repeats share its weight."""
        facts = self._sample.facts
        recorded = [row for row, run_id in enumerate(facts.origin_run_id) if run_id]
        slots = Counter(facts.case[row] for row in recorded if facts.kind[row] != "retried")

        def stratum_of(row: int) -> str:
            return facts.status[row] if facts.status[row] in ("pass", "fail", "error") else "no verdict"

        weights: dict[str, float] = {}
        for row in recorded:
            weights[stratum_of(row)] = weights.get(stratum_of(row), 0) + 1 / (slots[facts.case[row]] or 1)
        votes, whole = Counter((stratum_of(row), state) for row, state in sampled.items()), sum(weights.values())
        strata = [
            Stratum(weight / whole, votes[name, "pass"], votes[name, "fail"], votes[name, "unsure"])
            for name, weight in weights.items()
            if name != "error"
        ]
        return strata, len(slots)

    def added_to(self, summary: EvalSummary) -> EvalSummary:
        """Return the Eval's summary with what the labels say of it and of each scorer."""
        by_scorer = summary["by_scorer"].copy()
        for name in self.scorers:
            by_scorer[name] = {**by_scorer[name], "agreement": self.agreement(name)}
        return {**summary, "by_scorer": by_scorer, "human": self.human()}

    def changes_since(self, earlier: "LabelledEval") -> list[AgreementChange]:
        return _agreement_changes(self._sample.basis.eval.name, earlier, self)

    def results(self) -> list[LabelledResult]:
        """Return each labelled result with its labels, and the verdicts that they contradict."""
        return [
            {
                "eval": each.result["eval"],
                "case_id": each.result["case_id"],
                "ordinal": each.result["ordinal"],
                "labels": [label.data() for label in self._all_labels_of(each)],
                "disagreements": self._disagreements(each),
            }
            for each in self._results
        ]

    def _disagreements(self, reviewed: ReviewedResult) -> list[Disagreement]:
        # With one scorer, the status is its verdict, and would be listed twice.
        judges = self.scorers if len(self._with_verdicts) <= 1 else [None, *self.scorers]
        wrong = [(name, held) for name in judges if (held := self._held(reviewed, name)) and held.is_wrong]
        return [
            {
                "scorer": name,
                "passed": held.passed,
                "input": one_line_text(reviewed.result["input"])[:_MOST_TEXT],
                "output": one_line_text(reviewed.result["output"])[:_MOST_TEXT],
                "reason": reasoning_in(reviewed.result, name),
                "notes": [label.note for label in held.labels if label.note],
            }
            for name, held in wrong
        ]


def reasoning_in(result: AttemptResult, scorer: str | None) -> str:
    """Return why a scorer gave its verdict, or with None, why each scorer with a verdict did."""
    reasons = []
    for score in result["scores"]:
        reason = score["metadata"].get("reason")
        is_wanted = score["scorer_name"] == scorer if scorer else score["passed"] is not None
        if reason and is_wanted:
            reasons.append(one_line_text(reason) if scorer else f"{score['scorer_name']}: {one_line_text(reason)}")
    return "\n".join(reasons)


def _rate(count: int, total: int) -> tuple[float | None, Interval | None]:
    if not total:
        return None, None
    return rounded(count / total), [rounded(bound) for bound in wilson(count / total, total, Z_95)]


def _between_people(by_output: Iterable[Sequence[Label]]) -> BetweenPeople | None:
    """Return the agreement of every two people who gave a verdict on the same output."""
    counts: Counter[tuple[str, str]] = Counter()
    for labels in by_output:
        decided = sorted((label for label in labels if label.label != "unsure"), key=lambda label: label.by)
        counts.update((first.label, second.label) for first, second in combinations(decided, 2))
    if not counts:
        return None
    both_pass, both_fail = counts["pass", "pass"], counts["fail", "fail"]
    return {
        "pairs": counts.total(),
        "agreed": both_pass + both_fail,
        "kappa": kappa(both_pass, counts["pass", "fail"], counts["fail", "pass"], both_fail),
    }


def _agreement_changes(eval_name: str, before: LabelledEval, after: LabelledEval) -> list[AgreementChange]:
    """Return whether each scorer agrees with people more often than it did, on the same outputs."""
    changes: list[AgreementChange] = []
    for name in after.scorers:
        earlier_name = name if name in before.scorers or len(before.scorers) != 1 else before.scorers[0]
        was_wrong, is_wrong = _wrong_by_output(before, earlier_name), _wrong_by_output(after, name)
        shared = was_wrong.keys() & is_wrong.keys()
        if not shared:
            continue
        fixed = sum(was_wrong[each] > is_wrong[each] for each in shared)
        broken = sum(was_wrong[each] < is_wrong[each] for each in shared)
        test = mcnemar(fixed, broken, len(shared))
        changes.append(
            {
                "eval": eval_name,
                "scorer": name,
                "labelled": len(shared),
                "agreed_before": len(shared) - sum(was_wrong[each] for each in shared),
                "agreed_after": len(shared) - sum(is_wrong[each] for each in shared),
                "kappa_before": _kappa_of(before.agreement(earlier_name)),
                "kappa_after": _kappa_of(after.agreement(name)),
                "fixed": fixed,
                "broken": broken,
                "p_value": rounded_p(test.p_value),
                "verdict": test.verdict,
            }
        )
    return changes


def _wrong_by_output(labelled: LabelledEval, scorer: str) -> dict[tuple[str | None, str], bool]:
    decided = (each for each in labelled.held(scorer) if each.label != "unsure")
    return {(each.reviewed.result["case_id"], each.reviewed.key_for(scorer)): each.is_wrong for each in decided}


def _kappa_of(agreement: Agreement | None) -> float | None:
    return agreement["kappa"] if agreement else None
