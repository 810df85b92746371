"""Reading one Run's folder: its header and seal, its Core and its sources.

Only a header or a seal that cannot be read raises. Other damage is reported, and costs only what it touches.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import field
from pathlib import Path
from typing import Any

from evalstand.base.classes import quick_dataclass
from evalstand.base.sources import Source
from evalstand.record import schema, validate
from evalstand.record.core import Core
from evalstand.record.schema import EvalHeader, Header, Seal, from_fields
from evalstand.record.segments import body_at, scan
from evalstand.record.values import unpack

RUN_ID = re.compile(r"run-[0-9a-f]{12}")


def run_folder(record: Path, run_id: str) -> Path:
    """Return where a Run is kept. Its one writer owns that folder, so Records merge by copying folders."""
    return record / "runs" / run_id


def run_ids(record: Path) -> list[str]:
    """Return the id of every Run in a Record, sealed or not, in no order. Folders of other names are ignored."""
    runs = record / "runs"
    if not runs.is_dir():
        return []
    with os.scandir(runs) as entries:
        return [entry.name for entry in entries if RUN_ID.fullmatch(entry.name) and entry.is_dir()]


def is_sealed(folder: Path) -> bool:
    """Return whether the Run in a folder has a seal, readable or not."""
    return (folder / schema.SEAL).exists()


class UnreadableRun(Exception):
    """A Run cannot be opened. The message names the file and what is wrong with it."""


@quick_dataclass()
class RunSources:
    """The sources that a Run's results depend on."""

    # For each Eval, the fingerprints of each source. There are several if it changed while the Run was using it.
    by_eval: list[dict[Source, set[str]]]
    # Likewise the addresses of the models' servers. They stand apart, since a report may be built anywhere.
    addresses: list[dict[Source, set[str]]]
    of_scorers: list[set[Source]]  # for each Eval, the sources that only its scorers used
    damage: list[str] = field(default_factory=list)

    def add(self, eval_index: int, source: Source, fingerprint: str, *, is_scorers: bool) -> None:
        used = (self.addresses if source.kind == "address" else self.by_eval)[eval_index]
        if not is_scorers:
            self.of_scorers[eval_index].discard(source)
        elif source not in used:
            self.of_scorers[eval_index].add(source)
        used.setdefault(source, set()).add(fingerprint)


