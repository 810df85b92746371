"""Prepare what is shown when one case is opened: its scores, its trace and what an agent did.

`case_details` makes every text ready to show, once, for the terminal and the browser alike. `details_json` packs
that into the compact JSON that static/attempt.js and static/evidence.js read.

A build makes details for every case, so these records are not frozen, which would slow down making them.
"""

import shlex
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, Literal, NotRequired, TypeAlias, TypedDict

from evalstand.base.classes import quick_dataclass
from evalstand.base.media import InlineMedia, MediaFinder
from evalstand.record.schema import Locator
from evalstand.report import formatting as fmt
from evalstand.results.documents import (
    AttachedFileData,
    AttemptResult,
    CommandData,
    DiffData,
    ScoreData,
    ToolCallData,
    TraceData,
    TurnData,
)

ScoreStatus: TypeAlias = Literal["pass", "fail", "scored", "unmeasured", "skipped"]

_CHECK_KEYS = frozenset({"check", "file", "line", "source"})  # the metadata that `ctx.check` gives a score
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")  # an SVG is a document, so it is only a download


@quick_dataclass(slots=True)
class LabelledText:
    """A message under its role, a patch under its file, or a command's output under the stream's name."""

    label: str
    text: str


@quick_dataclass(slots=True)
class CheckSource:
    """The line of an eval file that made a check."""

    place: str  # `file:line`
    code: str


@quick_dataclass(slots=True)
class ScoreDetails:
    """What one scorer or one check made of the output."""

    name: str
    status: ScoreStatus
    value: str
    reason: str  # or the error, if the scorer broke
    metadata: str  # what the other fields do not show
    source: CheckSource | None

    @property
    def is_failure(self) -> bool:
        return self.status in ("fail", "unmeasured")


TracedValue: TypeAlias = str | list[LabelledText]  # a list where the value is the messages of a conversation


@quick_dataclass(slots=True)
class TraceRow:
    """One step of a trace. `start` and `length` are shares from 0 to 1 of the whole trace's time."""

    depth: int
    start: float
    length: float
    duration: str
    facts: str  # its scorer, model, tokens and cost
    name: str
    input: TracedValue
    output: TracedValue
    error: str


@quick_dataclass(slots=True)
class CommandDetails:
    """A command that ran in the sandbox."""

    line: str
    facts: str  # how it ended, and how long it took
    failed: bool
    streams: list[LabelledText]


class FileDetails(TypedDict):
    """A file from `ctx.attach`. The browser reads it as it is."""

    name: str
    facts: str
    data: str  # Base64
    image: str | None  # its media type, if a page may show it
    audio: NotRequired[str]  # its media type, if a page may play it


@quick_dataclass(slots=True)
class CaseDetails:
    """All that a case's row leaves out. A part that the case lacks is empty."""

    scores: list[ScoreDetails]
    error: str
    metadata: str
    log: str
    tokens: str
    trace: list[TraceRow]
    notes: list[str]
    conversation: Sequence[LabelledText] = ()
    commands: Sequence[CommandDetails] = ()
    diff: Sequence[LabelledText] = ()
    files: Sequence[FileDetails] = ()


def case_details(result: AttemptResult, most: int | None) -> CaseDetails:
    """Prepare a result's details. Each text is cut after `most` characters, unless that is None."""
    evidence = result["evidence"]
    scores = result["scores"] + evidence["checks"] if evidence else result["scores"]
    error = "" if result["error"] is None else _text("\n".join([result["error"], *result["error_frames"]]), most)
    tokens = fmt.tokens(result["input_tokens"], result["output_tokens"])
    details = CaseDetails(
        scores=[_score_details(score, most) for score in scores],
        error=error,
        metadata=_text_unless_empty(result["metadata"], most),
        log=_text_unless_empty(result["log"], most),
        tokens="" if tokens == fmt.UNKNOWN else tokens,
        trace=_trace_rows(result["traces"], most),
        notes=[_text(note, most) for note in _notes(result)],
    )
    if evidence:
        details.conversation = [message for turn in evidence["conversation"] for message in _turn_messages(turn, most)]
        details.commands = [_command_details(command, most) for command in evidence["commands"]]
        details.diff = _changed_files(evidence["diff"], most) if evidence["diff"] else []
        details.files = [_file_details(file, most) for file in evidence["files"]]
    return details


def verdict_of(score: ScoreData) -> ScoreStatus:
    """Return the status of one score."""
    if score["error"]:
        return "unmeasured"
    if "skipped" in score:
        return "skipped"
    if score["passed"] is None:
        return "scored"
    return "pass" if score["passed"] else "fail"


