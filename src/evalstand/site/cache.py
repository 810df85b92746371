"""What a build has calculated and will need again: each Run's facts, summary and Attempts, and each Eval's comparisons.

A sealed Run never changes, so its facts are read from the Record once. Each value is stored under a digest of all that
it was made from, our own code included, so one that is out of date is never found. Losing the cache costs only time.
"""

import os
import pickle
from array import array
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from io import BytesIO
from itertools import compress, count
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from zlib import crc32

from evalstand.base.files import write_atomically
from evalstand.base.sources import digest
from evalstand.record.catalog import Catalog
from evalstand.record.core import Members, PackedAttempts
from evalstand.record.reader import SlotReader
from evalstand.record.schema import EvalHeader, Reference, ReferenceReason
from evalstand.record.source_texts import SourceTexts
from evalstand.record.stored import RUN_ID, StoredRun
from evalstand.record.values import HASH_SIZE
from evalstand.results.compare import ComparedEval, compare_eval, whole_comparison
from evalstand.results.documents import Comparison, FullFigures, RunDetails, RunSummary, narrowed
from evalstand.results.facts import FactReader, Facts
from evalstand.results.json_data import json_bytes
from evalstand.results.labels import LabelSet
from evalstand.results.sample import Sample, run_sample
from evalstand.results.slices import lacks_slice_values
from evalstand.results.summaries import run_details
from evalstand.site.builder import Digests

_Value = TypeVar("_Value")
_CRC_BYTES = 4
_FEWEST_INDEXED = 1000  # slots. A smaller Core is read as quickly as the cache is
_ARRAY_PARTS = {("array", "array"), ("array", "_array_reconstructor")}


class _DataUnpickler(pickle.Unpickler):
    """Loads plain data, arrays and the records of `results`. So a cache that came from elsewhere can run no code."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) in _ARRAY_PARTS:
            return super().find_class(module, name)
        if module.startswith("evalstand.results.") and name.isidentifier():
            found = super().find_class(module, name)
            if isinstance(found, type) and found.__module__ == module:
                return found
        raise pickle.UnpicklingError(f"{module}.{name} is not data")


class BuildCache:
    """Values in the files of a folder, by name. With no folder it holds nothing. No failure of it stops a build.

    A name that starts with a Run's id is dropped with that Run. `version` is the digest of our code.
    """

    def __init__(self, folder: Path | None, version: str) -> None:
        self._folder, self._version = folder, version
        self._has_saved = False

    @property
    def is_kept(self) -> bool:
        return self._folder is not None

    def remembered(self, name: str, inputs: str, make: Callable[[], _Value]) -> _Value:
        """Return the value that was made from these inputs, making and storing it if there is none."""
        value: _Value | None = self.load(name, inputs)
        if value is None:
            value = make()
            self.save(name, inputs, value)
        return value

    def load(self, name: str, inputs: str) -> Any:
        """Return the value that was made from these inputs, or None."""
        if self._folder is None:
            return None
        key = self._key(inputs)
        try:
            with (self._folder / name).open("rb") as file:
                if file.read(len(key)) != key:
                    return None
                crc, data = file.read(_CRC_BYTES), file.read()
            return _DataUnpickler(BytesIO(data)).load() if crc == _crc(data) else None
        except (OSError, pickle.UnpicklingError):
            return None

    def save(self, name: str, inputs: str, value: object) -> None:
        if self._folder is None:
            return
        data = pickle.dumps(value, protocol=5)
        with suppress(OSError):
            if not self._has_saved:
                self._folder.mkdir(parents=True, exist_ok=True)
            partial = self._folder / f"{name}.{os.getpid()}.partial"
            write_atomically(self._folder / name, [self._key(inputs), _crc(data), data], partial=partial)
            self._has_saved = True

    def drop_other_runs(self, run_ids: Container[str]) -> None:
        """Remove what belongs to Runs that are gone, since it holds their case ids and labels."""
        if self._folder is None:
            return
        with suppress(OSError):
            for name in os.listdir(self._folder):  # noqa: PTH208 - there may be many thousands
                run_id = RUN_ID.match(name)
                if run_id and run_id[0] not in run_ids:
                    (self._folder / name).unlink()

    def _key(self, inputs: str) -> bytes:
        return digest(f"{self._version} {inputs}".encode(errors="surrogatepass")).encode()


def _crc(data: bytes) -> bytes:
    return crc32(data).to_bytes(_CRC_BYTES)


class CachedSlotReader(SlotReader):
    """Finds some of a large Run's Attempts through the cache, and so without reading its whole Core."""

    def __init__(self, catalog: Catalog, build_cache: BuildCache, digests: Digests) -> None:
        super().__init__(catalog)
        self.cache, self._digests = build_cache, digests
        self.of_record = cache(self._of_record)
        self._packed = lru_cache(maxsize=1)(self._read_packed)

    def file_digests(self, run: StoredRun) -> list[str]:
        names = ("header", "complete", *(run.seal.segments if run.seal else ()))
        folder = f"{run.folder}{os.sep}"
        return [self._digests.of(folder + name) for name in names]

    def _of_record(self, run_id: str) -> str:
        """Return a digest of a Run's files. It is of their bytes and not of the seal, so that damage is noticed."""
        run = self.catalog.sealed.get(run_id)
        return "gone" if run is None or run.seal is None else joined(self.file_digests(run))

    def members_at(self, run: StoredRun, slots: Sequence[int]) -> Members:
        if not self.cache.is_kept or sum(each.expected for each in run.header.evals) < _FEWEST_INDEXED:
            return super().members_at(run, slots)
        return Members.among(run.id, self._packed(run), slots)

    def _read_packed(self, run: StoredRun) -> PackedAttempts:
        name, inputs = f"{run.id}.attempts", self.of_record(run.id)
        fields: tuple[Any, ...] = self.cache.remembered(name, inputs, lambda: tuple(self.core(run).members.packed()))
        return PackedAttempts(*fields)


