"""Read the JSON that `promptfoo eval -o results.json` and `promptfoo export` write.

The file has a result for each test under each pair of a prompt and a provider. Each pair becomes a Run, and each test
a case. The test's assertions together make one score, and each named metric makes another.
"""

import json
from collections import Counter
from datetime import datetime
from math import gcd
from typing import NamedTuple

from evalstand.base.errors import UsageError
from evalstand.base.sources import digest
from evalstand.interop.drafts import FileDrafts
from evalstand.interop.foreign import (
    UNTIMED,
    ForeignAttempt,
    ForeignRun,
    ForeignScore,
    JsonObject,
    amount_or_none,
    parse_time,
)
from evalstand.models import Trace, generated_id
from evalstand.tables.data_file import DataFile

_VERSION = 3
_FAILED_WITH_ERROR = 2  # a `failureReason`; a failed assertion is 1, and also fills in `error`
_LONGEST_LABEL = 40
_SCORER = "assertions"


class _PromptfooTest(NamedTuple):
    """One test under one prompt and provider, with its result in each repeat."""

    case_id: str
    results: list[JsonObject]


def is_results(document: JsonObject) -> bool:
    """Return whether a JSON object starts like promptfoo's results. The rest is checked by reading it."""
    summary = document.get("results")
    return isinstance(summary, dict) and {"version", "results", "stats"} <= summary.keys()


def read(file: DataFile, document: JsonObject, drafts: FileDrafts) -> None:
    """Draft a Run for each pair of a prompt and a provider."""
    summary = document["results"]
    if summary["version"] != _VERSION:
        raise UsageError(
            f"{file.name} has version {summary['version']!r} of promptfoo's results, and evalstand reads version "
            f"{_VERSION}. Write it again with another release of promptfoo."
        )
    by_prompt: dict[int, list[JsonObject]] = {}  # promptfoo lists a prompt again for each provider
    for result in sorted(summary["results"], key=lambda result: (result["promptIdx"], result["testIdx"])):
        by_prompt.setdefault(result["promptIdx"], []).append(result)

    started_at = parse_time(summary["timestamp"])
    uses_of_name = Counter[str]()
    for prompt_index, results in by_prompt.items():
        prompt, provider = summary["prompts"][prompt_index], results[0]["provider"]
        name = f"{provider.get('label') or provider['id']} ({_shorten(prompt['label'])})"
        uses_of_name[name] += 1
        if uses_of_name[name] > 1:
            name = f"{name} #{uses_of_name[name]}"
        run = ForeignRun(
            tool="promptfoo",
            name=name,
            eval=(document.get("config") or {}).get("description") or "promptfoo",
            tool_version=(document.get("metadata") or {}).get("promptfooVersion"),
            id=document.get("evalId"),
            started_at=started_at.timestamp(),
            finished_at=started_at.timestamp() + (amount_or_none(summary["stats"].get("durationMs")) or 0) / 1000,
            model=provider["id"],
            params={"prompt": prompt["raw"]},
        )
        draft = drafts.start(run)
        for test in _group_repeats(results):
            for repeat, result in enumerate(test.results):
                draft.add(_attempt(file, result, test.case_id, repeat, started_at))


def _shorten(label: str) -> str:
    """Make a prompt's label short enough for a name. A prompt that has no label has its whole text as one."""
    text = " ".join(label.split())
    if len(text) <= _LONGEST_LABEL:
        return text
    ending = "..." + digest(ascii(label).encode())[:6]  # two prompts that start alike must still differ
    return text[: _LONGEST_LABEL - len(ending)] + ending


def _group_repeats(results: list[JsonObject]) -> list[_PromptfooTest]:
    """Group the results of one prompt and provider by their test.

    `--repeat` only lists every test again under a new index, and a config may also list one test twice. So the number
    of repeats is the largest that divides the number of copies of every test.
    """
    identical: dict[str, list[JsonObject]] = {}
    for result in results:
        content = [result["testCase"].get(key) for key in ("description", "vars", "assert", "metadata")]
        identical.setdefault(json.dumps(content, sort_keys=True), []).append(result)
    repeats = gcd(*map(len, identical.values()))
    groups: list[list[JsonObject]] = []
    for copies in identical.values():
        groups += [copies[start : start + repeats] for start in range(0, len(copies), repeats)]

    # A test's description is its id, unless it has none or shares it with another test.
    descriptions = [str(group[0]["testCase"].get("description") or "").strip() for group in groups]
    uses = Counter(descriptions)
    tests = []
    for position, (description, group) in enumerate(zip(descriptions, groups, strict=True), 1):
        case_id = description if description and uses[description] == 1 else generated_id(position)
        tests.append(_PromptfooTest(case_id=case_id, results=group))
    return tests


