"""Read an Inspect log, which holds one task on one model, as one Run.

Inspect's sample is our case, and its epoch our repeat. A `.json` log is read as it is. A `.eval` log is a zip file,
which Inspect's own reader turns into the same JSON.

The log's `eval` describes the run. Its `samples` have an entry for each epoch of each sample, with the input, the
output, the scores and a list of `events`. The events give the trace and the latency.
"""

from datetime import datetime
from math import isnan
from typing import Any

from evalstand.base.errors import UsageError
from evalstand.interop.drafts import FileDrafts
from evalstand.interop.foreign import (
    UNTIMED,
    ForeignAttempt,
    ForeignRun,
    ForeignScore,
    JsonObject,
    amount_or_none,
    parse_time,
    parse_timestamp,
)
from evalstand.models import Trace, describe_error
from evalstand.tables.data_file import DataFile
from evalstand.tables.limits import LARGEST_WHOLE, require_modest_archive

_MOST_EPOCHS = 100_000

# The score values that Inspect itself treats as numbers.
_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}  # correct, partial, incorrect, no answer
_GRADE_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}

# Settings that say how requests are sent, and not what is asked. Headers may also hold an API key.
_NOT_PARAMS = ("max_connections", "max_retries", "timeout", "extra_headers")

_MESSAGE_KEYS = ("role", "content", "tool_calls", "tool_call_id")
_INPUT_TOKENS = ("input_tokens", "input_tokens_cache_read", "input_tokens_cache_write")  # Inspect counts them apart
_ATTACHMENT = ("attachment://", "tc://")  # the second is in old logs
_MESSAGE_SIZE = 200  # about what an empty message takes in memory


def is_log(document: JsonObject) -> bool:
    """Return whether a JSON object starts like an Inspect log. The rest is checked by reading it."""
    return isinstance(document.get("eval"), dict) and "task" in document["eval"] and "status" in document


def read_archive(file: DataFile, drafts: FileDrafts) -> None:
    """Draft the Run of a `.eval` log, which needs Inspect to be installed."""
    _require_whole_archive(file)
    try:
        from inspect_ai.log import read_eval_log
    except ImportError:
        raise UsageError(
            f"{file.name} needs Inspect to read it. Install evalstand's `inspect` extra (pip install inspect-ai), "
            "or import the file that this writes: inspect log convert --to json --output-dir DIR FILE"
        ) from None
    try:
        log = read_eval_log(str(file.path), format="eval")
    except Exception as error:  # its zip, Zstandard and validation libraries each have their own
        reason = describe_error(error).partition("\n")[0]
        raise UsageError(f"{file.name} is damaged, or is not an Inspect log ({reason}). Copy it again.") from None
    document = log.model_dump(mode="json", exclude_none=True, exclude={"samples", "reductions"})
    # One sample at a time, so that the log is not in memory twice.
    document["samples"] = (sample.model_dump(mode="json", exclude_none=True) for sample in log.samples or ())
    read(file, document, drafts)


def _require_whole_archive(file: DataFile) -> None:
    """Refuse a zip file that is cut off, or that would unpack to more than fits in memory."""
    from zipfile import ZipFile

    try:
        with ZipFile(file.path) as archive:
            require_modest_archive(file.name, archive, file.path.stat().st_size)
    except UsageError:
        raise
    except Exception:  # zipfile raises a dozen kinds
        raise UsageError(
            f"{file.name} is cut off, or is not an Inspect log: it is no whole zip file. Copy it again."
        ) from None


