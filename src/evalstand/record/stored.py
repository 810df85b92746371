"""Reading one Run's folder. Damage is reported, never raised, and costs only what it touches."""

from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import compress, count
from pathlib import Path
from typing import Any

from evalstand.base.sources import Source
from evalstand.record import schema, validate
from evalstand.record.core import CaseList, Core, Members
from evalstand.record.frames import body_at, scan
from evalstand.record.schema import EvalHeader, Header, Reference, Seal, StoredAttempt, from_fields
from evalstand.record.values import HASH_SIZE, unpack

# What unpacking, or reading the fields of, a frame raises when it passed its CRC but is not ours.
MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError)


class UnreadableRun(Exception):
    """The message names the file and what is wrong with it."""


@dataclass
class Sources:
    # By Eval. A source has several fingerprints if it changed while the Run was using it.
    by_eval: list[dict[Source, set[str]]]
    damage: list[str] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class StoredRun:
    folder: Path
    header: Header
    seal: Seal | None

    @classmethod
    def open(cls, folder: Path) -> "StoredRun":
        fields = _read_whole(folder / schema.HEADER)
        if type(fields.get("format")) is not int or fields["format"].bit_length() > 64:
            raise UnreadableRun(f"{folder.name}/{schema.HEADER} does not give its format")
        if fields["format"] != schema.FORMAT:
            raise UnreadableRun(
                f"{folder.name} has Record format {fields['format']}, and this evalstand reads format "
                f"{schema.FORMAT}. Upgrade evalstand to open it"
            )
        try:
            name = schema.HEADER
            header = from_fields(Header, fields | {"evals": [from_fields(EvalHeader, e) for e in fields["evals"]]})
            fault, seal = validate.header_fault(header), None
            if not fault and (folder / (name := schema.SEAL)).exists():
                seal = from_fields(Seal, _read_whole(folder / name))
                fault = validate.seal_fault(seal, header)
        except MALFORMED:
            raise UnreadableRun(f"{folder.name}/{name} lacks fields that every Run has") from None
        if fault:
            raise UnreadableRun(f"{folder.name}/{name} has a value of {fault!r} that no Run can have")
        if header.id != folder.name:
            raise UnreadableRun(f"{folder.name}/{schema.HEADER} belongs to {header.id}. Give the folder that name")
        return cls(folder, header, seal)

    @property
    def id(self) -> str:
        return self.folder.name

    def core(self) -> Core:
        core = self.empty_core()
        self.read_into(core, self.frames(schema.CORE, core.damage))
        return core

    def empty_core(self) -> Core:
        evals = self.header.evals
        return Core([CaseList(each.cases) for each in evals], [array("I") for _ in evals], Members(self.id))

    def read_into(self, core: Core, frames: Iterable[tuple[str, bytes]]) -> None:
        run_id, members, is_attempt = self.id, core.members, validate.is_attempt
        for name, body in frames:
            try:
                fields = unpack(body)[:10]
                kind, fields[0] = fields[0], run_id
                if kind == "attempt":
                    if is_sound := is_attempt(fields):
                        members.add(fields[1], tuple.__new__(StoredAttempt, fields), body)
                elif kind == "reference":
                    if is_sound := validate.is_pointer(*fields[1:5]):
                        members.add(fields[1], Reference(*fields[2:5]), body)
                        members.has_references = True
                elif kind == "retried":
                    if is_sound := validate.is_pointer(*fields[1:4]):
                        core.retried.setdefault(fields[1], []).append(Reference(*fields[2:4]))
                else:
                    is_sound = kind != "cases" or self._declare(core, *fields[1:6])
            except MALFORMED:
                is_sound = False
            if not is_sound:
                core.damage.append(f"{run_id}/{name} holds a frame that cannot be read")

    def _declare(self, core: Core, index: int, start: int, ids: list[str], hashes: bytes, marks: bytes) -> bool:
        """Add a `cases` frame to the Core, unless it disagrees with the header or with an earlier one."""
        about, cases, expected = self.header.evals[index], core.cases[index], core.expected[index]
        first = self.header.first_slots[index] + start * about.repeat
        slots = list(compress(count(first), marks))
        is_sound = (
            (type(ids), type(hashes), type(marks), *set(map(type, ids))) == (list, bytes, bytes, str)
            and (len(hashes), len(marks)) == (len(ids) * HASH_SIZE, len(ids) * about.repeat)
            and min(index, start) >= 0
            and cases.ids[start : start + len(ids)] == [None] * len(ids)
            and len(expected) + len(slots) <= about.expected
        )
        if is_sound:
            cases.declare(start, ids, hashes)
            expected.extend(slots)
        return is_sound

    def sources(self) -> Sources:
        sources = Sources([{} for _ in self.header.evals])
        written = set()
        for name, body in self.frames(schema.SOURCES, sources.damage):
            try:
                _, kind, path, value, evals = unpack(body)[:5]
                if not validate.is_source(kind, path, value):
                    raise ValueError(path)
                if value is None:
                    written.add(Source(kind, path))
                for index in range(len(sources.by_eval)) if evals is None else evals:
                    sources.by_eval[index].setdefault(Source(kind, path), set()).add(value)
            except MALFORMED:
                sources.damage.append(f"{self.id}/{name} holds a frame that cannot be read")
        for source in written:
            for used in sources.by_eval:
                used.pop(source, None)
        return sources

    def segment_names(self, stream: str) -> list[str]:
        names = self.seal.segments if self.seal else (path.name for path in self.folder.iterdir())
        return sorted(name for name in names if name.startswith(f"{stream}-"))

    def frames(self, stream: str, damage: list[str]) -> Iterator[tuple[str, bytes]]:
        """Each sound frame of a stream, with its segment's name. What is wrong with the rest is added to `damage`."""
        for name in self.segment_names(stream):
            try:
                found = (path := self.folder / name).stat().st_size
                size = self.seal.segments[name] if self.seal else found
                with path.open("rb") as file:
                    data = file.read(min(size, found))
            except OSError as error:
                damage.append(f"{self.id}/{name} {_cannot_open(error)}")
                continue
            if self.seal and (found < size or (found > size and not self.seal.recovered)):
                damage.append(f"{self.id}/{name} has {found:,} bytes, but had {size:,} when it was sealed")
            for offset, body in scan(data):
                if body is None:
                    damage.append(f"{self.id}/{name} is damaged at byte {offset:,}")
                else:
                    yield name, body


def _read_whole(path: Path) -> dict[str, Any]:
    name = f"{path.parent.name}/{path.name}"
    try:
        body = body_at(path.read_bytes(), 0, 0)
        return dict(unpack(body or b""))
    except OSError as error:
        raise UnreadableRun(f"{name} {_cannot_open(error)}") from None
    except MALFORMED:
        raise UnreadableRun(f"{name} is damaged") from None


def _cannot_open(error: OSError) -> str:
    return "is missing" if isinstance(error, FileNotFoundError) else f"cannot be read ({error.strerror})"
