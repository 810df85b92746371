"""The operations, with typed options. The command line, pytest, Python and `watch` are thin callers of these."""
