"""Runs that have been read but not yet written.

A Run's header and slot numbers depend on all of its cases, and a fault in the last row must leave the Record
untouched. So Attempts wait in a temporary file, and memory holds only their ids.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from hashlib import blake2b
from pathlib import Path
from typing import IO, Any

from evalstand.base.errors import UsageError
from evalstand.base.version import __version__
from evalstand.interop.outcomes import About, Mark, Outcome
from evalstand.models import Score, status_of
from evalstand.record import shapes
from evalstand.record.schema import EvalHeader, Header, Reuse, Seal
from evalstand.record.usage import calls_among, reuse_of
from evalstand.record.values import NO_HASH, Packer, unpack
from evalstand.record.writer import RunWriter
from evalstand.tables.limits import MOST_ROWS
from evalstand.tables.rows import excerpt


class RepeatedSlot(UsageError):
    """Two Outcomes are of one case and one repeat."""


def _require_sound(outcome: Outcome, facts: dict[str, Any]) -> None:
    """Another tool's file may hold any type anywhere."""
    core = ["", 0, "pass", 0, outcome.started_at or 0, outcome.latency_ms, "none", 0, 0, {}]
    is_sound = (
        (type(outcome.case_id), type(outcome.repeat)) == (str, int)
        and shapes.is_attempt(core)
        and all(shapes.PAYLOADS[name](facts[name]) for name in ("case", "usage", "trace", "error") if name in facts)
        and all(map(Mark.is_sound, outcome.marks))
    )
    if not is_sound:
        raise UsageError(
            f"{outcome.place} has an id, a time, a figure, a score or an error that cannot be one. Mend or remove it."
        )


