"""Tell one Run from another in words: by its note, by what changed since the last, and by the diff of that."""

from collections.abc import Container, Iterable, Iterator
from itertools import groupby, pairwise, takewhile
from typing import Any

from evalstand.base.patches import patch_between
from evalstand.record.stored import StoredRun
from evalstand.report import formatting as fmt
from evalstand.report.blocks import Block, Column, Patch, PatchLine, Table, Text
from evalstand.results.changes import changes_since_previous
from evalstand.results.documents import ChangedConditions, ChangedSource, Comparison

# The style of the line that stands where diffs are left out. `view` puts them in its place.
NO_DIFFS_STYLE = "note no-diffs"
# Why a changed source has no diff.
NOT_KEPT = "the text of a large, binary or secret file is not kept, nor is one from another machine or release."
NOT_INCLUDED = "`evalstand compare` and `evalstand view` show it, and --with-sources puts it here."

_LONGEST_NOTE = 60  # characters, where a note names a Run. Its own page has it whole
_LONGEST_PARAM_IN_TABLE = 80  # characters. A longer one, or one of several lines, gets a diff
_MOST_PATCH_LINES = 300
_NOTHING_CHANGED = "Nothing that is recorded: the model, the params and the files that both used are the same."


def note_text(note: str | None) -> str:
    """Return a Run's note on one short line, or "" if it has none."""
    text = " ".join((note or "").split())
    return text if len(text) <= _LONGEST_NOTE else f"{text[: _LONGEST_NOTE - 1]}…"


def run_name(note: str | None, started_at: str) -> str:
    """Name a Run by its note and its time. Its id is for typing, and comes after."""
    return fmt.joined(", ", note_text(note), fmt.short_moment(started_at))


def what_changed(comparison: Comparison) -> list[str]:
    """Name each thing that differs between the two sides."""
    return list(_differences(comparison["changed"]) | _judges(comparison))


def what_changed_in(newest_first: Iterable[StoredRun], wanted: Container[str]) -> dict[str, list[str]]:
    """Name each thing that some Runs changed since their previous Runs, by id. A first Run is left out."""
    changes = changes_since_previous(newest_first, wanted)
    return {run_id: list(_differences(changes[run_id].changed)) for run_id in sorted(changes)}


def change_blocks(changed: ChangedConditions, comparison: Comparison | None = None, *, hint: str) -> list[Block]:
    """Return the diffs, after a table of whatever else differs. `hint` is said of the sources that have none."""
    differences = _differences(changed) | (_judges(comparison) if comparison else {})
    if not differences:
        return [Text(_NOTHING_CHANGED)]
    diffs: list[Block] = []
    for name, values in changed["params"].items():
        if _needs_diff(values):
            before, after = (fmt.value_text(value).removesuffix("\n") + "\n" for value in values)
            diffs += _patch(f"params[{name!r}]", patch_between(before, after))
    diffs += source_blocks(changed, hint=hint)
    shown_whole = {block.title for block in diffs if isinstance(block, Patch)}
    rows = [[name, *values] for name, values in differences.items() if name not in shown_whole]
    if not rows:
        return diffs
    return [Table([Column("What"), Column("A", "prose"), Column("B", "prose")], rows), *diffs]


def source_blocks(changed: ChangedConditions, *, hint: str) -> list[Block]:
    """Return the diff of each changed source that has one, and a line on the others."""
    sources = changed.get("sources", [])
    blocks = [block for each in sources if "diff" in each for block in _patch(_title(each), each["diff"])]
    if without := [_title(each) for each in sources if "diff" not in each]:
        blocks.append(Text(f"No diff of {fmt.some(without, 4)}: {hint}", NO_DIFFS_STYLE))
    return blocks


