"""What an agent did, as JSON data and as text that is ready to show: its conversation, commands, diff and files."""

import shlex
from base64 import b64encode
from collections.abc import Callable
from typing import Any

from evalstand.report import formatting as fmt
from evalstand.results.json_data import jsonable

_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")  # an SVG is a document, so it is only a download


def evidence_data(stored: dict[str, Any]) -> dict[str, Any]:
    files = [each | {"data": b64encode(each["data"]).decode(), "size": len(each["data"])} for each in stored["files"]]
    names = ("scorer_name", "value", "passed", "error", "metadata")
    checks = [dict(zip(names, row, strict=False)) for row in stored["checks"]]
    return dict(jsonable(stored | {"files": files, "checks": checks}, set()))


def evidence_details(evidence: dict[str, Any], shown: Callable[[Any], str]) -> dict[str, Any]:
    diff = evidence["diff"] or {"files": [], "omitted": 0}
    changes = [
        [shown(f"{each['status']} {each['path']}"), shown(each["patch"] or f"({each['no_patch'] or 'empty'})")]
        for each in diff["files"]
    ]
    changes += [[f"and {fmt.plural(diff['omitted'], 'more file')}", ""]] if diff["omitted"] else []
    return {
        "conversation": [[role, shown(text)] for turn in evidence["conversation"] for role, text in _messages(turn)],
        "commands": [_command(each, shown) for each in evidence["commands"]],
        "diff": changes,
        "files": [
            {
                "name": shown(each["name"]),
                "facts": shown(f"{each['media_type']}, {fmt.plural(each['size'], 'byte')}"),
                "data": each["data"],
            }
            | {"image": each["media_type"] if each["media_type"] in _IMAGES else None}
            for each in evidence["files"]
        ],
    }


def _messages(turn: dict[str, Any]) -> list[tuple[str, Any]]:
    messages = [("scorer" if turn["scorer"] else "user", turn["message"])]
    for call in turn["tool_calls"] or ():
        arguments = ", ".join(f"{name}={fmt.quoted(value)}" for name, value in call["arguments"].items())
        outcome = (
            f"raised {call['error']}"
            if call["error"]
            else ""
            if call["result"] is None
            else f"→ {fmt.quoted(call['result'])}"
        )
        messages.append(("tool", f"{call['name']}({arguments})\n{outcome}".rstrip()))
    replies = [("agent", turn["text"]), ("data", turn["data"]), ("error", turn["error"])]
    return messages + [(role, value) for role, value in replies if value is not None]


def _command(command: dict[str, Any], shown: Callable[[Any], str]) -> dict[str, Any]:
    code = command["exit_code"]
    ending = "timed out" if command["timed_out"] else "did not finish" if code is None else f"exit {code}"
    facts = [ending, fmt.duration(command["duration_ms"]), *[f"in {command['scorer']}"] * bool(command["scorer"])]
    facts += ["output shortened"] * bool(command["truncated"])
    streams = [[name, shown(command[name])] for name in ("stdin", "stdout", "stderr") if command[name]]
    return {
        "line": shown(shlex.join(command["argv"])),
        "facts": shown(" · ".join(facts)),
        "failed": code != 0,
        "streams": streams,
    }
