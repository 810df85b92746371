"""Executing on Dask distributed.

    executor ── link ══ Dask's queues ══ relay ── guest
    the client's process                 a Dask task, and its child process: together, a lane

The user's code never runs in a Dask worker's own process. So it has its own folder, environment and modules, it can be
interrupted, and it cannot take a worker down. Only `link` and `relay` import Dask.
"""
