"""Bring results in from other tools, and share the Record through a Git branch.

An import starts in `importing`, which picks a reader for each file: `table`, `inspect_log`, `promptfoo` or
`old_database`. Each reader turns its file into the records of `foreign`. `drafts` collects those and writes them as
Runs, and `incoming` moves the Runs into the Record.

`branch` pushes and pulls the Record, and `workflow` sets up GitHub Actions to do so. `label_sheets` takes outputs to a
spreadsheet and labels back, and `regression_set` turns results into a dataset.
"""
