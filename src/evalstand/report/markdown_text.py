"""Blocks as Markdown for a pull request or a step summary, where users' text can neither format, link nor mention."""

import re
from collections.abc import Iterable, Iterator

from evalstand.report import formatting as fmt
from evalstand.report.blocks import Block, Cell, Column, Heading, Notice, Patch, Table, Text
from evalstand.report.cases import row_of
from evalstand.report.pages.batch import batch_blocks
from evalstand.report.verdicts import finding_texts, verdict_word
from evalstand.results.batch import FailedResult, JudgedBatch

_MARKUP = re.compile(r"[\\`*\[\]<>|~&]|(?<![^\W_])_|_(?![^\W_])|\$(?!\d)")
# What would start a heading, a list or a rule, or end a heading.
_STRUCTURE = re.compile(r"^(?:\d{1,9}(?=[.)](?: |$))|(?=[#+=-](?![\d.]|$)))| (?=#+$)")
# GitHub makes links and emoji of these after it has read the Markdown, so a backslash does not stop it. Code does.
_LINKED = re.compile(
    r"(?<![a-z0-9])(?:@\w|#\d|gh-\d|www\.)"  # a mention, an issue or a site, but not pass@2 or c0#1
    r"|\w://|@[\w-]+\.[a-z]|/[\w.-]+[#@]\w"  # a URL, an email address, or another repository's issue or commit
    r"|:(?!\d\d:)[\w+-]+:",  # an emoji, but not a time
    re.IGNORECASE | re.ASCII,
)
_WORD = re.compile(r"[^ \\`|]+|[\\`|]")  # those three cannot stand in a code span in a table
_MOST_CHARACTERS = 160


def batch_markdown(batch: JudgedBatch) -> list[str]:
    """Return the lines of `--output markdown`: the verdict, the figures, the gates and the first failures."""
    blocks: list[Block] = [Heading(f"evalstand: {verdict_word(batch.verdict).lower()}"), *batch_blocks(batch.runs)]
    if findings := finding_texts(batch.verdict):
        marks = ("", "Failed: ", "Could not measure: ")  # by exit code
        blocks.append(Notice("Gates", [marks[each.exit_code] + each.text for each in findings]))
    if batch.failures:
        blocks += [Text("First failures", "lead"), _failures_table(batch.failures)]
    footer, first = ", ".join(run["id"] for run in batch.runs), batch.runs[0]
    if first["note"]:
        footer = f"{first['note']}: {footer}"
    if first["git_sha"]:
        footer += f" at commit {fmt.commit(first['git_sha'], first['git_dirty'])}"
    return list(markdown_lines([*blocks, Text(footer)]))


def _failures_table(failures: list[FailedResult]) -> Table:
    rows = []
    for result, run in failures:
        row = row_of(result, run, [])
        texts = (fmt.title(run["name"], row.eval), row.case, row.status, row.input, row.expected, row.output)
        rows.append([Cell(text) for text in texts])
    return Table([Column(title) for title in ("Eval", "Case", "Status", "Input", "Expected", "Output")], rows)


def markdown_lines(blocks: Iterable[Block]) -> Iterator[str]:
    """Yield the Markdown of the blocks that have one. Charts and tables of cases are left out."""
    for block in blocks:
        match block:
            case Heading(text, note):
                yield f"### {_plain(text)}"
                yield from ["", _plain(note)] if note else []
            case Text(text, style):
                yield f"**{_plain(text)}**" if style == "lead" else _plain(text)
            case Notice(title, lines):
                yield from [f"**{_plain(title)}**", "", *(f"- {_plain(line)}" for line in lines)]
            case Patch(title, patch_lines):
                texts = [fmt.visible(line.text) for line in patch_lines]
                fence = "`" * max(3, *(len(ticks) + 1 for ticks in ["", *re.findall("`+", "\n".join(texts))]))
                yield from [f"**{_plain(title)}**", "", f"{fence}diff", *texts, fence]
            case Table(columns, rows, folded):
                yield from [f"**{_plain(folded)}**", ""] if folded else []
                kept = [at for at, column in enumerate(columns) if column.kind != "chart"]
                yield _row(_plain(columns[at].title) for at in kept)
                yield _row("---:" if columns[at].kind == "number" else "---" for at in kept)
                yield from (_row(_cell(row[at]) for at in kept) for row in rows)
        yield ""


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _cell(cell: Cell) -> str:
    if cell.counts:
        return fmt.counts_text(cell.counts.counts)
    text = cell.text if len(cell.text) <= _MOST_CHARACTERS else f"{cell.text[:_MOST_CHARACTERS]}…"
    remarks = "; ".join(remark for remark in (cell.interval, cell.note) if remark)
    return _plain(f"{text} ({remarks})" if remarks else text)


def _plain(text: str) -> str:
    """Return text on one line, escaped so that it shows as it was written."""
    escaped = _WORD.sub(lambda word: _inert(word[0]), " ".join(fmt.visible(text).split()))
    return _STRUCTURE.sub(r"\g<0>\\", escaped)


def _inert(word: str) -> str:
    return f"`{word}`" if _LINKED.search(word) else _MARKUP.sub(r"\\\g<0>", word)
