"""Read a built site's JSON, which is all that `show`, `history` and `view` know of the results."""

import json
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeAlias, cast

from evalstand.base.errors import UsageError
from evalstand.base.files import shown
from evalstand.record.catalog import Catalog
from evalstand.record.names import RunListing, RunNotFound, resolve_run
from evalstand.record.reader import SlotReader
from evalstand.record.schema import LocatorQuery
from evalstand.report import paths
from evalstand.report.blocks import Page, from_data
from evalstand.results.attempts import as_shard, in_order, slot_result
from evalstand.results.documents import (
    CompactShard,
    Comparison,
    LabelData,
    PageEntry,
    PageList,
    ResultShard,
    RunDetails,
    RunFile,
    RunList,
    SampleSummary,
    SlotResult,
    attempt_in,
    narrowed,
)
from evalstand.results.json_data import json_bytes
from evalstand.site.parts import read_whole
from evalstand.site.scripts import CarriedRows, PackedSlots, RowsScript, script_data, value_at

_SLOTS_FROM_RECORD = 200  # that are read at once

_Shard: TypeAlias = Callable[[int], SlotResult]  # gives one of its slots, by the ordinal


def has_cases(run: RunFile) -> bool:
    """Return whether the site holds a Run's cases, and not only its figures."""
    return "shard_starts" in run


def _shard_starts(run: RunFile) -> Sequence[int]:
    return run.get("shard_starts", range(0, run["expected"], _SLOTS_FROM_RECORD))


class _CompactShard:
    """A shard of a compact site. Its own slots' files, and each of its origins, are read when they are first needed."""

    def __init__(
        self, files: CompactShard, read: Callable[[str], bytes], origin_shard: Callable[[CarriedRows], _Shard]
    ) -> None:
        self._files, self._read, self._origin_shard = files, read, origin_shard
        self._rows: RowsScript = script_data(read(files["rows"]))
        self._origins: dict[str, _Shard] = {}  # by the path of their rows
        # For each carried slot's ordinal: its pointer, its number among the pointer's slots, and the origin's ordinal.
        self._carried: dict[int, tuple[CarriedRows, int, int]] = {}
        for pointer in self._rows.get("carried", ()):
            number = 0
            for start, origin_start, count in pointer["stretches"]:
                self._carried |= {start + step: (pointer, number + step, origin_start + step) for step in range(count)}
                number += count

    @cached_property
    def _own(self) -> PackedSlots:
        details, rest = read_whole(self._read, self._files["details"]), read_whole(self._read, self._files["rest"])
        return PackedSlots(self._rows, details, rest)

    def slot(self, ordinal: int) -> SlotResult:
        if ordinal not in self._carried:
            return self._own.slot(ordinal)
        pointer, number, origin_ordinal = self._carried[ordinal]
        path = pointer["origin_shard"]["rows"]
        if path not in self._origins:
            self._origins[path] = self._origin_shard(pointer)
        changes = {name: value_at(column, number) for name, column in pointer["results"].items()}
        return cast("SlotResult", {**self._origins[path](origin_ordinal), **changes, "ordinal": ordinal})


