"""Collect the results that a reader finds, and write them as a sealed Run.

Nothing can be written while a file is read: a Run's id, header and slot numbers depend on all of its cases, and a
fault in the last row must leave the Record untouched. So Attempts wait in a temporary file, the spool, and memory holds
only their ids.
"""

from array import array
from collections.abc import Iterable, Iterator
from dataclasses import replace
from hashlib import blake2b
from pathlib import Path
from typing import IO, Any, NamedTuple, NotRequired, TypedDict

from evalstand.base.errors import UsageError
from evalstand.base.version import __version__
from evalstand.interop.foreign import ForeignAttempt, ForeignRun, ForeignScore
from evalstand.models import Score, status_of
from evalstand.record import validate
from evalstand.record.payloads import (
    AttachmentEncoder,
    CasePayload,
    ErrorPayload,
    TraceNodePayload,
    UsagePayload,
    calls_among,
    reuse_of,
    trace_payload,
)
from evalstand.record.schema import EarlyStop, EvalHeader, FinishedAttempt, Header, Reuse, Seal
from evalstand.record.stored import RUN_ID
from evalstand.record.values import NO_HASH, Packer, unpack
from evalstand.record.writer import RunWriter
from evalstand.tables.limits import MOST_ROWS
from evalstand.tables.rows import excerpt


class RepeatedSlot(UsageError):
    """Two Attempts are of one case and one repeat."""


class _AttemptContent(TypedDict):
    """What an Attempt's Attachments are made from. It has either an output or an error.

    All but the trace is hashed into the Run's id, keys included. After any change here, files that users have already
    imported would be imported again.
    """

    case: CasePayload
    scores: list[list[Any]]  # the fields of each ForeignScore
    usage: UsagePayload
    columns: dict[str, Any]
    output: NotRequired[Any]
    error: NotRequired[ErrorPayload]
    trace: NotRequired[list[TraceNodePayload]]


class _SpooledAttempt(NamedTuple):
    """An Attempt as it waits in the spool."""

    started_at: float | None
    latency_ms: float | None
    reuse: Reuse
    content: _AttemptContent


