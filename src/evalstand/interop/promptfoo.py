"""The JSON that `promptfoo eval -o results.json` and `promptfoo export` write: a Run for each prompt and provider."""

import json
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from math import gcd
from typing import Any

from evalstand.base.errors import UsageError
from evalstand.base.sources import digest
from evalstand.interop.drafts import Drafts
from evalstand.interop.outcomes import UNTIMED, About, Mark, Outcome, amount, moment
from evalstand.models import Trace, generated_id
from evalstand.tables.sources import Source

_VERSION = 3
_ERROR = 2  # a `failureReason`; a failed assertion is 1, and also fills in `error`
_LONGEST_LABEL = 40
_SCORER = "assertions"

Json = dict[str, Any]


def is_results(document: Json) -> bool:
    inner = document.get("results")
    return isinstance(inner, dict) and {"version", "results", "stats"} <= inner.keys()


def read(source: Source, document: Json, drafts: Drafts) -> None:
    summary = document["results"]
    if summary["version"] != _VERSION:
        raise UsageError(
            f"{source.name} has version {summary['version']!r} of promptfoo's results, and evalstand reads version "
            f"{_VERSION}. Write it again with another release of promptfoo."
        )
    by_prompt: dict[int, list[Json]] = {}
    for result in sorted(summary["results"], key=lambda each: (each["promptIdx"], each["testIdx"])):
        by_prompt.setdefault(result["promptIdx"], []).append(result)
    began, names = moment(summary["timestamp"]), Counter[str]()
    for index, results in by_prompt.items():
        prompt, provider = summary["prompts"][index], results[0]["provider"]
        names[name := f"{provider.get('label') or provider['id']} ({_short(prompt['label'])})"] += 1
        about = About(
            tool="promptfoo",
            name=name if names[name] == 1 else f"{name} #{names[name]}",
            eval=(document.get("config") or {}).get("description") or "promptfoo",
            tool_version=(document.get("metadata") or {}).get("promptfooVersion"),
            id=document.get("evalId"),
            started_at=began.timestamp(),
            finished_at=began.timestamp() + (amount(summary["stats"].get("durationMs")) or 0) / 1000,
            model=provider["id"],
            params={"prompt": prompt["raw"]},
        )
        draft = drafts.start(about)
        for case_id, tries in _cases(results):
            for repeat, result in enumerate(tries):
                draft.add(_outcome(f"{source.name} test {result['testIdx']}", case_id, repeat, result, began))


def _short(label: str) -> str:
    """A prompt that has no label is its own. Two that start alike must still differ."""
    text = " ".join(label.split())
    return (
        text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 9]}...{digest(ascii(label).encode())[:6]}"
    )


def _cases(results: list[Json]) -> Iterator[tuple[str, list[Json]]]:
    """Each case's id and its repeats. `--repeat` only lists every test again, under a new index."""
    alike: dict[str, list[Json]] = {}
    for result in results:
        test = result["testCase"]
        key = [test.get(name) for name in ("description", "vars", "assert", "metadata")]
        alike.setdefault(json.dumps(key, sort_keys=True), []).append(result)
    repeat = gcd(*map(len, alike.values()))
    cases = [group[start : start + repeat] for group in alike.values() for start in range(0, len(group), repeat)]
    titles = [str(tries[0]["testCase"].get("description") or "").strip() for tries in cases]
    counts = Counter(titles)
    for position, (title, tries) in enumerate(zip(titles, cases, strict=True), 1):
        yield title if title and counts[title] == 1 else generated_id(position), tries


def _outcome(place: str, case_id: str, repeat: int, result: Json, began: datetime) -> Outcome:
    test, grading = result["testCase"], result.get("gradingResult") or {}
    variables = test.get("vars") or {}
    wanted = [each.get("value") for each in test.get("assert") or () if each.get("type") == "equals"]
    is_error = result.get("failureReason") == _ERROR or (not result["success"] and not grading)
    error = str(result.get("error") or "promptfoo recorded an error, without a message") if is_error else None
    return Outcome(
        place=place,
        case_id=case_id,
        repeat=repeat,
        input=next(iter(variables.values())) if len(variables) == 1 else variables,
        expected=wanted[0] if len(wanted) == 1 else None,
        metadata=dict(test.get("metadata") or {}),
        output=(result.get("response") or {}).get("output"),
        marks=_marks(result, grading),
        error=error,
        latency_ms=amount(result.get("latencyMs")),
        trace=_trace(result, grading, began),
    )


def _marks(result: Json, grading: Json) -> list[Mark]:
    """The verdict is the test's as a whole, since a threshold lets it pass with a failed assertion."""
    checks = [
        {"type": each["assertion"].get("type"), **{key: each.get(key) for key in ("pass", "score", "reason")}}
        for each in grading.get("componentResults") or ()
        if each and each.get("assertion")
    ]
    details = {"reason": grading.get("reason"), "assertions": checks if len(checks) > 1 else None}
    marks = [Mark(_SCORER, result["score"], bool(result["success"]), None, {k: v for k, v in details.items() if v})]
    for name, value in (result.get("namedScores") or {}).items():
        fault = "promptfoo recorded no value for it." if value is None else None
        marks.append(Mark(f"{name}#2" if name == _SCORER else name, value, error=fault))
    return marks


def _trace(result: Json, grading: Json, began: datetime) -> list[Trace]:
    """From the provider's own response: beside it, promptfoo writes 0 for the tokens and the cost that it lacks."""
    response = result.get("response") or {}
    used, cost, is_cached = response.get("tokenUsage") or {}, amount(response.get("cost")), bool(response.get("cached"))
    call = Trace("call", None, "model call", began, input=result["prompt"].get("raw"), error=response.get("error"))
    call.duration_ms = amount(result.get("latencyMs"))
    if "output" in response or used:
        call.kind, call.model, call.output = "call", result["provider"]["id"], response.get("output")
        call.input_tokens, call.output_tokens = amount(used.get("prompt")), amount(used.get("completion"))
        call.cost_usd = cost
    if is_cached:
        call.name, call.cached, call.cost_usd, call.uncached_cost_usd = "cached call", True, 0.0, cost or None
    graded = grading.get("tokensUsed") or {}
    if not graded.get("prompt") and not graded.get("completion"):
        return [call]
    grader = Trace("grader", None, "model call", began, UNTIMED, kind="call", scorer=_SCORER)
    grader.input_tokens, grader.output_tokens = amount(graded.get("prompt")), amount(graded.get("completion"))
    return [call, grader]