def _differences(changed: ChangedConditions) -> dict[str, list[str]]:
    """Return each thing that differs, with the text to show for it under A and under B."""
    found = {}
    if changed["model"]:
        found["model"] = _value_texts(changed["model"])
    for name, values in changed["params"].items():
        found[f"params[{name!r}]"] = ["", "changed"] if _needs_diff(values) else _value_texts(values)
    for file in changed["files"]:
        found[file] = ["", "changed"]
    for source in changed.get("sources", ()):
        if source["a"] != source["b"]:
            found[_title(source)] = [source["a"], source["b"]]
    if changed["config"] and not changed["model"] and not changed["params"]:  # only its hash is recorded
        found["version, setup or a variable of env="] = ["", "changed"]
    if changed["git_sha"]:
        found["commit"] = [fmt.commit(sha, dirty=False) for sha in changed["git_sha"]]
    return found


def _judges(comparison: Comparison) -> dict[str, list[str]]:
    judges = [judge for compared in comparison["by_eval"].values() for judge in compared["changed_judges"]]
    return {f"the judge of {judge['scorer']}": [", ".join(judge["a"]), ", ".join(judge["b"])] for judge in judges}


def _title(source: ChangedSource) -> str:
    return source["a"] if source["a"] == source["b"] else f"{source['a']} → {source['b']}"


def _value_texts(values: Iterable[Any]) -> list[str]:
    return [fmt.UNKNOWN if value is None else fmt.value_text(value, indent=None) for value in values]


def _needs_diff(values: list[Any]) -> bool:
    """Return whether both sides have a param, and it is too long for the eye to find the difference."""
    texts = _value_texts(values)
    return None not in values and any(len(text) > _LONGEST_PARAM_IN_TABLE or "\n" in text.strip() for text in texts)


def _patch(title: str, hunks: str) -> list[Block]:
    """Return a diff as a block. It is empty if the two differ only in a secret, or in their line endings."""
    lines = hunks.removesuffix("\n").split("\n")
    if not hunks:
        return [Text(f"{title}: no difference shows. Secrets are masked, and line endings made alike.", "note")]
    shown = list(_marked(lines[:_MOST_PATCH_LINES]))
    if len(lines) > _MOST_PATCH_LINES:
        shown.append(PatchLine(f"… and {fmt.plural(len(lines) - _MOST_PATCH_LINES, 'more line')}"))
    return [Patch(title, shown)]


def _marked(lines: list[str]) -> Iterator[PatchLine]:
    """Where one line replaces another, mark the part of each that differs. A prompt is often one long line."""
    partners = _replacements(lines)
    for index, line in enumerate(lines):
        yield _marked_against(line, lines[partners[index]]) if index in partners else PatchLine(line)


def _replacements(lines: list[str]) -> dict[int, int]:
    """Pair each lone removed line with the lone added line after it. Each one's index gives the other's."""
    indexes = [index for index, line in enumerate(lines) if not line.startswith("\\")]  # not "\\ No newline"
    stretches = [(sign, list(group)) for sign, group in groupby(indexes, lambda index: lines[index][:1])]
    partners = {}
    for (sign, removed), (next_sign, added) in pairwise(stretches):
        if (sign, next_sign) == ("-", "+") and len(removed) == len(added) == 1:
            partners[removed[0]], partners[added[0]] = added[0], removed[0]
    return partners


def _marked_against(line: str, other: str) -> PatchLine:
    """Mark the words between those that two lines start and end with alike. If they share none, mark nothing."""
    ours, theirs = line[1:].split(" "), other[1:].split(" ")
    start = _shared_count(ours, theirs)
    end = len(ours) - _shared_count(ours[start:][::-1], theirs[start:][::-1])
    before, changed, after = " ".join(ours[:start]), " ".join(ours[start:end]), " ".join(ours[end:])
    if not before and not after:
        return PatchLine(line)
    offset = len("+") + len(before)
    if 0 < start < len(ours):
        offset += len(" ")
    return PatchLine(line, offset, offset + len(changed))


def _shared_count(ours: list[str], theirs: list[str]) -> int:
    """Count the words that two lists start with alike."""
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(ours, theirs, strict=False))))