def _attempt(file: DataFile, result: JsonObject, case_id: str, repeat: int, run_start: datetime) -> ForeignAttempt:
    """Convert one result. A lone variable is the input itself, and a lone `equals` assertion the expected value."""
    test = result["testCase"]
    grading = result.get("gradingResult") or {}
    variables = test.get("vars") or {}
    equals = [assertion.get("value") for assertion in test.get("assert") or () if assertion.get("type") == "equals"]
    error = None
    # A failure that nothing graded is an error too, whatever its `failureReason`.
    if result.get("failureReason") == _FAILED_WITH_ERROR or (not result["success"] and not grading):
        error = str(result.get("error") or "promptfoo recorded an error, without a message")
    return ForeignAttempt(
        place=f"{file.name} test {result['testIdx']}",
        case_id=case_id,
        repeat=repeat,
        input=next(iter(variables.values())) if len(variables) == 1 else variables,
        expected=equals[0] if len(equals) == 1 else None,
        metadata=dict(test.get("metadata") or {}),
        output=(result.get("response") or {}).get("output"),
        scores=[_overall_score(result, grading), *_named_scores(result)],
        error=error,
        latency_ms=amount_or_none(result.get("latencyMs")),
        trace=[_model_call(result, run_start), *_grader_calls(grading, run_start)],
    )


def _overall_score(result: JsonObject, grading: JsonObject) -> ForeignScore:
    """Return the verdict on the test as a whole, since a threshold lets it pass with a failed assertion."""
    assertions = [
        {
            "type": component["assertion"].get("type"),
            "pass": component.get("pass"),
            "score": component.get("score"),
            "reason": component.get("reason"),
        }
        for component in grading.get("componentResults") or ()
        if component and component.get("assertion")
    ]
    metadata = {}
    if grading.get("reason"):
        metadata["reason"] = grading["reason"]
    if len(assertions) > 1:
        metadata["assertions"] = assertions
    return ForeignScore(_SCORER, result["score"], passed=bool(result["success"]), metadata=metadata)


def _named_scores(result: JsonObject) -> list[ForeignScore]:
    """Return the named metrics, which have no verdicts. One that is named like the overall score is numbered."""
    scores = []
    for metric, value in (result.get("namedScores") or {}).items():
        name = f"{metric}#2" if metric == _SCORER else metric
        scores.append(ForeignScore(name, value, error="promptfoo recorded no value for it." if value is None else None))
    return scores


def _model_call(result: JsonObject, run_start: datetime) -> Trace:
    """Return the call to the provider. One that gave neither an output nor tokens does not count as a call.

    The figures come from the provider's own response. Beside it, promptfoo writes 0 for those that it lacks.
    """
    response = result.get("response") or {}
    tokens = response.get("tokenUsage") or {}
    cost = amount_or_none(response.get("cost"))
    call = Trace(
        id="call",
        name="model call",
        started_at=run_start,
        duration_ms=amount_or_none(result.get("latencyMs")),
        input=result["prompt"].get("raw"),
        error=response.get("error"),
    )
    if "output" in response or tokens:
        call.kind = "call"
        call.model = result["provider"]["id"]
        call.output = response.get("output")
        call.input_tokens = amount_or_none(tokens.get("prompt"))
        call.output_tokens = amount_or_none(tokens.get("completion"))
        call.cost_usd = cost
    if response.get("cached"):
        call.name = "cached call"
        call.cached = True
        call.cost_usd = 0.0
        call.uncached_cost_usd = cost or None
    return call


def _grader_calls(grading: JsonObject, run_start: datetime) -> list[Trace]:
    """Return one unpriced call for the tokens that model-graded assertions used, or none if they used none."""
    tokens = grading.get("tokensUsed") or {}
    if not tokens.get("prompt") and not tokens.get("completion"):
        return []
    call = Trace(
        id="grader",
        name="model call",
        kind="call",
        scorer=_SCORER,
        started_at=run_start,
        duration_ms=UNTIMED,
        input_tokens=amount_or_none(tokens.get("prompt")),
        output_tokens=amount_or_none(tokens.get("completion")),
    )
    return [call]
