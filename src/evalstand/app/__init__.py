"""The operations, with typed options. The command line, pytest, Python and `watch` are thin callers of these.

Start with `batch.run`, which takes `options.RunOptions`. `console` and `summary` print a Batch. The other modules
adapt one caller each: `pytest_batch` for pytest, `python` with `by_path` and `in_memory` for `evalstand.run`, and
`watching` with `worker` for `watch`.
"""
