"""The one task that Dask runs: it starts a guest, and carries bytes between that process and the client."""

import os
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from tempfile import TemporaryDirectory
from typing import IO, Any

from distributed import Queue, get_client, get_worker

_GATHERING_SECONDS = 0.005  # so that quick Attempts share a message
_FULL_READ = 2**14
_CHECK_SECONDS = 0.2


def relay(lane: str, outbox_name: str, order: bytes) -> None:
    """`lane` is the name of its inbox, and the start of this task's key."""
    worker, client = get_worker(), get_client()
    with (
        closing(Queue(lane, client)) as inbox,
        closing(Queue(outbox_name, client)) as outbox,
        TemporaryDirectory(prefix="evalstand-", dir=worker.local_directory, ignore_cleanup_errors=True) as folder,
    ):
        outbox.put([lane, "started", None])
        command = [sys.executable, "-P", "-m", "evalstand.cluster.guest", folder]
        # In a session of its own, so that Ctrl-C in a terminal reaches it only through the client.
        guest = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True)
        assert guest.stdin and guest.stdout
        down = threading.Thread(target=_carry_down, args=[order, inbox, guest.stdin], daemon=True)
        up = threading.Thread(target=_carry_up, args=[lane, guest.stdout, outbox], daemon=True)
        down.start()
        up.start()
        while up.is_alive() and _is_wanted(worker, f"{lane}-task"):
            up.join(_CHECK_SECONDS)
        inbox.put(None)
        down.join()
        up.join()
        outbox.put([lane, "exited", guest.wait()])


def _is_wanted(worker: Any, key: str) -> bool:
    """Dask cannot stop a thread, and only marks its task when the client has let go of it or has died."""
    task = worker.state.tasks.get(key)
    return task is not None and task.state != "cancelled"


def _carry_down(order: bytes, inbox: Any, pipe: IO[bytes]) -> None:
    """The guest stops when this pipe closes, as it also does if the worker is killed."""
    data = order
    with suppress(Exception), pipe:  # the guest has ended, or the worker is closing
        while data is not None:
            pipe.write(data)
            pipe.flush()
            data = inbox.get()


def _carry_up(lane: str, pipe: IO[bytes], outbox: Any) -> None:
    with suppress(Exception), pipe:  # the worker is closing, and the client sees that for itself
        while data := os.read(pipe.fileno(), 2**20):
            outbox.put([lane, "said", data])
            if len(data) < _FULL_READ:
                time.sleep(_GATHERING_SECONDS)
