"""Make the files that hold a Run's cases. A carried slot points to its origin's row, so its texts are there once."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, compress, groupby

from evalstand.record.reader import Attachments, Slot
from evalstand.record.schema import EvalHeader
from evalstand.record.stored import StoredRun
from evalstand.report import formatting as fmt
from evalstand.report import paths
from evalstand.report.blocks import CaseRow, ShardScripts
from evalstand.report.cases import column_titles, mark_as_group, reference_mark
from evalstand.report.details import reference_note
from evalstand.report.rows import RunIdentity, csv_cell
from evalstand.results.attempts import ends_shard, in_order, result_id, slot_result
from evalstand.results.documents import CompactShard, RunFile, RunOutline, SlotResult, attempt_in
from evalstand.results.facts import Facts
from evalstand.results.scrubbing import scrubbed_result
from evalstand.site.builder import Files, SiteFile, content_named
from evalstand.site.cache import CachedFactReader, CarriedStretch, places_between
from evalstand.site.parts import in_parts
from evalstand.site.reading import Site
from evalstand.site.scripts import CarriedRows, Columns, ShardPacker, data_script

_GROUP_FIELDS = ("group", "group_note", "is_flaky")


@dataclass(frozen=True)
class _Carried:
    """Adjacent slots of a Run whose rows lie side by side in one shard of their origin."""

    ordinals: range
    index: int  # of the Eval
    first_row: int  # in the Run's table of that Eval
    stretch: CarriedStretch  # that it is a part of
    first_origin_row: int
    origin_shard: ShardScripts

    def within(self, ordinals: range) -> "_Carried":
        """Return the part of it that is among some ordinals."""
        start, stop = max(self.ordinals.start, ordinals.start), min(self.ordinals.stop, ordinals.stop)
        skipped = start - self.ordinals.start
        return replace(
            self,
            ordinals=range(start, stop),
            first_row=self.first_row + skipped,
            first_origin_row=self.first_origin_row + skipped,
        )


class CaseFiles:
    """Makes one Run's shards.

    `scripts_of` gives an earlier Run's, or nothing if the site lacks its cases. `pages` are the Runs that have a page.
    """

    def __init__(
        self,
        reader: CachedFactReader,
        run: StoredRun,
        scripts_of: Callable[[str], Sequence[ShardScripts]],
        pages: Container[str],
    ) -> None:
        self._reader, self._run, self._pages = reader, run, pages
        self._outline = _outline_of(run)
        self._carried = [
            part
            for index in range(len(run.header.evals))
            for stretch in reader.carried(run, index)
            for part in self._by_origin_shard(index, stretch, scripts_of(stretch.origin.run.id))
        ]
        self._carried_stops = [part.ordinals.stop for part in self._carried]
        self.shards: list[CompactShard] = []  # what `compact` has made,
        self.starts: list[int] = []  # and the ordinal that each starts at

    def compact(self, *, scores_only: bool) -> Files:
        """Make all that a compact site has of the Run's cases, from the Record."""
        start = size = 0
        slots: list[SlotResult] = []
        ordinal = -1
        for ordinal, (repeat, own) in enumerate(self._read_slots()):
            own_size = own[1].size if own else 0
            if ends_shard(ordinal - start, size, repeat, own_size):
                yield from self._compact_shard(range(start, ordinal), slots)
                start, size, slots = ordinal, 0, []
            size += own_size
            if own:
                slot = slot_result(*own)
                result = attempt_in(slot) if scores_only else None
                slots.append(scrubbed_result(result) if result else slot)
        if ordinal >= 0:
            yield from self._compact_shard(range(start, ordinal + 1), slots)

    def _read_slots(self) -> Iterator[tuple[int, tuple[Slot, Attachments] | None]]:
        """Yield each slot's repeat, and unless it is to be a pointer, the slot with its Attachments."""
        if not self._run.seal or not self._run.seal.origins:
            yield from ((read[0].repeat, read) for read in self._reader.read_whole(self._run))
            return
        first_ordinal = 0
        for index, header in enumerate(self._run.header.evals):
            ordinals = [part.ordinals for part in self._carried if part.index == index]
            carried = [range(each.start - first_ordinal, each.stop - first_ordinal) for each in ordinals]
            places = places_between(carried, header.expected)
            slots, is_own = self._reader.slots.slots(self._run, index, places), set(places)
            facts = self._reader.facts(self._run, index)
            for place, repeat in enumerate(compress(facts.repeat, map("retried".__ne__, facts.kind))):
                if place in is_own:
                    slot = next(slots)
                    yield repeat, (slot, self._reader.slots.attachments(slot.attempt))
                else:
                    yield repeat, None
            first_ordinal += header.expected

    def _compact_shard(self, ordinals: range, slots: list[SlotResult]) -> Files:
        packer = self._packer(slots)
        rows = self._rows_file(packer, ordinals, len(self.shards) + 1)
        shard: CompactShard = {"rows": rows.path, "details": "", "rest": ""}
        files = [rows]
        if slots:
            stem = f"runs/{self._run.id}/{{}}-{len(self.shards) + 1}"
            files += in_parts(stem.format("details"), ".js", packer.details(self._pages))
            shard["details"] = files[-1].path
            files += in_parts(stem.format("rest"), ".json", packer.rest())
            shard["rest"] = files[-1].path
        self.shards.append(shard)
        self.starts.append(ordinals.start)
        return files

    def scripts(self, site: Site, summary: RunFile) -> Files:
        """Make the rows, and then the details, of each of the Run's shards under `api/`."""
        stops = [*summary["shard_starts"][1:], summary["expected"]]
        for number, (path, start, stop) in enumerate(zip(summary["shards"], summary["shard_starts"], stops), 1):  # noqa: B905 - with no shard there is still one stop
            ordinals = range(start, stop)
            carried = set(chain.from_iterable(part.ordinals for part in self._carried_among(ordinals)))
            slots = in_order(site.document(path)) if len(carried) < len(ordinals) else []
            packer = self._packer([slot for slot in slots if slot["ordinal"] not in carried])
            yield self._rows_file(packer, ordinals, number)
            yield from in_parts(f"runs/{self._run.id}/details-{number}", ".js", packer.details(self._pages))

    def _packer(self, slots: list[SlotResult]) -> ShardPacker:
        header = self._run.header
        return ShardPacker(slots, self._outline, RunIdentity(id=header.id, name=header.name, model=header.model))

    def _rows_file(self, packer: ShardPacker, ordinals: range, number: int) -> SiteFile:
        script = packer.rows()
        if carried := self._carried_among(ordinals):
            alike: dict[tuple[int, str, str], list[_Carried]] = {}
            for part in carried:
                alike.setdefault((part.index, part.stretch.reason, part.origin_shard["rows"]), []).append(part)
            script["carried"] = [self._pointer(parts) for parts in alike.values()]
            if any(self._run.header.evals[part.index].repeat > 1 for part in carried):
                script["groups"] = self._groups(ordinals)
        return content_named(f"runs/{self._run.id}/rows-{number}", ".js", data_script(script))

    # Carried slots

    def _by_origin_shard(
        self, index: int, stretch: CarriedStretch, shards: Sequence[ShardScripts]
    ) -> Iterator[_Carried]:
        """Cut a stretch wherever one of its origin's shards ends. With no shards, there is nothing to point to."""
        if not shards:
            return
        start = sum(header.expected for header in self._run.header.evals[:index]) + stretch.places.start
        first_row = bisect_left(self._reader.facts(self._run, index).ordinal, start)
        origin_start = stretch.origin.facts.ordinal[stretch.origin_row]
        number = bisect_right(shards, origin_start, key=lambda shard: shard["start"]) - 1
        done = 0
        while done < len(stretch.places):
            shard_stop = shards[number + 1]["start"] - origin_start if number + 1 < len(shards) else len(stretch.places)
            stop = min(shard_stop, len(stretch.places))
            ordinals = range(start + done, start + stop)
            yield _Carried(ordinals, index, first_row + done, stretch, stretch.origin_row + done, shards[number])
            done, number = stop, number + 1

    def _carried_among(self, ordinals: range) -> list[_Carried]:
        parts = []
        for number in range(bisect_right(self._carried_stops, ordinals.start), len(self._carried)):
            if self._carried[number].ordinals.start >= ordinals.stop:
                break
            parts.append(self._carried[number].within(ordinals))
        return parts

    def _pointer(self, parts: list[_Carried]) -> CarriedRows:
        """Say where some carried slots' rows are, and what this Run shows otherwise than their origin does."""
        run, first, origin = self._run.header, parts[0], parts[0].stretch.origin
        is_accepted = first.stretch.reason == "accepted"
        titles, origin_titles = column_titles(self._outline), column_titles(_outline_of(origin.run))
        csv = {"experiment": run.name, "model": run.model, "run_id": run.id, "member": "reference"}
        pointer: CarriedRows = {
            "stretches": [
                (part.ordinals.start, origin.facts.ordinal[part.first_origin_row], len(part.ordinals)) for part in parts
            ],
            "origin": origin.run.id,
            "origin_shard": first.origin_shard,
            "page": paths.run_link(origin.run.id),
            "mark": reference_mark(is_accepted=is_accepted),
            "note": reference_note(origin.run.id, is_accepted=is_accepted),
            "cells": [origin_titles.index(title) if title in origin_titles else -1 for title in titles],
            "rows": {},
            "csv": {name: {"same": csv_cell(value)} for name, value in csv.items()},
            "results": {"member": {"same": "reference"}, "accepted": {"same": is_accepted}},
        }
        facts, names, origin_names = self._reader.facts(self._run, first.index), _SlotNames(), _SlotNames()
        for part in parts:
            names.add(facts, part.first_row, len(part.ordinals))
            origin_names.add(origin.facts, part.first_origin_row, len(part.ordinals))
        if names != origin_names or run.evals[first.index].repeat != origin.eval.repeat:
            names.give_to(pointer, run.evals[first.index])
        return pointer

    def _groups(self, ordinals: range) -> Columns:
        """Return which of some slots are the repeats of one case, and how those did."""
        rows: list[CaseRow] = []
        for index in range(len(self._run.header.evals)):
            facts = self._reader.facts(self._run, index)
            inside = range(bisect_left(facts.ordinal, ordinals.start), bisect_left(facts.ordinal, ordinals.stop))
            for case, repeats in groupby(
                (row for row in inside if facts.kind[row] != "retried"), facts.case.__getitem__
            ):
                group = [
                    CaseRow(facts.ordinal[row], case="", eval="", status=facts.status[row], marks="", is_failure=False)
                    for row in repeats
                ]
                if len(group) > 1 and facts.case_ids[case] is not None:
                    mark_as_group(group)
                rows += group
        return {name: [getattr(row, name) for row in rows] for name in _GROUP_FIELDS}