def origin_of(result: AttemptResult) -> str:
    """Return the id of the Run that executed a result."""
    return Locator.parse(result["locator"]).run_id


def _text(value: Any, most: int | None) -> str:
    """Format a user's value as text that is safe to show."""
    text = fmt.value_text(value)
    return fmt.visible(text if most is None else fmt.shortened(text, most))


def _text_unless_empty(value: Any, most: int | None) -> str:
    return "" if value is None or value in ({}, "") else _text(value, most)


def _score_details(score: ScoreData, most: int | None) -> ScoreDetails:
    """Lift the reason, the traceback and a check's source line out of a score's metadata."""
    metadata = dict(score["metadata"])
    if score["error"]:
        reason = score["error"]
        if type(metadata.get("frames")) is list:
            reason = "\n".join([reason, *map(str, metadata.pop("frames"))])
    else:
        reason = metadata.pop("reason") if type(metadata.get("reason")) is str else ""
    source = None
    if metadata.keys() >= _CHECK_KEYS:
        place = f"{metadata['file']}:{metadata['line']}"
        source = CheckSource(place=_text(place, most), code=_text(metadata["source"], most))
        metadata = {key: value for key, value in metadata.items() if key not in _CHECK_KEYS}
    return ScoreDetails(
        name=_text(score["scorer_name"], most),
        status=verdict_of(score),
        value=fmt.score(score["value"]),
        reason=_text(reason, most) if reason else "",
        metadata=_text(metadata, most) if metadata else "",
        source=source,
    )


def _notes(result: AttemptResult) -> Iterator[str]:
    """Explain whatever could mislead someone who reads the result."""
    for name, types in result["approximated"].items():
        yield f"The {name} held {', '.join(types)}, shown as the nearest JSON."
    for name in result["damaged"]:
        yield f"Its {name} is damaged in the Record."
    for title, cell in result["columns"].items():
        if "error" in cell:
            yield f"Column {title!r} raised {cell['error']}"
    if result["member"] == "reference":
        yield reference_note(origin_of(result), is_accepted=result["accepted"])
    if result["evidence"] and result["evidence"]["checks"]:
        yield "The checks were made before the error, and count in no figure."
    if result["status"] == "fail" and _differ_only_in_type(result["output"], result["expected"]):
        which = "output" if type(result["output"]) is str else "expected value"
        yield f"The output and the expected value look alike, but only the {which} is text."
    if result["retry_of"]:
        yield f"A retry of {', '.join(result['retry_of'])}, whose failure still counts."


def reference_note(origin_id: str, *, is_accepted: bool) -> str:
    """Say that a result was executed by another Run."""
    if is_accepted:
        return f"Accepted from {origin_id}, though its case, config or sources have changed."
    return f"Carried from {origin_id}, not executed again."


def _differ_only_in_type(output: Any, expected: Any) -> bool:
    """Say whether one is text and the other is data that prints the same, as "4" and 4 do."""
    if (type(output) is str) == (type(expected) is str):
        return False
    return fmt.value_text(output, indent=None) == fmt.value_text(expected, indent=None)


# The trace


def _trace_rows(nodes: list[TraceData], most: int | None) -> list[TraceRow]:
    """List a trace's steps depth first. A step whose parent is missing is shown at the top level."""
    if not nodes:
        return []
    starts = {node["id"]: datetime.fromisoformat(node["started_at"]).timestamp() * 1000 for node in nodes}
    first_start = min(starts.values())
    last_end = max(starts[node["id"]] + _milliseconds(node) for node in nodes)
    whole = (last_end - first_start) or 1
    children: dict[str | None, list[TraceData]] = {}
    for node in nodes:
        children.setdefault(node["parent_id"] if node["parent_id"] in starts else None, []).append(node)

    rows = []
    pending = [(node, 0) for node in reversed(children.get(None, []))]  # a stack, since a trace may be very deep
    while pending:
        node, depth = pending.pop()
        pending += [(child, depth + 1) for child in reversed(children.get(node["id"], []))]
        row = TraceRow(
            depth=depth,
            start=round((starts[node["id"]] - first_start) / whole, 4),
            length=round(_milliseconds(node) / whole, 4),
            duration=fmt.duration(_number(node["duration_ms"])),
            facts=_text(_trace_facts(node), most),
            name=_text_unless_empty(node["name"], most),
            input=_traced_value(node["input"], most),
            output=_traced_value(node["output"], most),
            error=_text_unless_empty(node["error"], most),
        )
        rows.append(row)
    return rows


