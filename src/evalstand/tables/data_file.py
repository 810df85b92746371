"""A file to be read: its name in messages, its bytes and its text."""

from collections.abc import Iterator
from dataclasses import dataclass
from io import IncrementalNewlineDecoder
from itertools import accumulate
from pathlib import Path

from evalstand.base.errors import UsageError, choices
from evalstand.tables import limits

_CHUNK = 2**16


@dataclass(frozen=True)
class DataFile:
    path: Path
    columns: frozenset[str] = frozenset()
    """The `column_key` of each name that the caller looks for."""
    records: str | None = None
    encoding: str | None = None
    has_flags: bool = False
    """Whether the user gives `records` and `encoding` on a command line, and not in Python."""

    @property
    def name(self) -> str:
        here = Path.cwd()
        return str(self.path.relative_to(here) if self.path.is_relative_to(here) else self.path)

    @property
    def extension(self) -> str:
        return Path(self.path.name.lower().removesuffix(".gz")).suffix

    def option(self, name: str, value: str | None = None) -> str:
        """An option as this user would type it."""
        typed = "" if value is None else repr(value)
        return f"--{name} {typed}".rstrip() if self.has_flags else f"{name}={typed}"

    def data(self) -> bytes:
        self._require_fit_in_memory()
        return b"".join(self._chunks())

    def text(self) -> str:
        self._require_fit_in_memory()
        return "".join(self.pieces())

    def _require_fit_in_memory(self) -> None:
        sizes = accumulate(map(len, self._chunks())) if self._is_gzip else [self.path.stat().st_size]
        for size in sizes:
            limits.require_fit_in_memory(self.name, size)

    @property
    def _is_gzip(self) -> bool:
        return self.path.suffix.lower() == ".gz"

    def opening(self) -> str:
        """The first stretch of the text that is not white space."""
        return next(filter(None, map(str.lstrip, self.pieces())), "")

    def lines(self) -> Iterator[str]:
        """Each line with its end, as it is read. `str.splitlines` would also break at U+2028, which is data."""
        started: list[str] = []
        number, length = 1, 0
        for piece in self.pieces():
            *ended, rest = piece.split("\n")
            if length + len(ended[0] if ended else rest) > limits.LONGEST_ROW:
                raise limits.too_long(f"{self.name} line {number}")
            for line in ended:
                yield "".join([*started, line, "\n"])
                started.clear()
            started.append(rest)
            number, length = number + len(ended), len(rest) + (0 if ended else length)
        if last := "".join(started):
            yield last

    def _chunks(self) -> Iterator[bytes]:
        import gzip
        import zlib

        try:
            with self.path.open("rb") as stored, gzip.open(stored) if self._is_gzip else stored as file:
                name = self.name
                while chunk := file.read(_CHUNK):
                    if file is not stored:
                        limits.require_modest_growth(name, stored.tell(), file.tell())
                    yield chunk
        except EOFError:
            raise UsageError(f"{self.name} is cut off: its gzip data ends early. Copy or download it again.") from None
        except (gzip.BadGzipFile, zlib.error) as error:
            raise UsageError(
                f"{self.name} is not valid gzip: {error}. Get it again or, if it is not compressed, "
                "take .gz off its name."
            ) from None
        except OSError as error:
            raise UsageError(f"{self.name} cannot be opened: {error.strerror}. Check its permissions.") from None

    def pieces(self) -> Iterator[str]:
        """The text as it is read, with every line end as a line feed."""
        import webencodings

        line_feeds, line = IncrementalNewlineDecoder(None, translate=True), 1
        try:
            pieces, _ = webencodings.iter_decode(self._chunks(), self.encoding or "utf-8", "strict")
            for position, piece in enumerate(map(line_feeds.decode, pieces)):
                if position == 0 and piece.startswith("```"):
                    raise UsageError(
                        f"{self.name} line 1 is a Markdown code fence. Delete the ``` lines around the data."
                    )
                line += piece.count("\n")
                yield piece
            yield line_feeds.decode("", final=True)
        except LookupError:
            near = choices(str(self.encoding), webencodings.LABELS, "encodings")
            raise UsageError(f"{self.name}: {self.option('encoding', self.encoding)} is not known. {near}") from None
        except UnicodeDecodeError as error:
            sound = error.object[: error.start].decode(error.encoding, "replace")
            *above, before = line_feeds.decode(sound, final=True).split("\n")
            usual = "--encoding windows-1252" if self.has_flags else 'encoding="windows-1252"'
            raise UsageError(
                f"{self.name} line {line + len(above)}: {error.object[error.start : error.end]!r} after "
                f"{before[-30:]!r} is not {self.encoding or error.encoding} text. Save the file as UTF-8, or name "
                f"its encoding: Excel on Windows often writes {usual}."
            ) from None
