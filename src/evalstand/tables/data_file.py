"""A user's file that is to be read: its name in messages, its bytes and its text.

Unpacking gzip and decoding text happen here alone, so every format gets the same encodings and the same messages.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from io import IncrementalNewlineDecoder, StringIO
from itertools import chain
from pathlib import Path
from typing import Literal, TypeAlias

from evalstand.base.errors import UsageError, choices
from evalstand.base.files import shown
from evalstand.tables import limits

_CHUNK_BYTES = 2**16

# How the user gives `records` and `encoding`, for a message that suggests them. With "none", there is no way to.
OptionStyle: TypeAlias = Literal["python", "flags", "none"]


@dataclass(frozen=True)
class DataFile:
    """A file's path, with the options for reading it.

    It holds nothing open. Each method reads from the start, so a reader can look at the top of the file and then
    begin again.
    """

    path: Path
    columns: frozenset[str] = frozenset()
    """The `column_key` of each name that the caller looks for."""
    records: str | None = None
    """The key or the sheet that holds the rows, if the user named one."""
    encoding: str | None = None
    header: tuple[str, ...] | None = None
    """The names of the columns, if the user gave them because the table has no header."""
    option_style: OptionStyle = "python"

    @property
    def name(self) -> str:
        """The path as messages give it: relative to the working folder, if it lies inside that."""
        return shown(self.path)

    @property
    def extension(self) -> str:
        """The extension that tells the format, in lower case: `.csv` for `Tickets.CSV.gz`."""
        return Path(self.path.name.lower().removesuffix(".gz")).suffix

    @property
    def is_gzip(self) -> bool:
        return self.path.suffix.lower() == ".gz"

    def option(self, name: str, value: str | None = None) -> str:
        """Return an option as this user would type it: `--records 'rows'` or `records='rows'`."""
        typed = "" if value is None else repr(value)
        if self.option_style != "python":
            return f"--{name} {typed}".rstrip()
        return f"{name}={typed}"

    def require_one_table(self) -> None:
        """Refuse `records` for a format that has neither keys nor sheets."""
        if self.records is not None:
            given = self.option("records", self.records)
            raise UsageError(f"{self.name} is one table, so {given} names nothing. Leave it out.")

    def data(self) -> bytes:
        """Return all the bytes, unpacked."""
        self._require_fit_in_memory()
        return b"".join(self._chunks())

    def text(self) -> str:
        """Return all the text, with every line end as a line feed."""
        self._require_fit_in_memory()
        return "".join(self.pieces())

    def opening(self) -> str:
        """Return a stretch of the text from its first character that is not white space, or "" if there is none."""
        for piece in self.pieces():
            if opening := piece.lstrip():
                return opening
        return ""

    def lines(self) -> Iterator[str]:
        """Give each line with its end, as it is read. `str.splitlines` would also break at U+2028, which is data."""
        return chain.from_iterable(map(StringIO, self.stretches()))

    def stretches(self) -> Iterator[str]:
        """Yield the text as it is read, in stretches of whole lines."""
        number = 1
        unfinished: list[str] = []  # the parts of the line that is still being read
        unfinished_length = 0
        for piece in self.pieces():
            finished, line_end, rest = piece.rpartition("\n")
            # A piece is far shorter than the limit, so only the line that began in an earlier one can pass it.
            continuation_length = piece.index("\n") if line_end else len(piece)
            if unfinished_length + continuation_length > limits.LONGEST_ROW:
                raise limits.too_long(f"{self.name} line {number}")
            if line_end:
                yield "".join([*unfinished, finished, line_end])
                unfinished.clear()
                unfinished_length = 0
            number += piece.count("\n")
            unfinished.append(rest)
            unfinished_length += len(rest)
        if last := "".join(unfinished):
            yield last

    def may_have_too_many_rows(self) -> bool:
        """Tell, at the speed of the disk, whether there are enough lines to make it worth counting the rows."""
        if not self.is_gzip and self.path.stat().st_size <= limits.MOST_ROWS:
            return False
        return sum(piece.count("\n") for piece in self.pieces()) >= limits.MOST_ROWS

    def pieces(self) -> Iterator[str]:
        """Yield the text as it is read, in pieces that may end anywhere, with every line end as a line feed.

        A byte-order mark decides the encoding. Without one it is the user's `encoding`, or else UTF-8.
        """
        import webencodings

        newlines = IncrementalNewlineDecoder(None, translate=True)
        line = 1
        try:
            decoded, _ = webencodings.iter_decode(self._chunks(), self.encoding or "utf-8", "strict")
            for position, piece in enumerate(map(newlines.decode, decoded)):
                if position == 0 and piece.startswith("```"):
                    raise UsageError(
                        f"{self.name} line 1 is a Markdown code fence. Delete the ``` lines around the data."
                    )
                line += piece.count("\n")
                yield piece
            yield newlines.decode("", final=True)
        except LookupError:
            near = choices(str(self.encoding), webencodings.LABELS, "encodings")
            raise UsageError(f"{self.name}: {self.option('encoding', self.encoding)} is not known. {near}") from None
        except UnicodeDecodeError as error:
            raise self._undecodable(error, line, newlines) from None

    def _undecodable(self, error: UnicodeDecodeError, line: int, newlines: IncrementalNewlineDecoder) -> UsageError:
        """Return the error for bytes that are not text, in a chunk that starts on `line`."""
        valid_start = error.object[: error.start].decode(error.encoding, "replace")
        *lines_above, before = newlines.decode(valid_start, final=True).split("\n")
        invalid = error.object[error.start : error.end]
        remedy = "Save the file as UTF-8"
        if self.option_style != "none":
            usual = "--encoding windows-1252" if self.option_style == "flags" else 'encoding="windows-1252"'
            remedy += f", or name its encoding: Excel on Windows often writes {usual}"
        return UsageError(
            f"{self.name} line {line + len(lines_above)}: {invalid!r} after {before[-30:]!r} is not "
            f"{self.encoding or error.encoding} text. {remedy}."
        )

    def _require_fit_in_memory(self) -> None:
        """Refuse a file that is too large to hold. A gzip file is measured by unpacking it and keeping nothing."""
        if not self.is_gzip:
            limits.require_fit_in_memory(self.name, self.path.stat().st_size)
            return
        size = 0
        for chunk in self._chunks():
            size += len(chunk)
            limits.require_fit_in_memory(self.name, size)

    def _chunks(self) -> Iterator[bytes]:
        """Yield the bytes as they are read, unpacked if the file is gzip."""
        import gzip
        import zlib

        try:
            with self.path.open("rb") as stored, gzip.open(stored) if self.is_gzip else stored as unpacked:
                name = self.name
                while chunk := unpacked.read(_CHUNK_BYTES):
                    if self.is_gzip:
                        limits.require_modest_growth(name, packed=stored.tell(), unpacked=unpacked.tell())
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