class CachedResults:
    """The figures of a Record's Runs, each calculated once."""

    def __init__(self, slots: CachedSlotReader, labels: LabelSet, texts: SourceTexts | None = None) -> None:
        """With `texts`, the diffs of sources are among the results."""
        self.texts = texts
        self._slots, self._cache = slots, slots.cache
        self.catalog = slots.catalog
        self.of_record = slots.of_record
        self._of_results = cache(self._of_run)
        self.of_run = cache(self._of_run_and_texts) if texts else self._of_results
        self.reader = CachedFactReader(slots, slots.cache, self._of_results)
        self.reader.labels = labels
        self.details = lru_cache(maxsize=16)(self._details)
        self._sample = lru_cache(maxsize=3)(lambda run: run_sample(self.reader, run))  # each may be large

    def secret_of(self, run: StoredRun) -> str:
        """Return a digest of a Run's files that cannot be worked out from anything in a site."""
        return joined(["secret", *self._slots.file_digests(run)])

    def _of_run(self, run: StoredRun) -> str:
        """Return a digest of a Run's files, and of those of the Runs that it refers to."""
        origins = run.seal.origins if run.seal else []
        return joined(map(self.of_record, [run.id, *origins])) if origins else self.of_record(run.id)

    def _of_run_and_texts(self, run: StoredRun) -> str:
        """Return a digest that also says which of its sources' texts are kept, since a `pull` may bring more."""
        assert self.texts
        return joined([self._of_results(run), "with sources", *self.texts.kept_of(run)])

    def _of_labels(self, run: StoredRun) -> str:
        return self.reader.labels.digest_of(each.name for each in run.header.evals)

    def labels_input(self, run: StoredRun) -> dict[str, str]:
        """Return a target's input for the labels that apply to a Run. Those of other outputs cost it no rebuild."""
        labelled = self.details(run)["labels"] if self._of_labels(run) else []
        return {"its labels": digest(json_bytes(labelled))} if labelled else {}

    def _details(self, run: StoredRun) -> RunDetails:
        """Return a Run's own document, but for where its results are."""
        inputs = f"{self._of_results(run)} {self.catalog.is_published(run)} {self._of_labels(run)}"
        return self._cache.remembered(f"{run.id}.summary", inputs, lambda: run_details(self.reader, self._sample(run)))

    def history(self, runs: Iterable[StoredRun]) -> list[RunSummary]:
        return [narrowed(self.details(run), RunSummary) for run in runs]

    def sample(self, run: StoredRun) -> Sample:
        """Return a Run's Sample, with the figures that its summary has already."""
        details, sample = self.details(run), self._sample(run)
        for name, each in sample.evals.items():
            each.tally.figures = narrowed(details["by_eval"][name], FullFigures)
        return sample

    def comparison(self, key: str, a: Sample, b: Sample, inputs: Mapping[str, str]) -> Comparison:
        """Compare two Experiments, in only those Evals whose `inputs` differ from the last time's."""
        name = f"compare-{key}"
        earlier: dict[str, ComparedEval] = self._cache.load(name, "") or {}  # by a digest of the Eval's inputs
        evals = {each: earlier.get(inputs[each]) or compare_eval(a.evals[each], b.evals[each]) for each in inputs}
        self._cache.save(name, "", {inputs[each]: compared for each, compared in evals.items()})
        return whole_comparison(a, b, evals)