class RunDraft:
    """One Run that has been read, in whole or in part, and not yet written.

    A reader calls `add` for each Attempt, in any order. The Run has one Eval, with a slot for each case in each repeat
    that any case has. The slots that no Attempt fills are `not-recorded`.
    """

    def __init__(self, run: ForeignRun, file: str, spool: IO[bytes], packer: Packer) -> None:
        self.run = run  # `--name` and the like replace it
        self._run_as_read = run
        self._file = file
        self._spool = spool
        self._packer = packer
        self._case_hashes: dict[str, bytes] = {}  # by id, in the order of the cases
        self._repeats: set[int] = set()  # as the file numbers them
        # These three have an entry for each Attempt, in the same order. Arrays, since there may be millions.
        self._places: dict[tuple[str, int], str] = {}  # by case id and repeat
        self._spool_offsets = array("Q")
        self._spool_sizes = array("Q")
        self._scorers = _ScorerScales()
        self._column_titles: dict[str, None] = {}  # a set that keeps its order
        self._content_hash = blake2b()  # of every Attempt so far, for the Run's id

    @property
    def attempt_count(self) -> int:
        return len(self._spool_offsets)

    @property
    def repeat_count(self) -> int:
        return len(self._repeats)

    @property
    def slot_count(self) -> int:
        """The number of slots, filled or not."""
        return len(self._case_hashes) * self.repeat_count

    @property
    def run_id(self) -> str:
        """An id that is the same for the same names and results, on any machine and from any form of the file."""
        run = self.run
        if run.id and run == self._run_as_read and RUN_ID.fullmatch(run.id):
            return run.id  # links to a Run of evalstand 1.0.2 go on working
        names = [run.tool, run.id, run.name, run.eval, run.model]
        return "run-" + self._packer.hash(names, self._content_hash.digest()).hex()[:12]

    def expect_case(self, case_id: str) -> None:
        """List a case, whose slots stay `not-recorded` unless Attempts follow."""
        self._case_hashes.setdefault(case_id, NO_HASH)

    def expect_repeats(self, repeats: Iterable[int]) -> None:
        """Give every case a slot for each of these repeats, whether or not an Attempt follows."""
        self._repeats.update(repeats)

    def add(self, attempt: ForeignAttempt, *, cases_may_vary: bool = True) -> None:
        """Check an Attempt and put it in the spool.

        With `cases_may_vary`, the repeats of one case may differ in input, expected value or metadata, and the first
        gives the case its hash.
        """
        content = _content_of(attempt)
        self._claim_slot(attempt, cases_may_vary)
        self._column_titles.update(dict.fromkeys(attempt.columns))
        if attempt.error is None:
            self._scorers.observe(attempt.scores)
        self._content_hash.update(self._packer.hash(content, attempt.repeat, attempt.latency_ms))
        content["trace"] = trace_payload(attempt.trace)
        if not _is_recordable(attempt, content):
            raise UsageError(
                f"{attempt.place} has an id, a time, a figure, a score or an error that cannot be one. "
                "Fix or remove it."
            )
        reuse = "unknown" if attempt.latency_ms is None else reuse_of(calls_among(attempt.trace))
        spooled = _SpooledAttempt(attempt.started_at, attempt.latency_ms, reuse, content)
        data = self._packer.pack(list(spooled))  # packing masks secrets, so that none reaches the spool
        self._spool_offsets.append(self._spool.tell())
        self._spool_sizes.append(len(data))
        self._spool.write(data)

    def _claim_slot(self, attempt: ForeignAttempt, cases_may_vary: bool) -> None:
        """Note the Attempt's case and repeat, or raise if they clash with an earlier Attempt's."""
        case_id, place = attempt.case_id, attempt.place
        earlier_place = self._places.get((case_id, attempt.repeat))
        if earlier_place:
            raise RepeatedSlot(f"{place} repeats the case {excerpt(case_id)} of {earlier_place}.")
        self._places[case_id, attempt.repeat] = place
        self._repeats.add(attempt.repeat)

        case_hash = self._packer.hash(attempt.input, attempt.expected, attempt.metadata)
        earlier_hash = self._case_hashes.get(case_id, NO_HASH)
        if earlier_hash == NO_HASH:
            self._case_hashes[case_id] = case_hash
        elif earlier_hash != case_hash and not cases_may_vary:
            raise UsageError(
                f"{place} has the id {excerpt(case_id)} of an earlier row, but another input, expected value or "
                "metadata. Give each case its own id."
            )

    def require_recordable(self) -> None:
        """Raise what writing the Run would raise, or ValueError if it could not be read back, but write nothing."""
        if self.slot_count > MOST_ROWS:
            raise UsageError(
                f"{self._file} has {self.slot_count:,} results (cases times repeats), and at most {MOST_ROWS:,} can be "
                "imported."
            )
        header = self._header(batch_id="batch", siblings=[self.run_id], started_at=self.run.started_at or 0)
        seal = Seal(
            status="completed",
            finished_at=self.run.finished_at or 0,
            unfilled=[],
            segments={},
            origins=[],
            stopped_because=self.run.stopped_because,
        )
        wrong_field = validate.header_fault(header) or validate.seal_fault(seal, header)
        if wrong_field:
            raise ValueError(f"what it gives as the Run's {wrong_field} cannot be that")

    def write(self, record: Path, *, batch_id: str, siblings: list[str], started_at: float) -> None:
        """Write the Run into a Record, and seal it."""
        run = self.run
        writer = RunWriter(record, self._header(batch_id, siblings, started_at), self._packer)
        try:
            case_hashes = b"".join(self._case_hashes.values())
            writer.declare_cases(0, list(self._case_hashes), case_hashes, range(self.slot_count))
            for slot, spooled in zip(self._slot_numbers(), self._read_spool(), strict=True):
                writer.add_finished(self._encode(slot, spooled, started_at))
            writer.seal(
                "completed",
                finished_at=max(run.finished_at or 0, started_at),
                stopped=EarlyStop("fatal", run.stopped_because) if run.stopped_because else None,
                warnings=[
                    f"{run.name}: {name!r} has values that are not from 0 to 1, so they are a column and in no mean."
                    for name in self._scorers.column_titles()
                ],
            )
        finally:
            writer.abandon()  # closes its files if it was not sealed

    def _header(self, batch_id: str, siblings: list[str], started_at: float) -> Header:
        """Return the Run's header. It lists no files that were searched, since no project was loaded."""
        run = self.run
        eval_header = EvalHeader(
            name=run.eval,
            file=run.eval_file,
            cases=len(self._case_hashes),
            repeat=self.repeat_count,
            expected=self.slot_count,
            config="",
            scorers=self._scorers.scorer_names(),
            columns=list(dict.fromkeys([*self._column_titles, *self._scorers.column_titles()])),
        )
        return Header(
            id=self.run_id,
            batch_id=batch_id,
            siblings=siblings,
            name=run.name,
            file=run.eval_file or self._file,
            started_at=started_at,
            config=self._packer.hash(run.model, run.params).hex(),
            evals=[eval_header],
            tool_version=__version__,
            searched=[],
            experiment_files={},
            declared={},
            model=run.model,
            params=run.params,
            kind="import",
            git_sha=run.git_sha,
            git_dirty=run.git_dirty,
            imported_from={"tool": run.tool, "version": run.tool_version, "file": self._file, "id": run.id},
        )

    def _slot_numbers(self) -> Iterator[int]:
        """Yield the slot of each Attempt, in the order in which they were added."""
        case_positions = {case_id: position for position, case_id in enumerate(self._case_hashes)}
        repeat_indexes = {repeat: index for index, repeat in enumerate(sorted(self._repeats))}
        for case_id, repeat in self._places:
            yield case_positions[case_id] * len(repeat_indexes) + repeat_indexes[repeat]

    def _read_spool(self) -> Iterator[_SpooledAttempt]:
        """Yield each Attempt, in the order in which they were added. Other drafts' lie between them."""
        for offset, size in zip(self._spool_offsets, self._spool_sizes, strict=True):
            self._spool.seek(offset)
            yield _SpooledAttempt._make(unpack(self._spool.read(size)))

    def _encode(self, slot: int, spooled: _SpooledAttempt, run_start: float) -> FinishedAttempt:
        """Make an Attempt ready for the writer. Only here, with the whole Run read, is each scorer's scale known."""
        content = spooled.content
        error = content.get("error")
        foreign_scores = [ForeignScore._make(fields) for fields in content["scores"]]
        scores = self._scorers.scores_among(foreign_scores)
        columns = content["columns"] | self._scorers.columns_among(foreign_scores)

        # The order of these calls is the order on disk. An Attachment with nothing in it is left out.
        attachments = AttachmentEncoder(self._packer, slot)
        attachments.add_case(content["case"])
        if content["usage"]:
            attachments.add_usage(content["usage"])
        if error is None:
            attachments.add_output(content["output"])
        else:
            attachments.add_error(error)
        if content["trace"]:
            attachments.add_trace(content["trace"])
        if error is None:
            attachments.add_scores(scores)
        if columns:
            attachments.add_columns({title: {"value": value} for title, value in columns.items()})
        return FinishedAttempt(
            slot=slot,
            status=status_of(None if error is None else error["message"], scores),
            broken_scorers=sum(score.error is not None for score in scores),
            started_at=spooled.started_at or run_start,
            latency_ms=spooled.latency_ms,
            reuse=spooled.reuse,
            bodies=attachments.bodies,
        )


