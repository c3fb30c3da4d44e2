"""Run as a program: keeps a command alive only until its own standard input closes.

The system closes that pipe however Pagella ends, `kill -9` included. This file imports nothing
of Pagella's, so that it starts at once.
"""

import ctypes
import os
import signal
import subprocess
import sys
from threading import Thread

_SET_PARENT_DEATH_SIGNAL = 1


def _die_with_the_keeper() -> None:
    ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)


def keep(command: list[str]) -> int:
    process = subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        preexec_fn=_die_with_the_keeper if sys.platform == "linux" else None,
    )

    def watch() -> None:
        os.read(0, 1)
        process.kill()  # it has nothing to save

    Thread(target=watch, daemon=True).start()
    status = process.wait()
    return status if status >= 0 else 128 - status  # as a shell reports a signal


if __name__ == "__main__":
    sys.exit(keep(sys.argv[1:]))