def _number(value: Any) -> float | None:
    """Return a step's figure if it is a usable number. The user's code sets it, so it may be anything."""
    return value if type(value) in (int, float) and abs(value) < 1e15 else None


def _milliseconds(node: TraceData) -> float:
    duration = _number(node["duration_ms"])
    return 0 if duration is None else duration


def _trace_facts(node: TraceData) -> str:
    """List what is known of a step's scorer, model, tokens and cost."""
    if node["cached"]:
        saved = _number(node["uncached_cost_usd"])
        cost = f"saved {fmt.cost(saved)}" if saved else ""
    else:
        cost = fmt.cost(_number(node["cost_usd"]))
    scorer = f"in {node['scorer']}" if node["scorer"] else ""
    tokens = fmt.tokens(_number(node["input_tokens"]), _number(node["output_tokens"]))
    return " · ".join(str(fact) for fact in (scorer, node["model"], tokens, cost) if fact and fact != fmt.UNKNOWN)


def _traced_value(value: Any, most: int | None) -> TracedValue:
    """Show a step's input or output as chat messages if nothing is lost that way, and otherwise as text."""
    is_reply = type(value) is dict and "content" in value and "tool_calls" in value
    messages = [{"role": "assistant"} | value] if is_reply else value
    if type(messages) is list and messages and all(type(item) is dict and "role" in item for item in messages):
        return [LabelledText(_text(item["role"], most), _text(_message_text(item), most)) for item in messages]
    return _text_unless_empty(value, most)


def _message_text(message: dict[str, Any]) -> str:
    """Return every field of a chat message but its role. Each provider has fields of its own."""
    parts: list[str] = []
    for name, value in message.items():
        if name == "role" or value is None:
            continue
        if name in ("content", "parts"):
            parts += map(_content_text, value if type(value) is list else [value])
        elif name == "tool_calls" and type(value) is list:
            parts += map(_requested_call_text, value)
        else:
            parts.append(f"{name}: {fmt.value_text(value)}")
    return fmt.joined("\n", *parts)


def _content_text(part: Any) -> str:
    if type(part) is dict and part.get("type") == "text":
        return fmt.value_text(part.get("text", part.get("content", part)))
    return fmt.value_text(part)


def _requested_call_text(call: Any) -> str:
    function = call.get("function") if type(call) is dict else None
    if type(function) is not dict:
        return fmt.value_text(call)
    return f"→ {function.get('name')}({fmt.unescaped(fmt.value_text(function.get('arguments', ''), indent=None))})"


# What an agent did


def _turn_messages(turn: TurnData, most: int | None) -> Iterator[LabelledText]:
    """Yield the message to the agent, each tool that it called, and then its reply."""
    yield LabelledText("scorer" if turn["scorer"] else "user", _text(turn["message"], most))
    for call in turn["tool_calls"] or ():
        yield LabelledText("tool", _text(_tool_call_text(call), most))
    for role, reply in (("agent", turn["text"]), ("data", turn["data"]), ("error", turn["error"])):
        if reply is not None:
            yield LabelledText(role, _text(reply, most))


def _tool_call_text(call: ToolCallData) -> str:
    """Write a call as Python would, with what it returned or raised on the next line."""
    arguments = ", ".join(f"{name}={_readable(value)}" for name, value in call["arguments"].items())
    text = f"{call['name']}({arguments})"
    if call["error"]:
        text += f"\nraised {call['error']}"
    elif call["result"] is not None:
        text += f"\n→ {_readable(call['result'])}"
    return text.rstrip()


def _readable(value: Any) -> str:
    """Write a tool's argument or result as JSON, but with its line breaks and quotes as they are."""
    is_json_text = type(value) is str and value.startswith(('{"', '["', '[{"'))
    return fmt.unescaped(value if is_json_text else fmt.quoted(value))


def _command_details(command: CommandData, most: int | None) -> CommandDetails:
    """Say how a command ended, and keep those of its streams that are not empty."""
    if command["timed_out"]:
        ending = "timed out"
    elif command["exit_code"] is None:
        ending = "did not finish"
    else:
        ending = f"exit {command['exit_code']}"
    facts = [ending, fmt.duration(command["duration_ms"])]
    if command["scorer"]:
        facts.append(f"in {command['scorer']}")
    if command["truncated"]:
        facts.append("output shortened")
    streams = {"stdin": command["stdin"], "stdout": command["stdout"], "stderr": command["stderr"]}
    return CommandDetails(
        line=_text(shlex.join(command["argv"]), most),
        facts=_text(" · ".join(facts), most),
        failed=command["exit_code"] != 0,
        streams=[LabelledText(name, _text(text, most)) for name, text in streams.items() if text],
    )


