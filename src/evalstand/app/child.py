"""The command, in a process that is interrupted if its caller dies, as when a notebook's kernel is restarted."""

import os
import signal
import threading

from evalstand.cli import main


def _interrupt_after(caller: int) -> None:
    os.read(caller, 1)  # nothing is ever written, so this ends when the pipe closes
    os.kill(os.getpid(), signal.SIGINT)


if __name__ == "__main__":
    threading.Thread(target=_interrupt_after, args=[os.dup(0)], daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    main()
