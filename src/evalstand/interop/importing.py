"""Import files: find out which tool wrote each, read them all, and only then add their Runs as one Batch.

A fault in any file therefore leaves the Record untouched. A Run's id comes from its results, so importing a file again
adds nothing.
"""

import json
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from math import inf, nextafter
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

from evalstand.base.errors import UsageError
from evalstand.base.project import Project
from evalstand.base.sources import digest
from evalstand.interop import inspect_log, old_database, promptfoo
from evalstand.interop.columns import ColumnNames
from evalstand.interop.drafts import FileDrafts, RunDraft
from evalstand.interop.foreign import JsonObject
from evalstand.interop.incoming import IncomingRuns, receiving
from evalstand.interop.table import read_table
from evalstand.models import describe_error
from evalstand.record.catalog import Catalog
from evalstand.record.stored import run_folder
from evalstand.record.validate import MALFORMED
from evalstand.record.values import Packer
from evalstand.tables.data_file import DataFile
from evalstand.tables.formats import READERS, require_file
from evalstand.tables.limits import require_shallow

_ONE_COLUMN_FLAGS = ("--repeat", "--latency", "--input-tokens", "--output-tokens", "--cost", "--error")


@dataclass(frozen=True)
class ImportOptions:
    """What to import, and how. Options that cannot be meant are refused when it is made."""

    files: Sequence[Path]
    name: str | None = None  # replaces the Experiment's name
    eval: str | None = None  # replaces the Eval's name
    model: str | None = None
    records: str | None = None  # the key or the sheet that holds a table's rows
    encoding: str | None = None
    columns: ColumnNames = field(default_factory=ColumnNames)

    def __post_init__(self) -> None:
        """Refuse an empty value, and several columns for a field that has one."""
        texts = {
            "--name": self.name,
            "--eval": self.eval,
            "--model": self.model,
            "--records": self.records,
            "--encoding": self.encoding,
        }
        for flag, text in texts.items():
            if text is not None and not text.strip():
                raise UsageError(f"{flag} is empty. Give it a value, or leave it out.")
        columns = self.columns.by_flag()
        for flag in _ONE_COLUMN_FLAGS:
            names = columns.get(flag, ())
            if len(names) > 1:
                raise UsageError(f"{flag} names one column, not {' and '.join(map(repr, names))}.")


@dataclass(frozen=True)
class ImportResult:
    """What an import did, with each Run given by its id."""

    batch_id: str | None  # None when nothing was new
    added: list[str]
    already_imported: list[str]
    warnings: list[str]


class _ToolFormat(NamedTuple):
    """A file that some tool wrote in a format of its own, as opposed to a table."""

    description: str  # for messages, such as "an Inspect log"
    read: Callable[[FileDrafts], None]


def import_files(project: Project, options: ImportOptions) -> ImportResult:
    """Add the Runs in these files to the project's Record: all that are new or, if anything is wrong, none."""
    packer = Packer()
    drafts: dict[str, RunDraft] = {}
    warnings: list[str] = []
    with TemporaryFile(prefix="evalstand-") as spool:
        for path in options.files:
            file_drafts = FileDrafts(_recorded_name(project, path), spool, packer)
            _read_file(path, options, file_drafts)
            file_drafts.rename(name=options.name, eval=options.eval, model=options.model)
            # Two files with the same results give one Run.
            drafts.update({draft.run_id: draft for draft in file_drafts.runs})
            warnings += file_drafts.warnings

        with receiving(project) as incoming:
            # This is asked under the lock, since another import may be adding the same Runs.
            new = {run_id: draft for run_id, draft in drafts.items() if not run_folder(project.record, run_id).exists()}
            batch_id = _add_batch(project, incoming, new) if new else None
    already_imported = [run_id for run_id in drafts if run_id not in new]
    return ImportResult(batch_id=batch_id, added=list(new), already_imported=already_imported, warnings=warnings)


def _recorded_name(project: Project, path: Path) -> str:
    """Return a file's path within the project. The Record keeps only the name of a file from elsewhere."""
    resolved = path.resolve()
    return project.relative(resolved) if resolved.is_relative_to(project.root) else path.name


