"""Read Parquet files, through pyarrow, a batch of rows at a time. Values keep their types.

Hugging Face stores an image or a sound as `{bytes, path}`. That becomes a `data:` URL, which a model can be sent and
the report can show.
"""

import re
from collections.abc import Iterator
from datetime import datetime
from io import BytesIO
from typing import IO, Any

from evalstand.base.errors import UsageError
from evalstand.base.media import InlineMedia
from evalstand.tables import limits
from evalstand.tables.data_file import DataFile
from evalstand.tables.rows import Row, excerpt

_BATCH_ROWS = 256  # few, since a row may hold an image
_UNNAMED_INDEX = r"__index_level_\d+__"  # a column that pandas adds


def read_parquet(file: DataFile) -> Iterator[Row]:
    """Yield a file's rows."""
    file.require_one_table()
    try:
        import pyarrow
    except ImportError:
        raise UsageError(
            f"{file.name} needs pyarrow to read it. Install evalstand's `parquet` extra, or: pip install pyarrow"
        ) from None
    try:
        with BytesIO(file.data()) if file.is_gzip else file.path.open("rb") as stored:
            yield from _rows(stored, file.name)
    except UsageError:  # which is a ValueError too
        raise
    except KeyError as error:
        raise UsageError(f"{file.name} has a map with a repeated key: {excerpt(str(error))}. Keep one.") from None
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise UsageError(
            f"{file.name} cannot be read as Parquet: {excerpt(str(error))}. Download or export it again."
        ) from None


def _rows(stored: IO[bytes], name: str) -> Iterator[Row]:
    """Yield the rows of an open file, without the index that pandas may have added."""
    from pyarrow.parquet import ParquetFile

    start = stored.read(32)
    if start.startswith(b"version https://git-lfs"):
        raise UsageError(f"{name} is a Git LFS pointer, not the data. Fetch that with: git lfs pull")
    if not start:
        return
    table = ParquetFile(stored)
    if table.metadata.num_rows > limits.MOST_ROWS:
        raise limits.too_many_rows(name)
    columns = table.schema_arrow.names
    if repeated := [column for column in columns if columns.count(column) > 1]:
        raise UsageError(f"{name} has two columns named {excerpt(repeated[0])}. Rename one of them.")
    kept = [column for column in columns if not re.fullmatch(_UNNAMED_INDEX, column)]
    batches = table.iter_batches(_BATCH_ROWS, use_threads=False)
    rows = (values for batch in batches for values in batch.to_pylist(maps_as_pydicts="strict"))
    for number, values in enumerate(rows, 1):
        place = f"{name} row {number}"
        limits.require_shallow(place, values.values())
        yield Row({column: _plain(values[column]) for column in kept}, place)


def _plain(value: Any) -> Any:
    """Return a value with its media as `data:` URLs, and its times as Python's own."""
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        is_media = value.keys() == {"bytes", "path"} and isinstance(value["bytes"], bytes)
        if is_media and (medium := InlineMedia.of(value["bytes"])):
            return medium.url
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, datetime) and hasattr(value, "to_pydatetime"):  # pyarrow uses pandas's where it is installed
        return value.to_pydatetime(warn=False)
    return value
