"""`export` and `report.load`: the Attempts of a Run, or of the current Sample, as rows. They are read one at a time."""

import csv
import os
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, compress, repeat
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

from evalstand.base.errors import UsageError
from evalstand.base.project import Project
from evalstand.record.catalog import Catalog
from evalstand.record.reader import SlotReader
from evalstand.report import formatting as fmt
from evalstand.report.filters import CaseFilter
from evalstand.report.rows import LABEL_FIELDS, RunIdentity, csv_cell, field_names, flat_row
from evalstand.results.attempts import result_of
from evalstand.results.choosing import chosen_evals
from evalstand.results.documents import AttemptResult
from evalstand.results.facts import FactReader, Facts
from evalstand.results.json_data import json_bytes
from evalstand.results.labels import Label, LabelSet
from evalstand.results.reviewing import results_with_keys
from evalstand.results.sample import EvalSample

_IN_A_ROW = ("case", "output", "error", "scores", "usage", "columns")  # the Attachments that a row is made from


class ExportedResult(NamedTuple):
    """A result, with what its row says about where it is from."""

    result: AttemptResult
    run: RunIdentity
    is_stale: bool


class Export:
    """The rows of the Runs that `run` names, or without it, of the current results of some Experiments or all.

    Making one reads the facts, since a header must name every scorer and a scorer can name itself at will.
    """

    def __init__(
        self,
        slots: SlotReader,
        project: Project,
        run: str | None,
        experiments: Sequence[str],
        statuses: Collection[str] = (),
        where: str = "",
    ) -> None:
        """With `statuses`, only the results that have one of them are given. `where` is a filter."""
        self._statuses, self._filter = statuses, CaseFilter(where)
        self._reader = FactReader(slots, labels=LabelSet.of_project(project))
        self._evals, self.warnings = chosen_evals(self._reader, project, run, experiments)
        for stale in (each for each in self._evals if each.stale_because):
            title, changed = fmt.title(stale.basis.run.header.name, stale.basis.eval.name), stale.stale_because
            self.warnings.append(f"{title} is stale, as its rows say: {fmt.some(changed, 3)} changed.")
        self._labels = {place: labels for each in self._evals for place, labels in self._labels_of(each).items()}
        results = sum(each.tally.figures["result_count"] for each in self._evals)
        expected = sum(each.tally.figures["expected"] for each in self._evals)
        if results < expected:
            missing = f"{expected - results:,} of {expected:,} results"
            self.warnings.append(f"{missing} were not recorded or cannot be read, and so have no row.")
        self.count = 0  # of the results given so far
        scorers = dict.fromkeys(name for each in self._evals for name in _scorers_of(each.facts))
        self.names = field_names(scorers, dict.fromkeys(title for each in self._evals for title in self._titles(each)))
        if self._labels:
            self.names += LABEL_FIELDS
        self._filter.require_fields(each.result for each in self._read(statuses=()))

    def _labels_of(self, sample: EvalSample) -> dict[tuple[str, int], list[Label]]:
        """Return the labels of an Eval's results, by the Run's id and the ordinal."""
        by_key = self._reader.labels.of_eval(sample.basis.eval.name)
        labelled = results_with_keys(sample, by_key) if by_key else []
        return {(each.run_id, each.result["ordinal"]): by_key[each.key] for each in labelled}

    def _titles(self, sample: EvalSample) -> Iterator[str]:
        """Yield the titles of an Eval's `columns=`, in each Run that its rows come from."""
        for run_id in dict.fromkeys(sample.facts.run_id):
            run = self._reader.catalog.sealed.get(run_id, sample.basis.run)
            for header in run.header.evals:
                if header.name == sample.basis.eval.name:
                    yield from header.columns

    def results(self) -> Iterator[ExportedResult]:
        """Yield the result of each slot that has an Attempt of a wanted status, and that the filter keeps."""
        for each in self._read(self._statuses):
            if self._filter.keeps(each.result):
                self.count += 1
                yield each

    def _read(self, statuses: Collection[str]) -> Iterator[ExportedResult]:
        reader = self._reader
        for sample in self._evals:
            for slot in sample.slots():
                if slot.attempt and (not statuses or slot.attempt.status in statuses):
                    result = result_of(slot, reader.slots.attachments(slot.attempt, _IN_A_ROW))
                    run = reader.catalog.sealed[slot.run_id].header
                    about = RunIdentity(id=run.id, name=run.name, model=run.model)
                    if labels := self._labels.get((slot.run_id, slot.ordinal)):
                        result["labels"] = [label.data() for label in labels]
                    yield ExportedResult(result, about, is_stale=bool(sample.stale_because))

    def rows(self) -> Iterator[dict[str, Any]]:
        """Yield a row for each result. Its keys are `names`, which depend on the scorers."""
        return (flat_row(each.result, each.run, self.names, is_stale=each.is_stale) for each in self.results())

    def csv(self) -> Iterator[bytes]:
        # `writerow` returns what its file's `write` does, so this "file" turns it into an encoder of one line.
        line = csv.writer(SimpleNamespace(write=lambda text: text.encode(errors="backslashreplace"))).writerow
        yield line(self.names)
        for row in self.rows():
            yield line(map(csv_cell, row.values()))

    def json_lines(self) -> Iterator[bytes]:
        return (json_bytes(row) + b"\n" for row in self.rows())

    def json(self) -> Iterator[bytes]:
        yield b'{"rows":['
        separator = b""
        for row in self.rows():
            yield separator + json_bytes(row)
            separator = b","
        yield b"]}\n"


def _scorers_of(facts: Facts) -> Iterator[str]:
    """Yield the name of each score that will be in a row. A failure that was retried has no row."""
    has_row = (kind != "retried" for kind in facts.kind)
    return compress(facts.scores.entries.scorer, chain.from_iterable(map(repeat, has_row, facts.scores.lengths())))


def load(
    run: str | None = None, *, experiment: str | None = None, record: str | os.PathLike[str] | None = None
) -> list[dict[str, Any]]:
    """Return a dict for each Attempt, as `evalstand export` writes them, ready for `pandas.DataFrame(...)`.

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