def _read_file(path: Path, options: ImportOptions, drafts: FileDrafts) -> None:
    """Draft the Runs of one file, with the reader that suits it."""
    file = DataFile(path.absolute(), records=options.records, encoding=options.encoding, option_style="flags")
    require_file(file)
    tool_format = _recognise(file)
    if tool_format is None:
        read_table(file, options.columns, drafts)
        return
    table_flags = list(options.columns.by_flag())
    if options.records is not None:
        table_flags.append("--records")
    if table_flags:
        raise UsageError(
            f"{file.name} is {tool_format.description}, and {table_flags[0]} is for tables. "
            "Import it without that flag."
        )
    _read_tool_file(file, tool_format, drafts)


def _read_tool_file(file: DataFile, tool_format: _ToolFormat, drafts: FileDrafts) -> None:
    """Run a tool's reader, and explain any way in which it fails.

    The readers take a file to be as its tool writes it. Where it is not, they raise KeyError, TypeError and the like.
    """
    try:
        tool_format.read(drafts)
        for draft in drafts.runs:
            if draft.attempt_count:
                draft.require_recordable()
    except UsageError:
        raise
    except (*MALFORMED, RecursionError) as error:
        raise UsageError(
            f"{file.name} starts like {tool_format.description}, but does not go on like one "
            f"({describe_error(error)}). Export it again, and leave it unedited."
        ) from None
    if not drafts.runs or any(draft.attempt_count == 0 for draft in drafts.runs):
        problem = f"{file.name} is {tool_format.description} that holds no finished results."
        raise UsageError(" ".join([problem, *drafts.warnings]))


def _recognise(file: DataFile) -> _ToolFormat | None:
    """Return the format of a file that a known tool wrote, or None for a table."""
    if old_database.is_sqlite(file.path):
        return _ToolFormat("a database of evalstand 1.0.2", partial(old_database.read, file))
    if file.extension == ".eval":
        return _ToolFormat("an Inspect log", partial(inspect_log.read_archive, file))
    if file.extension not in READERS:
        raise UsageError(
            f"{file.name} is not a file that can be imported. Give a table ({', '.join(READERS)}), an Inspect log "
            "(.eval, .json), promptfoo's results (.json), or a database of evalstand 1.0.2."
        )
    document = _json_object(file) if file.extension == ".json" else {}
    if inspect_log.is_log(document):
        return _ToolFormat("an Inspect log", partial(inspect_log.read, file, document))
    if promptfoo.is_results(document):
        return _ToolFormat("a promptfoo export", partial(promptfoo.read, file, document))
    return None


def _json_object(file: DataFile) -> JsonObject:
    """Return a JSON file's content if that is one object, and otherwise an empty one.

    A file that is cut off is refused here. Any other fault is left for the table reader to explain.
    """
    if not file.opening().startswith("{"):
        return {}
    text = file.text().rstrip()
    try:
        document = dict(json.loads(text))
    except json.JSONDecodeError as error:
        # A cut inside a word, a number or an escape is reported a few characters before the end. A cut inside a
        # string is reported where the string starts, so only the parser's message gives it away.
        if error.msg.startswith("Unterminated") or (error.pos > len(text) - 6 and not text.endswith("}")):
            problem = "is cut off: its JSON ends early"
        elif error.pos == len(text):
            problem = "is cut off, or lacks a closing bracket"
        else:
            return {}
        raise UsageError(f"{file.name} {problem}, on line {error.lineno}. Copy or export it again.") from None
    except (ValueError, RecursionError):
        return {}
    require_shallow(file.name, document.values())
    return document


def _add_batch(project: Project, incoming: IncomingRuns, drafts: dict[str, RunDraft]) -> str:
    """Write the drafts, which are given by Run id, and move them into the Record as one Batch. Return its id."""
    run_ids = list(drafts)
    batch_id = "batch-" + digest(" ".join(run_ids).encode())[:12]
    now = time.time()
    taken_starts = {(run.header.name, run.header.started_at) for run in Catalog.read(project.record).published}
    for draft in drafts.values():
        # Of two Runs of one Experiment that started together, the one that is imported later must be the newer.
        started_at = draft.run.started_at or now
        while (draft.run.name, started_at) in taken_starts:
            started_at = nextafter(started_at, inf)
        taken_starts.add((draft.run.name, started_at))
        draft.write(incoming.folder, batch_id=batch_id, siblings=run_ids, started_at=started_at)
    incoming.admit_batch(run_ids)
    return batch_id
