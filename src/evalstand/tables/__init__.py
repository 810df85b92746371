"""Read CSV, TSV, JSON, JSON Lines, YAML, xlsx and Parquet files as rows that know where in the file they came from.

`formats.read_rows` is the way in. It describes the file as a `DataFile` and hands it to the reader for its extension:

- `delimited` (CSV, TSV) and `workbooks` (xlsx) produce lines of cells, in which `grids` finds the header.
- `json_files` and `yaml_files` parse a document, in which `documents` finds the list of rows.
- `parquet` takes rows from pyarrow as they are.

Every reader yields `rows.Row`, keeps within `limits`, and reports a fault in the file as a UsageError that gives the
place and the remedy.
"""