def read(file: DataFile, log: JsonObject, drafts: FileDrafts) -> None:
    """Draft the Run of a log in its JSON form."""
    if log["status"] not in ("success", "error"):
        raise UsageError(
            f"{file.name} is of an eval that did not finish (its status is {log['status']!r}), so it holds only "
            "the samples that happened to end first. Complete it with `inspect eval-retry`, and import that log."
        )
    spec = log["eval"]
    draft = drafts.start(_run(log))

    # An eval that stopped at an error lacks some samples, which must still count in its denominator.
    for sample_id in spec["dataset"].get("sample_ids") or ():
        draft.expect_case(str(sample_id))
    epochs = spec["config"].get("epochs") or 1
    if epochs > _MOST_EPOCHS:
        raise UsageError(f"{file.name} has {epochs:,} epochs, and at most {_MOST_EPOCHS:,} can be imported.")
    draft.expect_repeats(range(1, epochs + 1))

    for sample in log.get("samples") or ():
        draft.add(_attempt(file, _with_named_scores(sample, log), spec["created"]))

    if draft.repeat_count > 1:
        reducers = set(spec["config"].get("epochs_reducer") or ()) - {"mean"}
        if reducers:
            drafts.warnings.append(
                f"{file.name}: Inspect reduced the epochs by {', '.join(sorted(reducers))}. Here they are averaged."
            )


def _with_named_scores(sample: JsonObject, log: JsonObject) -> JsonObject:
    """Return a sample in today's form. In a log of version 1 it has one `score`, whose name is in the results."""
    if not sample.get("score") or sample.get("scores"):
        return sample
    scorer = (log.get("results") or {}).get("scorer") or {}
    return sample | {"scores": {scorer.get("name") or "score": sample["score"]}}


def _run(log: JsonObject) -> ForeignRun:
    """Describe the log's Run: the model is its Experiment, and the task its Eval."""
    spec = log["eval"]
    revision = spec.get("revision") or {}
    settings = (log.get("plan") or {}).get("config", {}) | spec.get("model_generate_config", {})
    params = {name: value for name, value in settings.items() if name not in _NOT_PARAMS and value is not None}
    failure = (log.get("error") or {}).get("message", "an error")
    return ForeignRun(
        tool="Inspect",
        name=spec["model"],
        eval=spec["task"],
        tool_version=spec.get("packages", {}).get("inspect_ai"),
        id=spec.get("eval_id") or spec.get("task_id"),
        started_at=parse_timestamp(spec["created"]),
        finished_at=parse_timestamp(log["stats"].get("completed_at")),
        model=spec["model"],
        params=params | spec.get("task_args", {}),
        git_sha=revision.get("commit"),
        git_dirty=revision.get("dirty"),
        stopped_because=f"Inspect stopped at {failure}." if log["status"] == "error" else None,
    )


def _attempt(file: DataFile, sample: JsonObject, log_created: str) -> ForeignAttempt:
    """Convert one epoch of one sample.

    Its latency is the solvers' time or, in a log that lacks that span, the sample's total time.
    """
    events = _SampleEvents(sample, parse_time(sample.get("started_at") or log_created))
    error = sample.get("error")
    prompt = sample["input"] if isinstance(sample["input"], str) else list(map(_message, sample["input"]))
    total_seconds = amount_or_none(sample.get("total_time"))
    total_ms = None if total_seconds is None else total_seconds * 1000
    return ForeignAttempt(
        place=f"{file.name} sample {sample['id']!r} epoch {sample['epoch']}",
        case_id=str(sample["id"]),
        repeat=sample["epoch"],
        input={"question": prompt, "choices": sample["choices"]} if sample.get("choices") else prompt,
        expected=sample.get("target") or None,
        metadata=dict(events.declared_sample().get("metadata") or {}),
        output=_reply_text(sample.get("output") or {}),
        scores=_scores(sample.get("scores") or {}),
        error=error and error["message"],
        error_frames=[error["traceback"].rstrip()] if error and error.get("traceback") else [],
        started_at=parse_timestamp(sample.get("started_at")),
        latency_ms=events.solving_ms() or total_ms,
        trace=events.trace(),
    )


