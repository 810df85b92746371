"""The Attempts of a Run, or of the current Sample, as rows. They are read one at a time."""

import csv
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import SimpleNamespace

from evalstand.base.errors import UsageError, choices
from evalstand.base.project import Project
from evalstand.record.catalog import Catalog
from evalstand.record.schema import Header
from evalstand.record.slots import Slot, SlotReader
from evalstand.report import formatting as fmt
from evalstand.report.projections import Document, result_of
from evalstand.report.rows import csv_cell, field_names, row_of
from evalstand.results.json_data import json_bytes
from evalstand.site.current import choose, filled

_IN_A_ROW = ("case", "output", "error", "scores", "usage", "columns")


class Export:
    """Making one reads the scores, since a header must name every scorer and a scorer can name itself at will."""

    def __init__(self, reader: SlotReader, project: Project, run: str | None, experiments: Sequence[str]) -> None:
        self._reader, catalog = reader, reader.catalog
        if run is None:
            _require_experiments(catalog, experiments)
            chosen = choose(catalog, project, experiments)
            self._runs, self.warnings = [], [*chosen.warnings]
            self._selections = sorted(chosen.selections, key=lambda each: (each.basis.run.name, each.basis.eval.name))
        else:
            whose: Sequence[str | None] = experiments or [None]
            self._runs = list(dict.fromkeys(catalog.find(run, name) for name in whose))
            self._selections = []
            self.warnings = [
                f"{each.id} was cancelled before it finished." for each in self._runs if not catalog.is_published(each)
            ]
        self.warnings += [
            f"{fmt.title(each.basis.run.name, each.basis.eval.name)} is stale, as its rows say: "
            f"{fmt.some(each.stale_because, 3)} changed."
            for each in self._selections
            if each.stale_because
        ]
        self.count, self.names = self._survey()

    def _slots(self) -> Iterator[tuple[Slot, Header, bool]]:
        """Each with its Run, and whether it is stale."""
        for run in self._runs:
            yield from ((slot, run.header, False) for slot in self._reader.all_slots(run))
        for each in self._selections:
            for slot, part in filled(self._reader, each, pool=False):
                yield slot, (part or each.basis).run, bool(each.stale_because)

    def _survey(self) -> tuple[int, list[str]]:
        scorers: dict[str, None] = {}
        evals, count, missing = {}, 0, 0
        for slot, run, _ in self._slots():
            evals[run.id, slot.eval] = run
            count, missing = count + bool(slot.attempt), missing + (not slot.attempt)
            for name, *_ in self._reader.attachments(slot.attempt, ("scores",)).payloads.get("scores", ()):
                scorers[name] = None
        titles = [
            t for (_, name), run in evals.items() for each in run.evals if each.name == name for t in each.columns
        ]
        if missing:
            self.warnings.append(f"{missing:,} of {count + missing:,} slots have no readable Attempt, and so no row.")
        return count, field_names(scorers, dict.fromkeys(titles))

    def rows(self) -> Iterator[Document]:
        for ordinal, (slot, run, is_stale) in enumerate(self._slots()):
            if slot.attempt:
                result = result_of(slot, self._reader.attachments(slot.attempt, _IN_A_ROW), ordinal)
                yield row_of(
                    result, {"id": run.id, "name": run.name, "model": run.model}, self.names, is_stale=is_stale
                )

    def csv(self) -> Iterator[bytes]:
        line = csv.writer(SimpleNamespace(write=lambda text: text.encode(errors="backslashreplace"))).writerow
        yield line(self.names)
        yield from (line(map(csv_cell, row.values())) for row in self.rows())

    def json_lines(self) -> Iterator[bytes]:
        return (json_bytes(row) + b"\n" for row in self.rows())

    def json(self) -> Iterator[bytes]:
        yield b'{"rows":['
        yield from (b"," * bool(position) + json_bytes(row) for position, row in enumerate(self.rows()))
        yield b"]}\n"


def _require_experiments(catalog: Catalog, experiments: Sequence[str]) -> None:
    if not (known := sorted({run.header.name for run in catalog.published})):
        raise UsageError("No Run has completed yet. Start with: evalstand run")
    for name in (name for name in experiments if name not in known):
        raise UsageError(f"No Run is of an Experiment {name!r}. {choices(name, known, 'Experiments')}")


def load(
    run: str | None = None, *, experiment: str | None = None, record: str | os.PathLike[str] | None = None
) -> list[Document]:
    """A dict for each Attempt, as `evalstand export` writes them, ready for `pandas.DataFrame(...)`.

    `run` is an id, a unique prefix of one, `latest` or `previous`; without it, the current results. `record` is a
    Record's folder, or a project's; by default, that of the project around the current folder.
    """
    from warnings import warn

    project = Project.find(None if record is None else Path(record))
    if record is not None and not (project.record / "runs").is_dir():
        raise UsageError(f"{project.record} holds no Record. A Record is a folder with runs/ in it.")
    with SlotReader(Catalog.read(project.record)) as reader:
        export = Export(reader, project, run, [] if experiment is None else [experiment])
        for warning in export.warnings:
            warn(warning, stacklevel=2)
        return list(export.rows())