class Site:
    """The documents of the site in a folder.

    A site that was built with `--keep` lacks the cases of its older Runs. They are read from `record`, if it is given.
    """

    def __init__(self, folder: Path, read: Callable[[str], bytes] | None = None, record: Path | None = None) -> None:
        """A build that is under way gives its own way to `read` a file, since some are not in the folder yet."""
        self._folder, self._record = folder, record
        self._read = read or self._read_file
        self.summary: Callable[[str], RunFile] = lru_cache(maxsize=16)(self._read_summary)  # by the Run's id
        self._shard: Callable[[str, int], _Shard] = lru_cache(maxsize=4)(self._read_shard)  # and by its number
        self._labels = lru_cache(maxsize=4)(self._read_labels)

    def _read_file(self, path: str) -> bytes:
        return (self._folder / path).read_bytes()

    def document(self, path: str) -> Any:
        return json.loads(self._read(path))

    def _read_summary(self, run_id: str) -> RunFile:
        summary: RunFile = self.document(paths.run_json(run_id))
        return summary

    def _read_shard(self, run_id: str, number: int) -> _Shard:
        run = self.summary(run_id)
        start = _shard_starts(run)[number]
        if "compact_shards" in run:
            return _CompactShard(run["compact_shards"][number], self._read, self._origin_shard).slot
        if "shards" in run:
            slots = in_order(self.document(run["shards"][number]))
        else:
            slots = self._slots_from_record(run_id, range(start, start + _SLOTS_FROM_RECORD))
        return lambda ordinal: slots[ordinal - start].copy()

    def _origin_shard(self, pointer: CarriedRows) -> _Shard:
        starts = _shard_starts(self.summary(pointer["origin"]))
        return self._shard(pointer["origin"], starts.index(pointer["origin_shard"]["start"]))

    @cached_property
    def _record_reader(self) -> SlotReader:
        assert self._record
        return SlotReader(Catalog.read(self._record))

    def _slots_from_record(self, run_id: str, ordinals: range) -> list[SlotResult]:
        self.require_cases(run_id)
        with self._record_reader as reader:
            slots = reader.slots_at(reader.catalog.find(run_id), ordinals)
            return [slot_result(slot, reader.attachments(slot.attempt)) for slot in slots]

    def require_cases(self, run_id: str) -> None:
        """Raise UsageError if a Run's cases are neither in the site nor to be had from a Record."""
        summary = self.summary(run_id)
        if not has_cases(summary) and (self._record is None or summary.get("scores_only")):
            raise UsageError(
                f"The report in {shown(self._folder)} was built with --keep, and has only the figures of {run_id}. "
                "Its cases are in the Record: leave out --site."
            )

    def current(self) -> SampleSummary:
        current: SampleSummary = self.document(paths.CURRENT)
        return current

    def history(self) -> RunList:
        history: RunList = self.document(paths.RUNS)
        return history

    def comparison(self, key: str) -> Comparison:
        comparison: Comparison = self.document(paths.comparison_json(key))
        return comparison

    def run(self, run_id: str) -> tuple[RunDetails, Iterator[ResultShard]]:
        """Return a Run's summary and its shards, each of which is read when it is reached."""
        summary = self._read_summary(run_id)
        self.require_cases(run_id)
        if "shards" in summary:
            return narrowed(summary, RunDetails), (self._labelled(run_id, path) for path in summary["shards"])
        edges = pairwise([*_shard_starts(summary), summary["expected"]])
        shards = (as_shard(self.slot(run_id, ordinal) for ordinal in range(start, stop)) for start, stop in edges)
        return narrowed(summary, RunDetails), shards

    def slot(self, run_id: str, ordinal: int) -> SlotResult:
        """Return what is at one place in a Run."""
        number = bisect_right(_shard_starts(self.summary(run_id)), ordinal) - 1
        slot = self._shard(run_id, number)(ordinal)
        if (labels := self._labels(run_id).get(ordinal)) and (result := attempt_in(slot)):
            return {**result, "labels": labels}
        return slot

    def _labelled(self, run_id: str, shard_path: str) -> ResultShard:
        shard: ResultShard = self.document(shard_path)
        for result in shard["results"]:
            if labels := self._labels(run_id).get(result["ordinal"]):
                result["labels"] = labels
        return shard

    def _read_labels(self, run_id: str) -> dict[int, list[LabelData]]:
        """Return people's labels by the ordinal. They are kept apart from the results, which never change."""
        return {each["ordinal"]: each["labels"] for each in self.summary(run_id).get("labels", ())}

    def own_pages(self) -> list[PageEntry]:
        """Return the custom pages and notes, if the site has been built that far."""
        try:
            listed: PageList = self.document(paths.PAGES)
        except FileNotFoundError:
            return []
        return listed["pages"]

    def page(self, path: str) -> Page:
        """Return a custom page or a note, by the path of its JSON."""
        page: Page = from_data(self.document(path))
        return page

    def find(self, name: str, experiment: str | None = None) -> str:
        """Return a Run's id by a unique prefix of it, `latest` or `previous`, where there is no Record to ask."""
        published = [
            RunListing(id=run["id"], experiment=run["name"], batch_id=run["batch_id"], shard=run["shard"])
            for run in self.history()["runs"]
        ]
        run_ids = sorted(path.stem for path in self._folder.glob("api/runs/*.json"))
        try:
            return resolve_run(name, experiment, published, run_ids)
        except RunNotFound:
            whose = f" of {experiment!r}" if experiment else ""
            raise UsageError(f"The report in {shown(self._folder)} has no Run {name!r}{whose}.") from None

    def find_attempt(self, locator: str, run_id: str) -> int:
        """Return an Attempt's ordinal in the Run that executed it."""
        wanted = LocatorQuery.parse(locator).text_in(run_id)
        _, shards = self.run(run_id)
        for shard in shards:
            for result in shard["results"]:
                if result["locator"] == wanted:
                    return result["ordinal"]
        raise UsageError(f"{run_id} executed no Attempt {wanted}. List them with: evalstand show {run_id}")


def run_of(locator: str) -> str:
    """Return the part of a locator that names a Run."""
    return LocatorQuery.parse(locator).run_name


def whole_run(summary: RunDetails, shards: Iterable[ResultShard]) -> Iterator[bytes]:
    """Yield the JSON of a Run with all its results, a shard at a time, so that it is never in memory whole."""
    yield json_bytes(summary).removesuffix(b"}") + b',"results":['
    missing: list[bytes] = []
    separator = b""
    for shard in shards:
        if shard["missing"]:
            missing.append(_json_items(shard["missing"]))
        if shard["results"]:
            yield separator + _json_items(shard["results"])
            separator = b","
    yield b'],"missing":[%s]}' % b",".join(missing)


def _json_items(items: object) -> bytes:
    """Return the JSON of a list without its brackets."""
    return json_bytes(items)[1:-1]