def _content_of(attempt: ForeignAttempt) -> _AttemptContent:
    """Return the part of an Attempt's content that goes into the Run's id, which is all but its trace."""
    content: _AttemptContent = {
        "case": {
            "id": attempt.case_id,
            "input": attempt.input,
            "expected": attempt.expected,
            "metadata": attempt.metadata,
        },
        "scores": [],
        "usage": attempt.total_usage(),
        "columns": attempt.columns,
    }
    if attempt.error is None:
        content["scores"] = [list(score) for score in attempt.scores]
        content["output"] = attempt.output
    else:
        content["error"] = {"message": attempt.error, "frames": attempt.error_frames}
    return content


def _is_recordable(attempt: ForeignAttempt, content: _AttemptContent) -> bool:
    """Return whether the Record's reader would accept the Attempt. Another tool's file may hold any type anywhere."""
    return (
        type(attempt.case_id) is str
        and type(attempt.repeat) is int
        and validate.is_timing(attempt.started_at or 0, attempt.latency_ms)
        and validate.is_payload("case", content["case"])
        and validate.is_payload("usage", content["usage"])
        and validate.is_payload("trace", content["trace"])
        and ("error" not in content or validate.is_payload("error", content["error"]))
        and all(score.is_valid for score in attempt.scores)
    )


