"""Read the rows of a file in any supported format, choosing the reader by the file's extension."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path

from evalstand.base.errors import UsageError, choices
from evalstand.tables import limits
from evalstand.tables.data_file import DataFile, OptionStyle
from evalstand.tables.delimited import read_csv, read_tsv
from evalstand.tables.json_files import read_json, read_json_lines
from evalstand.tables.parquet import read_parquet
from evalstand.tables.rows import Row, column_key
from evalstand.tables.yaml_files import read_yaml


def _read_workbook(file: DataFile) -> Iterator[Row]:
    # Imported on use, since calamine and the XML parser would slow the start of every other run.
    from evalstand.tables.workbooks import read_workbook

    return read_workbook(file)


READERS: dict[str, Callable[[DataFile], Iterator[Row]]] = {
    ".csv": read_csv,
    ".tsv": read_tsv,
    ".json": read_json,
    ".jsonl": read_json_lines,
    ".ndjson": read_json_lines,
    ".yaml": read_yaml,
    ".yml": read_yaml,
    ".xlsx": _read_workbook,
    ".parquet": read_parquet,
}
_MAY_LACK_HEADER = (".csv", ".tsv", ".xlsx")


def read_rows(
    path: Path,
    *,
    columns: Iterable[str] = (),
    records: str | None = None,
    encoding: str | None = None,
    header: tuple[str, ...] | None = None,
    option_style: OptionStyle = "python",
) -> Iterator[Row]:
    """Yield a file's rows, of which there is at least one. Any fault in the file is a UsageError.

    `columns` are names that the caller will look for. None has to be there: they tell the header from the lines
    above it, and the sheet with the table from the others. `records` is the key or the sheet that holds the rows.
    `header` names the columns of a table that has none.
    """
    file = DataFile(
        path=path.absolute(),
        columns=frozenset(map(column_key, columns)),
        records=records,
        encoding=encoding,
        header=header,
        option_style=option_style,
    )
    require_file(file)
    extension = file.extension
    if extension not in READERS:
        problem = f"the extension {extension!r} is not known" if extension else "it has no extension to tell its format"
        raise UsageError(f"{file.name}: {problem}. Save or rename it as one of {', '.join(READERS)}.")
    if header is not None and extension not in _MAY_LACK_HEADER:
        raise UsageError(f"{file.name} names its own fields, and header= is for CSV, TSV and xlsx. Leave it out.")

    rows = READERS[extension](file)
    first = next(rows, None)
    if first is None:
        raise UsageError(f"{file.name} is empty. Add at least one row, or export it again.")
    yield first
    yield from islice(rows, limits.MOST_ROWS - 1)
    if next(rows, None) is not None:
        raise limits.too_many_rows(file.name)


def require_file(file: DataFile) -> None:
    """Refuse a path that is not a file. The message names the first part of it that is missing, and what is there."""
    try:
        if file.path.is_dir():
            raise UsageError(f"{file.name} is a folder. Name one file in it.")
        if file.path.exists():
            return
        missing = next(path for path in (file.path, *file.path.parents) if path.parent.is_dir())
        neighbours = sorted(path.name for path in missing.parent.iterdir() if not path.name.startswith((".", "__")))
    except OSError as error:
        raise UsageError(f"{file.name} cannot be opened: {error.strerror}. Check the path.") from None
    near = choices(missing.name, neighbours, "files there")
    raise UsageError(f"{file.name} does not exist: there is no {missing.name!r} in {missing.parent}. {near}")
