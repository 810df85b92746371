"""Make the scripts from which a browser compares any two Runs: each case's values, and what pairs it.

Every rule about what a value is has been applied here, so static/paired.js only pairs the cases and tests them. Runs
share the lists of the cases that they have in common, so an edit adds only the lists that it touched.
"""

from collections.abc import Iterator, Mapping, Sequence
from hashlib import blake2b
from itertools import pairwise
from math import comb

from evalstand.report import formatting as fmt
from evalstand.report.changes import note_text
from evalstand.report.tables import median_latency_text
from evalstand.results.compare import judge_models
from evalstand.results.facts import Facts
from evalstand.results.json_data import json_bytes, jsonable
from evalstand.results.missing import Use
from evalstand.results.pairing import case_keys
from evalstand.results.sample import EvalSample, Sample
from evalstand.results.statistics import Mean
from evalstand.site.builder import Files, SiteFile, content_named
from evalstand.site.scripts import data_script

_DIGEST_BYTES = 8
_CASES_IN_A_LIST = 1000


def value_scripts(sample: Sample, rows: Mapping[str, object], secret: str) -> Files:
    """Make the lists of each Eval's cases, and last the script of a Run's values.

    `rows` says how to load the Run's rows. With a `secret`, no digest in the scripts can be used to test a guess.
    """
    header, evals = sample.runs[0].header, []
    lists: dict[str, SiteFile] = {}
    for name, each in sample.evals.items():
        files = [content_named("compare/cases", ".js", data_script(part)) for part in _case_lists(each.facts, secret)]
        lists |= {file.path: file for file in files}
        evals.append({"name": fmt.visible(name), "cases": [file.path for file in files], **_eval_values(each, secret)})
    yield from lists.values()
    document = {
        "id": header.id,
        "name": fmt.visible(header.name),
        "note": fmt.visible(note_text(header.note)),
        "rows": rows,
        "evals": evals,
    }
    yield content_named(f"runs/{header.id}/values", ".js", data_script(document))


def _digest(data: bytes, secret: str) -> str:
    return blake2b(secret.encode() + data, digest_size=_DIGEST_BYTES).hexdigest()


def _case_lists(facts: Facts, secret: str) -> Iterator[dict[str, object]]:
    """Yield the cases' ids and keys. A key with a `#` pairs by itself, and any other together with the id."""
    keys = [""] * len(facts.case_ids)
    for (content, name), case in case_keys(facts):
        key = _digest(content, secret) if secret else content[:_DIGEST_BYTES].hex()  # it is a hash already
        keys[case] = f"{key}#{name}" if isinstance(name, int) else key
    ids = [case_id and fmt.visible(case_id) for case_id in facts.case_ids]
    for start in range(0, len(ids), _CASES_IN_A_LIST):
        part = slice(start, start + _CASES_IN_A_LIST)
        yield {"ids": ids[part], "keys": keys[part]}


def _eval_values(sample: EvalSample, secret: str) -> dict[str, object]:
    """Return one Eval's part. Most cases fare alike, so each distinct outcome is listed once."""
    tally, figures = sample.tally, sample.tally.figures
    by_scorer = {name: tally.of_scorer(name).mean(Use.HEADLINE) for name in tally.scorers}
    means = [
        tally.crashes,
        *(readings.mean(use) for use in (Use.HEADLINE, Use.COMPLETED) for readings in (tally.passes, tally.values)),
        *by_scorer.values(),
    ]
    numbers: dict[tuple[object, ...], int] = {}
    outcome_of = [numbers.setdefault(outcome, len(numbers)) for outcome in _outcomes(sample, means)]
    decision, cost = sample.decision, figures["cost_per_case_usd"]
    return {
        "outcomes": list(numbers),
        "outcome_of": outcome_of,
        "has_only_values": tally.has_only_values,
        "has_scores": bool(sample.facts.scores.entries.scorer),
        "scorers": [{"name": fmt.visible(name), "is_binary": {*of.totals} <= {0, 1}} for name, of in by_scorer.items()],
        "stopped_among": comb(len(sample.basis.run.header.siblings), 2) or 1 if sample.is_stopped else 0,
        "decision": decision and {"delta": decision["delta"], "against": decision["against_run"]},
        "conditions": {fmt.visible(name): _digest(json_bytes(value), secret) for name, value in _conditions(sample)},
        "latency": median_latency_text(figures),
        "cost": "" if cost is None else fmt.cost(cost),
    }


def _outcomes(sample: EvalSample, means: Sequence[Mean]) -> Iterator[tuple[object, ...]]:
    """Yield how each case fared.

    That is the status of the Attempt that stands for it, how far that Attempt's ordinal is past the last one's, its
    slots, its tries, and its total and its count in each of `means`.
    """
    facts, (slots, tries, shown_rows) = sample.facts, sample.case_counts
    statuses = [facts.status[row] if row >= 0 else None for row in shown_rows]
    ordinals = [0]
    for row in shown_rows:
        ordinals.append(facts.ordinal[row] if row >= 0 else ordinals[-1])
    steps = [later - earlier for earlier, later in pairwise(ordinals)]
    sums = [column for mean in means for column in mean.by_case(len(facts.case_ids))]
    return zip(statuses, steps, slots, tries, *sums, strict=True)


def _conditions(sample: EvalSample) -> Iterator[tuple[str, object]]:
    """Yield each thing that may differ between two Runs, under the name that a comparison gives it."""
    header = sample.basis.run.header
    yield "model", header.model
    yield from ((f"params[{name!r}]", value) for name, value in jsonable(header.params).items())
    files = {str(source): sorted(digests) for source, digests in sample.basis.used.items() if source.kind == "file"}
    yield from sorted(files.items())
    yield "commit", header.git_sha
    yield from ((f"the judge of {scorer}", models) for scorer, models in judge_models(sample.facts).items())