class _ScorerScales:
    """Tracks which of a Run's scorers keep to our scale of 0 to 1.

    A scorer that ever gives another value, such as 7 or a label, becomes a column for the whole Run and counts in no
    mean. If it also gives verdicts, it stays a scorer as well, with the values 1 and 0.
    """

    def __init__(self) -> None:
        self._names: dict[str, None] = {}  # a set that keeps its order
        self._off_scale: set[str] = set()
        self._with_verdicts: set[str] = set()

    def observe(self, scores: list[ForeignScore]) -> None:
        """Take note of one Attempt's scores."""
        for score in scores:
            self._names[score.name] = None
            if score.is_off_scale:
                self._off_scale.add(score.name)
            if score.passed is not None:
                self._with_verdicts.add(score.name)

    def scorer_names(self) -> list[str]:
        """Return the names that count as scorers, in the order in which they first appeared."""
        return [name for name in self._names if name not in self._off_scale or name in self._with_verdicts]

    def column_titles(self) -> list[str]:
        """Return the names whose values are shown as columns."""
        return [name for name in self._names if name in self._off_scale]

    def scores_among(self, foreign_scores: list[ForeignScore]) -> list[Score]:
        """Return those of an Attempt's scores that count, as Scores."""
        scores = []
        for score in foreign_scores:
            value = score.value
            if score.is_skipped:
                scores.append(Score.skip(score.name))
                continue
            if score.name in self._off_scale:
                is_broken_verdict = score.error is not None and score.name in self._with_verdicts
                if score.passed is None and not is_broken_verdict:
                    continue
                value = score.passed
            scores.append(Score(score.name, value, score.passed, score.error, score.metadata or {}))
        return scores

    def columns_among(self, foreign_scores: list[ForeignScore]) -> dict[str, Any]:
        """Return the values of an Attempt's scores that are shown as columns, by title."""
        return {score.name: score.value for score in foreign_scores if score.name in self._off_scale}


class FileDrafts:
    """The Runs that a reader finds in one file, and its warnings about the file."""

    def __init__(self, file: str, spool: IO[bytes], packer: Packer) -> None:
        """`file` is the name that the Record keeps. All the files of one import share the spool."""
        self.runs: list[RunDraft] = []
        self.warnings: list[str] = []
        self._file = file
        self._spool = spool
        self._packer = packer

    def start(self, run: ForeignRun) -> RunDraft:
        """Begin another Run, and return the draft to add its Attempts to."""
        draft = RunDraft(run, self._file, self._spool, self._packer)
        self.runs.append(draft)
        return draft

    def rename(self, *, name: str | None, eval: str | None, model: str | None) -> None:
        """Apply `--name`, `--eval` and `--model` to every Run. None keeps what the file says."""
        self._require_alike("--name", name, [draft.run.name for draft in self.runs])
        self._require_alike("--eval", eval, [draft.run.eval for draft in self.runs])
        self._require_alike("--model", model, [draft.run.model for draft in self.runs])
        for draft in self.runs:
            run = draft.run
            draft.run = replace(run, name=name or run.name, eval=eval or run.eval, model=model or run.model)

    def _require_alike(self, flag: str, new_value: str | None, old_values: list[str | None]) -> None:
        """Refuse a flag that would give different things one name."""
        if new_value is None:
            return
        distinct = list(dict.fromkeys(old_values))
        if len(distinct) > 1:
            raise UsageError(f"{flag} {new_value!r} cannot stand for all of {excerpt(distinct)} in {self._file}.")
