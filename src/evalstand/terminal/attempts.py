"""Render one Attempt as lines of text: in brief among the failures after a Run, or in full for `show`."""

from collections.abc import Iterator, Sequence

from evalstand.report import formatting as fmt
from evalstand.report.blocks import CaseRow
from evalstand.report.cases import TEXT_FIELDS, ShownRun, column_titles, row_of, text_of
from evalstand.report.details import CommandDetails, FileDetails, LabelledText, ScoreDetails, TraceRow, case_details
from evalstand.results.documents import AttemptResult, LabelData
from evalstand.terminal.text import Screen, cut, line, lines, patch_line, status_text, unstyled, width

_LEAST_ROOM = 30  # columns, for why a case failed
_MOST_CHARACTERS = 4000  # of one text, unless all is asked for
_LABEL_WIDTH = 12
_ROLE_WIDTH = 7
_INDENT = "  "


def brief_lines(result: AttemptResult, run: ShownRun, screen: Screen) -> Iterator[str]:
    """Render a failure with one line each for its input, expected value and output, and for what went wrong."""
    yield _heading(row_of(result, run, []), run, screen)
    room = screen.columns - _LABEL_WIDTH
    for field in TEXT_FIELDS:
        text = text_of(result, field)
        if text or (field == "output" and result["status"] != "error"):  # an empty output may be why it failed
            yield _labelled(field, _both_ends(text, room) or '""', screen)
    if result["error"] is not None:
        yield _labelled("error", cut(line(result["error"][:_MOST_CHARACTERS]), room * 2), screen)
        if result["error_frames"]:
            innermost = result["error_frames"][-1].replace("\n", ":", 1)  # its place, and then its code
            yield _labelled("at", cut(line(innermost), room), screen)
    for score in case_details(result, _MOST_CHARACTERS).scores:
        if score.is_failure:
            text = f"{score.name} ({score.source.place})" if score.source else score.name
            if score.reason:
                text += f": {score.reason}"
            yield _labelled("check" if score.source else "scorer", cut(line(text), room * 2), screen)


def one_line(result: AttemptResult, run: ShownRun, screen: Screen) -> str:
    """Render a failure as its heading, and as much as fits of its error or of the scorer that failed it."""
    heading = _heading(row_of(result, run, []), run, screen)
    why = result["error"]
    if why is None:
        failed = [score for score in case_details(result, _MOST_CHARACTERS).scores if score.is_failure]
        reason = failed[0].reason if failed else ""
        why = fmt.joined(": ", ", ".join(score.name for score in failed), reason or f"got {text_of(result, 'output')}")
    room = max(screen.columns - width(unstyled(heading)) - 2, _LEAST_ROOM)
    return f"{heading}  {cut(line(why[:_MOST_CHARACTERS]), room)}"


def _both_ends(text: str, room: int) -> str:
    """Fit a text on one line by leaving out its middle, since an answer is as often at the end as at the start."""
    if len(text) < _MOST_CHARACTERS:
        whole = line(text)
        if cut(whole, room) == whole:
            return whole
    end_room = room // 3
    # The padding makes sure that the start is cut, and so ends with the ellipsis.
    start = cut(line(text[: room * 2]) + " " * room, room - end_room - 1)
    end = cut(line(text[-room * 2 :])[::-1], end_room)[::-1]  # reversed, to cut it from the left
    return f"{start} {end.removeprefix('…')}"


def attempt_lines(result: AttemptResult, run: ShownRun, screen: Screen, *, full: bool) -> Iterator[str]:
    """Render all the parts of an Attempt. `full` adds each traced step's input and output, and cuts no text."""
    most = None if full else _MOST_CHARACTERS
    titles = column_titles(run)
    row, details = row_of(result, run, titles), case_details(result, most)

    yield _heading(row, run, screen)
    facts = [("score", row.score), ("latency", row.latency), ("cost", row.cost), ("tokens", details.tokens)]
    facts += zip(titles, row.cells, strict=True)
    yield screen.styled(line(" · ".join(f"{name} {text}" for name, text in facts if text)), "dim")
    for note in details.notes:
        yield screen.styled(line(note), "warning")

    for field in TEXT_FIELDS:
        text = text_of(result, field)
        yield from _section(field.capitalize(), _indented(text if most is None else fmt.shortened(text, most)), screen)
    yield from _section("Error", _indented(details.error), screen)
    yield from _section("Scores", _score_lines(details.scores, screen), screen)
    yield from _section("Labels", _label_lines(result.get("labels", [])), screen)
    yield from _section("Conversation", _conversation_lines(details.conversation, screen), screen)
    yield from _section("Commands", _command_lines(details.commands, screen), screen)
    yield from _section("Changed files", _diff_lines(details.diff, screen), screen)
    yield from _section("Attached", _file_lines(details.files, screen), screen)
    yield from _section("Trace", _trace_lines(details.trace, screen, full=full), screen)
    yield from _section("Metadata", _indented(details.metadata), screen)
    yield from _section("Log", _indented(details.log.rstrip("\n")), screen)


