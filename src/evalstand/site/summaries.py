"""Reading a Run's slots from the Record into the report's documents."""

from collections.abc import Iterator

from evalstand.record.reader import Attachments, Slot, SlotReader
from evalstand.record.stored import StoredRun
from evalstand.report.cases import is_failure
from evalstand.report.projections import Document, missing_of, result_of, run_summary
from evalstand.report.tallies import Tallies

_SHARD_SLOTS = 1000
_SHARD_BYTES = 4 * 2**20
_MOST_REPEATS_TOGETHER = 100
_FEWEST_SLOTS = 10  # however large they are, so that there is never a file per case


def count(reader: SlotReader, tallies: Tallies, slot: Slot, attachments: Attachments | None = None) -> None:
    """Add a slot to the tallies, reading only the Attachments that they need unless those are given."""
    retried = [reader.attachments(each, tallies.needs) for each in slot.retried] if slot.retried else ()
    tallies.add(slot, attachments or reader.attachments(slot.attempt, tallies.needs), retried)


def summary_of(reader: SlotReader, run: StoredRun, tallies: Tallies) -> Document:
    assert run.seal
    return run_summary(run.header, run.seal, tallies, is_comparable=reader.catalog.is_published(run))


def summarise(reader: SlotReader, run: StoredRun, most_failures: int) -> tuple[Document, list[Document]]:
    """A Run's summary and its first failures."""
    tallies, failed = Tallies(run.header.evals), list[tuple[Slot, int]]()
    for ordinal, slot in enumerate(reader.all_slots(run)):
        count(reader, tallies, slot)
        if (
            len(failed) < most_failures
            and slot.attempt
            and is_failure(slot.attempt.status, slot.attempt.broken_scorers)
        ):
            failed.append((slot, ordinal))
    failures = [result_of(slot, reader.attachments(slot.attempt), ordinal) for slot, ordinal in failed]
    return summary_of(reader, run, tallies), failures


def shards_of(reader: SlotReader, run: StoredRun, tallies: Tallies | None = None) -> Iterator[Document]:
    """A Run's results, a shard at a time. Each slot is added to `tallies` on the way."""
    results: list[Document] = []
    missing: list[Document] = []
    size = 0
    for ordinal, slot in enumerate(reader.all_slots(run)):
        # A case's repeats stay together, unless there are too many.
        if len(results) + len(missing) >= (_FEWEST_SLOTS if size >= _SHARD_BYTES else _SHARD_SLOTS) and not (
            0 < slot.repeat < _MOST_REPEATS_TOGETHER
        ):
            yield {"results": results, "missing": missing}
            results, missing, size = [], [], 0
        attachments = reader.attachments(slot.attempt)
        if tallies:
            count(reader, tallies, slot, attachments)
        if slot.attempt:
            results.append(result_of(slot, attachments, ordinal))
            size += sum(slot.attempt.attachments.values())
        else:
            missing.append(missing_of(slot, ordinal))
    if results or missing:
        yield {"results": results, "missing": missing}
