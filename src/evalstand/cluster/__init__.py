"""Execute a Batch's cases on Dask distributed.

The client cuts each Run into small chunks of slots, and submits each chunk as a Dask task. Dask places the tasks, moves
them to idle workers, and places them again when a worker dies.

    executor, window, connection    the client: submits chunks, and alone writes the Record
    worker                          the Dask task, which hands its chunk to a child process
    process                         that child, which runs the user's code
    orders, files, news             how the project gets there, and what was observed gets back

The user's code never runs in a Dask worker's own process. So it has its own folder, environment and modules, and it
can be interrupted. Attempts come back one by one on a Dask queue, not as the task's result, so that a death loses only
those in flight. Only `connection` and `worker` import Dask.
"""