@quick_dataclass(frozen=True, eq=False)
class StoredRun:
    """A Run on disk, with its header and its seal read. The rest is read on request, and is not kept here."""

    folder: Path
    header: Header
    seal: Seal | None  # None while it is running, or after a crash

    @classmethod
    def open(cls, folder: Path) -> "StoredRun":
        """Read and check a Run's header and seal, or raise UnreadableRun."""
        header = _read_header(folder)
        seal = _read_seal(folder, header) if is_sealed(folder) else None
        if header.id != folder.name:
            raise UnreadableRun(f"{folder.name}/{schema.HEADER} belongs to {header.id}. Give the folder that name")
        return cls(folder, header, seal)

    @property
    def id(self) -> str:
        return self.folder.name

    def core(self) -> Core:
        """Read the whole Core. `SlotReader.core` does the same, and keeps it for the next caller."""
        core = Core(self.header)
        core.read(self.frames(schema.CORE, core.damage))
        return core

    def sources(self) -> RunSources:
        """Read what each Eval's results depend on. A file that the Run wrote itself is no source."""
        every_eval = range(len(self.header.evals))
        sources = RunSources([{} for _ in every_eval], [{} for _ in every_eval], [set() for _ in every_eval])
        was_decided = self.seal is not None and not self.seal.recovered
        written = set()
        for segment, body in self.frames(schema.SOURCES, sources.damage):
            try:
                _, kind, name, fingerprint, evals, *more = unpack(body)
                if not validate.is_source(kind, name, fingerprint):
                    raise ValueError(name)
                source, role = Source(kind, name), more[0] if more else None
                if role == "provisional" and was_decided:
                    continue
                if fingerprint is None:
                    written.add(source)
                for eval_index in every_eval if evals is None else evals:
                    sources.add(eval_index, source, fingerprint, is_scorers=role == "scorer")
            except validate.MALFORMED:
                sources.damage.append(f"{self.id}/{segment} holds a frame that cannot be read")
        for source in written:
            for used in sources.by_eval:
                used.pop(source, None)
        return sources

    def segment_names(self, stream: str) -> list[str]:
        """Return the file names of a stream, in order: those that the seal lists, or else those that are there."""
        names = self.seal.segments if self.seal else (path.name for path in self.folder.iterdir())
        return sorted(name for name in names if name.startswith(f"{stream}-"))

    def frames(self, stream: str, damage: list[str]) -> Iterator[tuple[str, bytes]]:
        """Yield the segment's name and the body of each sound frame of a stream. Add each fault to `damage`."""
        for segment in self.segment_names(stream):
            for offset, body in scan(self._read_segment(segment, damage)):
                if body is None:
                    damage.append(f"{self.id}/{segment} is damaged at byte {offset:,}")
                else:
                    yield segment, body

    def damage_in(self, *streams: str) -> list[str]:
        """Read every frame of some streams, and return a sentence for each fault."""
        damage: list[str] = []
        for stream in streams:
            for _ in self.frames(stream, damage):
                pass
        return damage

    def _read_segment(self, segment: str, damage: list[str]) -> bytes:
        """Read a segment, up to the size that it had when it was sealed."""
        path = self.folder / segment
        try:
            size = path.stat().st_size
            sealed_size = self.seal.segments[segment] if self.seal else size
            with path.open("rb") as file:
                data = file.read(min(sealed_size, size))
        except OSError as error:
            damage.append(f"{self.id}/{segment} {_why_not_opened(error)}")
            return b""
        may_have_torn_tail = self.seal is not None and self.seal.recovered
        if size < sealed_size or (size > sealed_size and not may_have_torn_tail):
            damage.append(f"{self.id}/{segment} has {size:,} bytes, but had {sealed_size:,} when it was sealed")
        return data


def _read_header(folder: Path) -> Header:
    """Read and check a header. Its format comes first, since another format may have quite different fields."""
    path = folder / schema.HEADER
    fields = _read_map(path)
    if type(fields.get("format")) is not int or fields["format"].bit_length() > 64:
        raise _unreadable(path, "does not give its format")
    if fields["format"] != schema.FORMAT:
        raise UnreadableRun(
            f"{folder.name} has Record format {fields['format']}, and this evalstand reads format "
            f"{schema.FORMAT}. Upgrade evalstand to open it"
        )
    try:
        evals = [from_fields(EvalHeader, each) for each in fields["evals"]]
        header = from_fields(Header, fields | {"evals": evals})
        wrong_field = validate.header_fault(header)
    except validate.MALFORMED:
        raise _unreadable(path, "lacks fields that every Run has") from None
    if wrong_field:
        raise _unreadable(path, f"has a value of {wrong_field!r} that no Run can have")
    return header


def _read_seal(folder: Path, header: Header) -> Seal:
    """Read a seal, and check it against its header."""
    path = folder / schema.SEAL
    try:
        seal = from_fields(Seal, _read_map(path))
        wrong_field = validate.seal_fault(seal, header)
    except validate.MALFORMED:
        raise _unreadable(path, "lacks fields that every Run has") from None
    if wrong_field:
        raise _unreadable(path, f"has a value of {wrong_field!r} that no Run can have")
    return seal


def _read_map(path: Path) -> dict[str, Any]:
    """Read a file of one frame whose body is a map."""
    try:
        body = body_at(path.read_bytes(), 0, 0)
        return dict(unpack(body or b""))
    except OSError as error:
        raise _unreadable(path, _why_not_opened(error)) from None
    except validate.MALFORMED:
        raise _unreadable(path, "is damaged") from None


def _unreadable(path: Path, problem: str) -> UnreadableRun:
    return UnreadableRun(f"{path.parent.name}/{path.name} {problem}")


def _why_not_opened(error: OSError) -> str:
    return "is missing" if isinstance(error, FileNotFoundError) else f"cannot be read ({error.strerror})"
