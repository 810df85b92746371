"""Importing files: telling what wrote each, reading them all, and only then adding their Runs as one Batch."""

import json
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from math import inf, nextafter
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from evalstand.base.errors import UsageError
from evalstand.base.project import Project
from evalstand.base.sources import digest
from evalstand.interop import inspect_log, old_database, promptfoo
from evalstand.interop.columns import Layout
from evalstand.interop.drafts import Draft, Drafts
from evalstand.interop.incoming import receiving
from evalstand.interop.table import read_table
from evalstand.models import describe_error
from evalstand.record.catalog import Catalog
from evalstand.record.stored import MALFORMED
from evalstand.record.values import Packer
from evalstand.tables.formats import READERS, require_file
from evalstand.tables.limits import require_shallow
from evalstand.tables.sources import Source

_Reader = Callable[[Drafts], None]


@dataclass(frozen=True)
class Request:
    files: Sequence[Path]
    name: str | None
    eval: str | None
    model: str | None
    records: str | None
    encoding: str | None
    layout: Layout


@dataclass(frozen=True)
class Imported:
    batch_id: str | None  # None when nothing was new
    added: list[str]
    known: list[str]  # the Runs that the Record already had
    warnings: list[str]


def import_files(project: Project, request: Request) -> Imported:
    packer, warnings, by_id = Packer(), [], dict[str, Draft]()
    with TemporaryFile(prefix="evalstand-") as spool:
        for path in request.files:
            source = Source(path.absolute(), records=request.records, encoding=request.encoding, has_flags=True)
            is_inside = source.path.resolve().is_relative_to(project.root)
            drafts = Drafts(project.relative(source.path.resolve()) if is_inside else path.name, spool, packer)
            _read(source, request.layout, drafts)
            drafts.rename(name=request.name, eval=request.eval, model=request.model)
            by_id |= {draft.run_id: draft for draft in drafts.runs}
            warnings += drafts.warnings
        batch_id, added = _add(project, by_id)
    return Imported(batch_id, added, [run_id for run_id in by_id if run_id not in added], warnings)


def _read(source: Source, layout: Layout, drafts: Drafts) -> None:
    require_file(source)
    if (found := _recognise(source)) is None:
        read_table(source, layout, drafts)
        return
    kind, reader = found
    if flags := layout.given() + ["--records"] * (source.records is not None):
        raise UsageError(f"{source.name} is {kind}, and {flags[0]} is for tables. Import it without that flag.")
    try:
        reader(drafts)
        for draft in filter(None, drafts.runs):
            draft.require_sound()
    except UsageError:
        raise
    except (*MALFORMED, RecursionError) as error:
        raise UsageError(
            f"{source.name} starts like {kind}, but does not go on like one ({describe_error(error)}). "
            "Export it again, and leave it unedited."
        ) from None
    if not drafts.runs or not all(drafts.runs):
        raise UsageError(" ".join([f"{source.name} is {kind} that holds no finished results.", *drafts.warnings]))


def _recognise(source: Source) -> tuple[str, _Reader] | None:
    """What the file is, in words, and its reader; None for a table."""
    if old_database.is_sqlite(source.path):
        return "a database of evalstand 1.0.2", partial(old_database.read, source)
    if source.extension == ".eval":
        return "an Inspect log", partial(inspect_log.read_archive, source)
    if source.extension not in READERS:
        raise UsageError(
            f"{source.name} is not a file that can be imported. Give a table ({', '.join(READERS)}), an Inspect log "
            "(.eval, .json), promptfoo's results (.json), or a database of evalstand 1.0.2."
        )
    document = _json_object(source) if source.extension == ".json" else {}
    if inspect_log.is_log(document):
        return "an Inspect log", partial(inspect_log.read, source, document)
    if promptfoo.is_results(document):
        return "a promptfoo export", partial(promptfoo.read, source, document)
    return None


def _json_object(source: Source) -> dict[str, Any]:
    """The file's content if that is one object. Other faults than a cut are left for the table reader to explain."""
    if not source.opening().startswith("{"):
        return {}
    text = source.text().rstrip()
    try:
        document = dict(json.loads(text))
    except json.JSONDecodeError as error:
        # A cut inside a word, a number or an escape is reported a few characters before the end.
        if error.msg.startswith("Unterminated") or (error.pos > len(text) - 6 and not text.endswith("}")):
            problem = "is cut off: its JSON ends early"
        elif error.pos == len(text):
            problem = "is cut off, or lacks a closing bracket"
        else:
            return {}
        raise UsageError(f"{source.name} {problem}, on line {error.lineno}. Copy or export it again.") from None
    except (ValueError, RecursionError):
        return {}
    require_shallow(source.name, document.values())
    return document


def _add(project: Project, by_id: dict[str, Draft]) -> tuple[str | None, list[str]]:
    with receiving(project) as incoming:
        if not (new := [run_id for run_id in by_id if not (project.record / "runs" / run_id).exists()]):
            return None, []
        batch_id, now = f"batch-{digest(' '.join(new).encode())[:12]}", time.time()
        taken = {(run.header.name, run.header.started_at) for run in Catalog.read(project.record).published}
        for run_id in new:
            draft = by_id[run_id]
            started_at = draft.about.started_at or now
            while (draft.about.name, started_at) in taken:  # of two that started together, the later import is newer
                started_at = nextafter(started_at, inf)
            taken.add((draft.about.name, started_at))
            draft.write(incoming.folder, draft.header(batch_id, new, started_at))
        incoming.admit_batch(new)
    return batch_id, new
