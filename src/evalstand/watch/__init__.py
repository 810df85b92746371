"""`watch` apart from its display: the cycles (`session`), which changes call for one (`changes`), and the `worker`."""