def _scores(by_scorer: JsonObject) -> list[ForeignScore]:
    """Convert a sample's scores. A scorer whose value is a dict gives a score for each key, named `scorer.key`."""
    scores = []
    for scorer, score in by_scorer.items():
        texts = {"reason": score.get("explanation"), "answer": score.get("answer")}
        metadata = {name: text for name, text in texts.items() if text} | (score.get("metadata") or {})
        value = score.get("value")
        if isinstance(value, dict):
            scores += [_score(f"{scorer}.{key}", part, metadata) for key, part in value.items()]
        else:
            scores.append(_score(scorer, value, metadata))
    return scores


def _score(name: str, value: Any, metadata: dict[str, Any]) -> ForeignScore:
    """Convert one value. Grades and booleans are verdicts, and partial credit is not a pass. A number has none."""
    if isinstance(value, bool):
        return ForeignScore(name, float(value), passed=value, metadata=metadata)
    if isinstance(value, str):
        grade = _GRADES.get(value, _GRADE_WORDS.get(value.lower()))
        if grade is not None:
            return ForeignScore(name, grade, passed=grade == 1, metadata=metadata)
        if value.replace(".", "", 1).isdecimal():
            return ForeignScore(name, float(value), metadata=metadata)
    if value is None or (isinstance(value, float) and isnan(value)):
        return ForeignScore(name, None, error="Inspect left it unscored.", metadata=metadata)
    return ForeignScore(name, value, metadata=metadata)


def _message(message: JsonObject) -> JsonObject:
    """Return a chat message without its id, which is new in every run and would make equal cases differ."""
    return {key: message[key] for key in _MESSAGE_KEYS if message.get(key) is not None}


def _reply_text(output: JsonObject) -> Any:
    """Return the text of a model's output, from its first choice where the log has no `completion`."""
    completion = output.get("completion")
    if completion is not None:
        return completion
    content = output["choices"][0]["message"]["content"] if output.get("choices") else ""
    if isinstance(content, str):
        return content
    return "\n".join(part["text"] for part in content if "text" in part)