class Draft:
    def __init__(self, about: About, file: str, spool: IO[bytes], packer: Packer) -> None:
        self.about, self.file = about, file
        self.cases: dict[str, bytes] = {}  # the hash of each, in order
        self.repeats: set[int] = set()
        self._as_read, self._spool, self._packer = about, spool, packer
        self._places: dict[tuple[str, int], str] = {}
        self._spans: list[tuple[int, int]] = []
        self._scorers: dict[str, bool] = {}  # whether each ever left the scale of 0 to 1
        self._judges: set[str] = set()  # the scorers that gave a verdict
        self._columns: dict[str, None] = {}
        self._content = blake2b()

    def __len__(self) -> int:
        return len(self._spans)

    def expect(self, case_id: str) -> None:
        """List a case, which stays `not-recorded` unless an Outcome follows."""
        self.cases.setdefault(case_id, NO_HASH)

    def add(self, outcome: Outcome, *, cases_may_vary: bool = True) -> None:
        case_id, place, usage = outcome.case_id, outcome.place, outcome.total_usage()
        if earlier := self._places.get((case_id, outcome.repeat)):
            raise RepeatedSlot(f"{place} repeats the case {excerpt(case_id)} of {earlier}.")
        self._places[case_id, outcome.repeat] = place
        case_hash = self._packer.hash(outcome.input, outcome.expected, outcome.metadata)
        if self.cases.get(case_id, NO_HASH) == NO_HASH:
            self.cases[case_id] = case_hash
        elif self.cases[case_id] != case_hash and not cases_may_vary:
            raise UsageError(
                f"{place} has the id {excerpt(case_id)} of an earlier row, but another input, expected value or "
                "metadata. Give each case its own id."
            )
        self.repeats.add(outcome.repeat)
        self._columns.update(dict.fromkeys(outcome.columns))
        marks = [] if outcome.error is not None else outcome.marks
        for mark in marks:
            self._scorers[mark.name] = self._scorers.get(mark.name, False) or mark.is_off_scale
            if mark.passed is not None:
                self._judges.add(mark.name)
        facts: dict[str, Any] = {
            "case": {"id": case_id, "input": outcome.input, "expected": outcome.expected, "metadata": outcome.metadata},
            "scores": [list(mark) for mark in marks],
            "usage": usage,
            "columns": outcome.columns,
        }
        if outcome.error is None:
            facts["output"] = outcome.output
        else:
            facts["error"] = {"message": outcome.error, "frames": outcome.error_frames}
        self._content.update(self._packer.hash(facts, outcome.repeat, outcome.latency_ms))
        facts["trace"] = [node.model_dump() for node in outcome.trace]
        _require_sound(outcome, facts)
        reuse = "unknown" if outcome.latency_ms is None else reuse_of(calls_among(outcome.trace))
        body = self._packer.pack([outcome.started_at, outcome.latency_ms, reuse, facts])
        self._spans.append((self._spool.tell(), len(body)))
        self._spool.write(body)

    def require_sound(self) -> None:
        """Raise what writing it would, or ValueError if the Run could then not be read."""
        if (slots := len(self.cases) * len(self.repeats)) > MOST_ROWS:
            raise UsageError(f"{self.file} has {slots:,} slots, and at most {MOST_ROWS:,} can be imported.")
        about = self.about
        header = self.header("batch", [self.run_id], about.started_at or 0)
        seal = Seal("completed", about.finished_at or 0, [], {}, [], stopped_because=about.stopped_because)
        if fault := shapes.header_fault(header) or shapes.seal_fault(seal, header):
            raise ValueError(f"what it gives as the Run's {fault} cannot be that")

    @property
    def run_id(self) -> str:
        """The same for the same results, on any machine and from any form of the file."""
        about = self.about
        if about.id and about == self._as_read and re.fullmatch(r"run-[0-9a-f]{12}", about.id):
            return about.id  # links to a Run of evalstand 1.0.2 go on working
        named = [about.tool, about.id, about.name, about.eval, about.model]
        return f"run-{self._packer.hash(named, self._content.digest()).hex()[:12]}"

    def header(self, batch_id: str, siblings: list[str], started_at: float) -> Header:
        about, config = self.about, self._packer.hash(self.about.model, self.about.params).hex()
        evaluated = EvalHeader(
            name=about.eval,
            file=about.eval_file,
            cases=len(self.cases),
            repeat=len(self.repeats),
            expected=len(self.cases) * len(self.repeats),
            config="",
            scorers=[name for name, is_off in self._scorers.items() if not is_off or name in self._judges],
            columns=list(dict.fromkeys([*self._columns, *self._off_scale])),
        )
        return Header(
            id=self.run_id,
            batch_id=batch_id,
            siblings=siblings,
            name=about.name,
            file=about.eval_file or self.file,
            started_at=started_at,
            config=config,
            evals=[evaluated],
            tool_version=__version__,
            searched=[],
            experiment_files={},
            declared={},
            model=about.model,
            params=about.params,
            kind="import",
            git_sha=about.git_sha,
            git_dirty=about.git_dirty,
            imported_from={"tool": about.tool, "version": about.tool_version, "file": self.file, "id": about.id},
        )

    @property
    def _off_scale(self) -> list[str]:
        return [name for name, is_off in self._scorers.items() if is_off]

    def write(self, record: Path, header: Header) -> None:
        writer = RunWriter(record, header, self._packer)
        try:
            writer.declare_cases(0, list(self.cases), b"".join(self.cases.values()), range(header.evals[0].expected))
            for slot, (offset, size) in zip(self._slots(), self._spans, strict=True):
                self._spool.seek(offset)
                self._write_attempt(writer, slot, *unpack(self._spool.read(size)))
            warnings = [
                f"{header.name}: {name!r} has values that are not from 0 to 1, so they are a column and in no mean."
                for name in self._off_scale
            ]
            because, finished_at = self.about.stopped_because, max(self.about.finished_at or 0, header.started_at)
            writer.seal("completed", finished_at, ("fatal", because) if because else None, warnings)
        finally:
            writer.abandon()

    def _slots(self) -> Iterator[int]:
        """Of each Outcome, in the order that they were added."""
        positions = {case_id: position for position, case_id in enumerate(self.cases)}
        indexes = {repeat: index for index, repeat in enumerate(sorted(self.repeats))}
        return (positions[case_id] * len(indexes) + indexes[repeat] for case_id, repeat in self._places)

    def _write_attempt(
        self, writer: RunWriter, slot: int, began: float | None, latency: float | None, reuse: Reuse, facts: Any
    ) -> None:
        columns, scores = facts.pop("columns"), []
        for mark in map(Mark._make, facts.pop("scores")):
            if self._scorers.get(mark.name):
                columns[mark.name] = mark.value
                if mark.passed is None and (mark.error is None or mark.name not in self._judges):
                    continue
                mark = mark._replace(value=mark.passed)
            scores.append(Score(mark.name, mark.value, mark.passed, mark.error, mark.metadata or {}))
        error = facts.get("error")
        if error is None:
            facts["scores"] = [
                [each.scorer_name, each.value, each.passed, each.error, each.metadata] for each in scores
            ]
        facts["columns"] = {title: {"value": value} for title, value in columns.items()}
        kept = {name: payload for name, payload in facts.items() if payload or name in ("output", "scores")}
        status, broken = status_of(error and error["message"], scores), sum(s.error is not None for s in scores)
        core = (status, broken, began or writer.header.started_at, latency, reuse)
        writer.add_attempt(slot, core, {name: writer.pack(slot, name, payload) for name, payload in kept.items()})


class Drafts:
    """The Runs of one file, and what its reader has to say about it."""

    def __init__(self, file: str, spool: IO[bytes], packer: Packer) -> None:
        self.runs: list[Draft] = []
        self.warnings: list[str] = []
        self._file, self._spool, self._packer = file, spool, packer

    def start(self, about: About) -> Draft:
        self.runs.append(Draft(about, self._file, self._spool, self._packer))
        return self.runs[-1]

    def rename(self, *, name: str | None, eval: str | None, model: str | None) -> None:
        """Apply `--name`, `--eval` and `--model`, none of which may make two things one."""
        for field, value in {"name": name, "eval": eval, "model": model}.items():
            if value is None:
                continue
            found = list(dict.fromkeys(getattr(draft.about, field) for draft in self.runs))
            if len(found) > 1:
                raise UsageError(f"--{field} {value!r} cannot stand for all of {excerpt(found)} in {self._file}.")
            for draft in self.runs:
                draft.about = replace(draft.about, **{field: value})  # type: ignore[arg-type]