def _changed_files(diff: DiffData, most: int | None) -> list[LabelledText]:
    """List each changed file with its patch, or with the reason that it has none."""
    changes = []
    for file in diff["files"]:
        patch = file["patch"] or f"({file['no_patch'] or 'empty'})"
        changes.append(LabelledText(_text(f"{file['status']} {file['path']}", most), _text(patch, most)))
    if diff["omitted"]:
        changes.append(LabelledText(f"and {fmt.plural(diff['omitted'], 'more file')}", ""))
    return changes


def _file_details(file: AttachedFileData, most: int | None) -> FileDetails:
    return _shown_file(_text(file["name"], most), InlineMedia(file["media_type"], file["data"]))


def _shown_file(name: str, content: InlineMedia) -> FileDetails:
    details: FileDetails = {
        "name": name,
        "facts": fmt.visible(f"{content.media_type}, {fmt.plural(content.size, 'byte')}"),
        "data": content.data,
        "image": content.media_type if content.media_type in _IMAGES else None,
    }
    if content.kind == "audio":
        details["audio"] = content.media_type
    return details


def media_in(value: Any) -> list[FileDetails]:
    """Return the images, sounds and PDFs inside a value, under the labels that stand for them in its text."""
    finder = MediaFinder()
    finder.without_media(value)
    return [_shown_file(label, medium) for medium, label in finder.labels.items()]


# The browser's form. A site holds it for every case, so short records are lists and empty parts are left out.

_Pairs: TypeAlias = list[list[str]]  # each is a LabelledText


class _TraceRowJson(TypedDict):
    """A TraceRow in a details script."""

    depth: int
    start: float
    length: float
    duration: str
    facts: str
    name: str
    input: str | _Pairs
    output: str | _Pairs
    error: str


class _CommandJson(TypedDict):
    """A CommandDetails in a details script."""

    line: str
    facts: str
    failed: bool
    streams: _Pairs


class DetailsJson(TypedDict, total=False):
    """A CaseDetails in a details script."""

    scores: list[list[str]]  # name, status, value, reason and metadata; then a check's place and code
    error: str
    metadata: str
    log: str
    tokens: str
    trace: list[_TraceRowJson]
    notes: list[str]
    conversation: _Pairs
    commands: list[_CommandJson]
    diff: _Pairs
    files: Sequence[FileDetails]
    media: dict[str, list[FileDetails]]  # by the field that holds them: input, expected or output
    # The site adds these: a link to the Run that executed it, texts too long for a row, and Markdown as HTML.
    scores_only: bool
    origin: str
    input: str
    input_html: str
    expected: str
    expected_html: str
    output: str
    output_html: str


def details_json(details: CaseDetails) -> DetailsJson:
    """Pack a case's details for the browser."""
    data: DetailsJson = {}
    if details.scores:
        data["scores"] = [_score_json(score) for score in details.scores]
    if details.error:
        data["error"] = details.error
    if details.metadata:
        data["metadata"] = details.metadata
    if details.log:
        data["log"] = details.log
    if details.tokens:
        data["tokens"] = details.tokens
    if details.trace:
        data["trace"] = [_trace_row_json(row) for row in details.trace]
    if details.notes:
        data["notes"] = details.notes
    if details.conversation:
        data["conversation"] = _pairs(details.conversation)
    if details.commands:
        data["commands"] = [_command_json(command) for command in details.commands]
    if details.diff:
        data["diff"] = _pairs(details.diff)
    if details.files:
        data["files"] = details.files
    return data


def _pairs(texts: Sequence[LabelledText]) -> _Pairs:
    return [[each.label, each.text] for each in texts]


def _score_json(score: ScoreDetails) -> list[str]:
    parts = [score.name, score.status, score.value, score.reason, score.metadata]
    if score.source:
        parts += [score.source.place, score.source.code]
    return parts


def _trace_row_json(row: TraceRow) -> _TraceRowJson:
    return {
        "depth": row.depth,
        "start": row.start,
        "length": row.length,
        "duration": row.duration,
        "facts": row.facts,
        "name": row.name,
        "input": row.input if isinstance(row.input, str) else _pairs(row.input),
        "output": row.output if isinstance(row.output, str) else _pairs(row.output),
        "error": row.error,
    }


def _command_json(command: CommandDetails) -> _CommandJson:
    return {"line": command.line, "facts": command.facts, "failed": command.failed, "streams": _pairs(command.streams)}