def joined(digests: Iterable[str]) -> str:
    """Return one digest of several."""
    return digest(" ".join(digests).encode())


class Executed(NamedTuple):
    """What a Run executed in one Eval, which later Runs may refer to."""

    run: StoredRun
    eval: EvalHeader
    facts: Facts
    rows: dict[int, int]  # each Attempt's row, by its slot's number. A retry is left out


class CarriedStretch(NamedTuple):
    """Adjacent slots of one Eval that refer to adjacent slots of one other Run. None of either is a retry."""

    places: range  # among the Eval's expected slots
    reason: ReferenceReason
    origin: Executed
    origin_row: int  # of the first, in `origin.facts`

    @property
    def origin_rows(self) -> range:
        return range(self.origin_row, self.origin_row + len(self.places))


class CachedFactReader(FactReader):
    """Reads facts through the cache. A carried slot's are copied from its origin's, with no Attachment read.

    `digest_of` gives a digest of a Run's files and of those of the Runs that it refers to.
    """

    def __init__(self, slots: SlotReader, cache: BuildCache, digest_of: Callable[[StoredRun], str]) -> None:
        super().__init__(slots, with_slices=True)
        self._cache, self._digest_of = cache, digest_of
        self._stretches: dict[tuple[str, int], list[CarriedStretch]] = {}  # of the last Run, by its id and Eval

    def read_table(self, run: StoredRun, index: int, *, with_classes: bool) -> Facts:
        facts: Facts | None = self._cache.load(_table_name(run, index, with_classes), self._digest_of(run))
        if facts is None:
            facts = self._from_origins(run, index, with_classes=with_classes)
            if facts is None:
                facts = super().read_table(run, index, with_classes=with_classes)
            self.table_made(run, index, facts, with_classes=with_classes)
        return facts

    def table_made(self, run: StoredRun, index: int, facts: Facts, *, with_classes: bool) -> None:
        self._cache.save(_table_name(run, index, with_classes), self._digest_of(run), facts)

    def carried(self, run: StoredRun, index: int) -> list[CarriedStretch]:
        """Return the carried and accepted slots of one Eval of a Run, in order, leaving out any that is unusual."""
        if (run.id, index) not in self._stretches:
            self._stretches = {key: found for key, found in self._stretches.items() if key[0] == run.id}
            self._stretches[run.id, index] = list(self._find_stretches(run, index))
        return self._stretches[run.id, index]

    def _find_stretches(self, run: StoredRun, index: int) -> Iterator[CarriedStretch]:
        if not run.seal or not run.seal.origins:
            return
        core = self.slots.core(run)
        retried = {*core.retried, *run.seal.retried}
        origins = {each.run.id: each for each in self._origins(run, index)}
        stretch, length, next_ordinal = None, 0, 0  # the one that is under way
        for place, number in enumerate(core.expected[index]):
            member = core.members.at(number)
            if type(member) is not Reference or member.run_id not in origins or number in retried:
                continue
            origin = origins[member.run_id]
            row = origin.rows.get(member.slot)
            if row is None:
                continue
            ordinal = origin.facts.ordinal[row]
            is_next = stretch and ordinal == next_ordinal and place == stretch.places.start + length
            if not (is_next and stretch and origin is stretch.origin and member.reason == stretch.reason):
                if stretch:
                    yield _with_length(stretch, length)
                stretch, length = CarriedStretch(range(place, place), member.reason, origin, row), 0
            length += 1
            next_ordinal = ordinal + 1
        if stretch:
            yield _with_length(stretch, length)

    def _origins(self, run: StoredRun, index: int) -> Iterator[Executed]:
        """Yield what each origin executed. One that seems no older is passed over, so that none leads in a circle."""
        header = run.header.evals[index]
        for origin in map(self.catalog.sealed.get, run.seal.origins if run.seal else ()):
            if origin and origin.header.started_at < run.header.started_at:
                for origin_index, origin_header in enumerate(origin.header.evals):
                    if origin_header.name == header.name:
                        facts = self._executed_facts(origin, origin_index, with_classes=bool(header.metrics))
                        yield Executed(origin, origin_header, facts, _rows_by_slot(facts, origin.id))

    def _executed_facts(self, run: StoredRun, index: int, *, with_classes: bool) -> Facts:
        """Return a Run's table without what it carried. So a long chain of Runs costs no more than its Attempts."""
        if not run.seal or not run.seal.origins:
            return self.facts(run, index, with_classes=with_classes)

        def make() -> Facts:
            facts = self.facts(run, index, with_classes=with_classes)
            executed = facts.subset(list(_rows_by_slot(facts, run.id).values()))
            executed.case_ids = [facts.case_ids[case] for case in executed.case]
            executed.case, executed.case_hashes = array("I", range(len(executed))), bytearray()
            return executed

        return self._cache.remembered(f"{_table_name(run, index, with_classes)}-executed", self._digest_of(run), make)

    def _from_origins(self, run: StoredRun, index: int, *, with_classes: bool) -> Facts | None:
        """Make an Eval's table from its origins' rows and its other slots. Return None if that would not be exact."""
        stretches, header = self.carried(run, index), run.header.evals[index]
        if not stretches or with_classes != bool(header.metrics):
            return None
        core = self.slots.core(run)
        if len(core.expected[index]) != header.expected:  # its list of cases is damaged
            return None
        first_slot = run.header.layout.slots_of(index).start
        positions = [(number - first_slot) // header.repeat for number in core.expected[index]]
        repeats = array("I", [(number - first_slot) % header.repeat for number in core.expected[index]])
        facts, declared = Facts(), core.cases[index]
        if header.expected == header.cases * header.repeat:
            facts.case_ids, facts.case_hashes = list(declared.ids), bytearray(declared.hashes)
            cases = positions
        else:
            numbers = dict(zip(dict.fromkeys(positions), count()))
            facts.case_ids = [declared.ids[position] for position in numbers]
            facts.case_hashes += b"".join(declared.hashes[at * HASH_SIZE : (at + 1) * HASH_SIZE] for at in numbers)
            cases = [numbers[position] for position in positions]

        others = places_between([stretch.places for stretch in stretches], header.expected)
        other_facts = self.facts_of(self.slots.slots(run, index, others), with_classes=with_classes)
        first_ordinal = sum(each.expected for each in run.header.evals[:index])
        row = 0  # the first of `other_facts` that has not been copied

        def copy_others_before(place: int) -> None:
            nonlocal row
            start = row
            while row < len(other_facts) and other_facts.ordinal[row] - first_ordinal < place:
                row += 1
            places = (ordinal - first_ordinal for ordinal in other_facts.ordinal[start:row])
            facts.copy_rows(other_facts, range(start, row), map(cases.__getitem__, places))

        for stretch in stretches:
            start, stop = stretch.places.start, stretch.places.stop
            copy_others_before(start)
            first_row = len(facts)
            facts.copy_rows(stretch.origin.facts, stretch.origin_rows, cases[start:stop])
            facts.mark_as_carried(first_row, stretch.reason, run.id, first_ordinal + start, repeats[start:stop])
        copy_others_before(header.expected)
        if not with_classes:  # an origin may have had metrics
            facts.classes = [None] * len(facts)
        return None if lacks_slice_values(facts) else facts


def _with_length(stretch: CarriedStretch, length: int) -> CarriedStretch:
    return stretch._replace(places=range(stretch.places.start, stretch.places.start + length))


def _rows_by_slot(facts: Facts, run_id: str) -> dict[int, int]:
    """Return the row of each Attempt that a Run executed and that is no retry, by its slot's number."""
    rows = dict(compress(zip(facts.origin_slot, count()), map(run_id.__eq__, facts.origin_run_id)))
    if "retried" in facts.kind:
        for row in compress(count(), map("retried".__eq__, facts.kind)):
            if facts.kind[row - 1] == "origin":
                rows.pop(facts.origin_slot[row - 1], None)
    return rows


def places_between(stretches: Sequence[range], total: int) -> list[int]:
    """Return the numbers below `total` that are in none of some ranges, which are in order."""
    places: list[int] = []
    start = 0
    for stretch in stretches:
        places += range(start, stretch.start)
        start = stretch.stop
    return [*places, *range(start, total)]


def _table_name(run: StoredRun, index: int, with_classes: bool) -> str:
    return f"{run.id}.{'classified-' if with_classes else ''}facts-{index}"