def _heading(row: CaseRow, run: ShownRun, screen: Screen) -> str:
    status = screen.styled(status_text(row.status, row.marks), row.status)
    title = line(fmt.title(run["name"], row.eval))
    return f"{status}  {screen.styled(line(row.case), 'bold')}  {title}  {screen.styled(row.locator, 'dim')}"


def _section(title: str, body: list[str], screen: Screen) -> list[str]:
    """Put a title over some lines, or return nothing if there are none."""
    return ["", screen.styled(title, "bold"), *body] if body else []


def _score_lines(scores: Sequence[ScoreDetails], screen: Screen) -> list[str]:
    """Give each score's verdict, and under it a check's source line, the reason and the metadata."""
    body = []
    for score in scores:
        body.append(f"  {screen.styled(status_text(score.status), score.status)}  {line(score.name)}  {score.value}")
        if score.source:
            body += _indented(f"{score.source.place}  {score.source.code}", 2)
        body += _indented(score.reason, 2)
        body += _indented(line(score.metadata), 2)
    return body


def _label_lines(labels: Sequence[LabelData]) -> list[str]:
    body = []
    for label in labels:
        about = fmt.joined(
            ", ", f"of {label['scorer']}" if label["scorer"] else "", label["by"] and f"by {label['by']}"
        )
        body.append(f"  {line(fmt.joined(' · ', label['label'], about, ', '.join(label['tags'])))}")
        body += _indented(label["note"], 2)
    return body


def _conversation_lines(messages: Sequence[LabelledText], screen: Screen) -> list[str]:
    body = []
    for message in messages:
        for index, text in enumerate(lines(message.text)):
            role = message.label if index == 0 else ""
            body.append(f"  {screen.styled(role.ljust(_ROLE_WIDTH), 'dim')}{text}")
    return body


def _command_lines(commands: Sequence[CommandDetails], screen: Screen) -> list[str]:
    body = []
    for command in commands:
        body += _indented(f"$ {command.line}")
        body.append(f"    {screen.styled(line(command.facts), 'fail' if command.failed else 'dim')}")
        for stream in command.streams:
            body += _indented(f"{stream.label}: {stream.text.rstrip()}", 2)
    return body


def _diff_lines(changes: Sequence[LabelledText], screen: Screen) -> list[str]:
    body = []
    for change in changes:
        body.append(f"  {line(change.label)}")
        patch = change.text.rstrip("\n")
        if patch:
            body += [part for text in lines(patch) for part in patch_line(text, screen, "    ")]
    return body


def _file_lines(files: Sequence[FileDetails], screen: Screen) -> list[str]:
    return [f"  {line(file['name'])}  {screen.styled(line(file['facts']), 'dim')}" for file in files]


def _trace_lines(steps: Sequence[TraceRow], screen: Screen, *, full: bool) -> list[str]:
    """Draw a trace as a tree, with each step's error under it, and if `full` its input and output."""
    body = []
    for step in steps:
        depth = step.depth + 1
        facts = screen.styled(line(f"{step.duration} {step.facts}"), "dim")
        body.append(f"{_INDENT * depth}{line(step.name)}  {facts}")
        values = {"input": step.input, "output": step.output} if full else {}
        values["error"] = step.error
        for name, value in values.items():
            for part in [LabelledText(name, value)] if isinstance(value, str) else value:
                if part.text:
                    body += _indented(f"{part.label}: {part.text}", depth + 2)
    return body


def _labelled(label: str, text: str, screen: Screen) -> str:
    return screen.styled(f"  {label}".ljust(_LABEL_WIDTH), "dim") + text


def _indented(text: str, depth: int = 1) -> list[str]:
    return [_INDENT * depth + part for part in lines(text)] if text else []