@dataclass
class _SlotNames:
    """The case and the repeat of some slots. A generated id is a position, so it may differ from the origin's."""

    case_ids: list[str | None] = field(default_factory=list)
    repeats: list[int] = field(default_factory=list)

    def add(self, facts: Facts, first_row: int, count: int) -> None:
        rows = slice(first_row, first_row + count)
        self.case_ids += map(facts.case_ids.__getitem__, facts.case[rows])
        self.repeats += facts.repeat[rows]

    def give_to(self, pointer: CarriedRows, header: EvalHeader) -> None:
        """Have a pointer's slots take these names in place of their origin's."""
        names = list(zip(self.case_ids, self.repeats, strict=True))
        pointer["rows"]["case"] = [fmt.visible(fmt.case_label(*name, header.repeat)) for name in names]
        pointer["csv"]["case_id"] = list(map(csv_cell, self.case_ids))
        pointer["csv"]["repeat_index"] = list(map(csv_cell, self.repeats))
        pointer["results"]["id"] = [result_id(header.name, *name) for name in names]
        pointer["results"]["case_id"] = self.case_ids
        pointer["results"]["repeat_index"] = self.repeats


def _outline_of(run: StoredRun) -> RunOutline:
    return {
        "id": run.id,
        "name": run.header.name,
        "by_eval": {each.name: {"repeat_n": each.repeat, "columns": each.columns} for each in run.header.evals},
    }