class _SampleEvents:
    """Reads the events of one sample: its model calls and tool calls, and how long the solvers took."""

    def __init__(self, sample: JsonObject, started_at: datetime) -> None:
        self._sample = sample
        self._started_at = started_at
        self._expanded_size = 0  # in characters
        transcript = sample.get("transcript") or {}  # where old logs keep the next two
        self._events: list[JsonObject] = sample.get("events") or transcript.get("events") or []
        self._attachments: JsonObject = sample.get("attachments") or transcript.get("content") or {}
        self._spans = {event["id"]: event for event in self._events if event["event"] == "span_begin"}
        self._scorer_by_span: dict[str | None, str | None] = {}  # the scorer that each span is, or is inside
        for span_id, span in self._spans.items():
            outer_scorer = self._scorer_by_span.get(span.get("parent_id"))
            self._scorer_by_span[span_id] = span["name"] if span.get("type") == "scorer" else outer_scorer

    def declared_sample(self) -> JsonObject:
        """Return the sample as it was before any solver changed it."""
        initial = (event["sample"] for event in self._events if event["event"] == "sample_init")
        return dict(self._expand(next(initial, None)) or self._sample)

    def solving_ms(self) -> float | None:
        """Return the time of the solvers alone, since our latency leaves out the scorers."""
        for event in self._events:
            if event["event"] == "span_end":
                span = self._spans.get(event["id"], {})
                if span.get("type") == "solvers":
                    return _milliseconds_between(span["timestamp"], event["timestamp"])
        return None

    def trace(self) -> list[Trace]:
        """Return a node for each model call and tool call."""
        events = [event for event in self._events if event["event"] in ("model", "tool")]
        nodes = [self._node(str(position), event) for position, event in enumerate(events)]
        if not any(node.kind == "call" for node in nodes):
            for model, usage in self._usage_by_model().items():
                node = Trace(id=model, name="model call", started_at=self._started_at, duration_ms=UNTIMED, model=model)
                _set_usage(node, usage)
                nodes.append(node)
        return nodes

    def _usage_by_model(self) -> JsonObject:
        """Return the totals that a log without events still has. The oldest have only the last reply's usage."""
        output = self._sample.get("output") or {}
        of_last_reply = {output.get("model") or "unknown": output["usage"]} if output.get("usage") else {}
        return self._sample.get("model_usage") or of_last_reply

    def _node(self, node_id: str, event: JsonObject) -> Trace:
        """Convert a `model` or a `tool` event."""
        duration = _milliseconds_between(event["timestamp"], event["completed"]) if event.get("completed") else UNTIMED
        node = Trace(
            id=node_id,
            started_at=parse_time(event["timestamp"]),
            duration_ms=duration,
            scorer=self._scorer_by_span.get(event.get("span_id")),
        )
        if event["event"] == "tool":
            self._fill_tool_call(node, event)
        else:
            self._fill_model_call(node, event)
        return node

    def _fill_tool_call(self, node: Trace, event: JsonObject) -> None:
        """Fill in a node from a `tool` event."""
        node.name = event["function"]
        node.error = (event.get("error") or {}).get("message")
        node.input = self._expand(event.get("arguments"))
        node.output = self._expand(event.get("result"))

    def _fill_model_call(self, node: Trace, event: JsonObject) -> None:
        """Fill in a node from a `model` event. A request that failed and used no tokens does not count as a call."""
        output = self._expand(event["output"])
        node.name = "model call"
        node.input = [_message(message) for message in self._expand(self._input_messages(event))]
        node.output = _reply_text(output)
        node.error = event.get("error") or output.get("error")
        if node.error and not output.get("usage"):
            return
        node.model = event["model"]
        _set_usage(node, output.get("usage") or {})
        if event.get("cache") == "read":
            node.name = "cached call"
            node.cached = True
            node.uncached_cost_usd = node.cost_usd
            node.cost_usd = 0.0

    def _input_messages(self, event: JsonObject) -> list[JsonObject]:
        """Return a call's messages. Newer logs keep each message once, and give a call ranges of that list."""
        pool = (self._sample.get("events_data") or {}).get("messages", [])
        ranges = [range(len(pool))[start:stop] for start, stop in event.get("input_refs") or ()]
        self._count_expansion(sum(map(len, ranges)) * _MESSAGE_SIZE)
        return event.get("input") or [pool[index] for indexes in ranges for index in indexes]

    def _expand(self, value: Any) -> Any:
        """Return a value with its attachments put back: the long texts that the log keeps once, under a hash."""
        if isinstance(value, dict):
            return {key: self._expand(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._expand(item) for item in value]
        if isinstance(value, str) and value.startswith(_ATTACHMENT):
            value = self._attachments.get(value.partition("://")[2], value)
        if isinstance(value, str):
            self._count_expansion(len(value))
        return value

    def _count_expansion(self, characters: int) -> None:
        """Raise once the sample has grown too large. A small log can refer to one long text any number of times."""
        self._expanded_size += characters
        if self._expanded_size > LARGEST_WHOLE:
            raise ValueError(f"the messages of one sample come to more than {LARGEST_WHOLE:,} characters")


def _set_usage(node: Trace, usage: JsonObject) -> None:
    """Make a node a model call, with these tokens and this cost."""
    input_counts = [amount_or_none(usage.get(name)) for name in _INPUT_TOKENS]
    known_counts = [count for count in input_counts if count is not None]
    node.kind = "call"
    node.input_tokens = sum(known_counts) if known_counts else None
    node.output_tokens = amount_or_none(usage.get("output_tokens"))
    node.cost_usd = amount_or_none(usage.get("total_cost"))


def _milliseconds_between(start: str, end: str) -> float:
    return round((parse_time(end) - parse_time(start)).total_seconds() * 1000, 3)
