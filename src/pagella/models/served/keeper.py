"""Run as a program: keeps a command and its workers alive only until its standard input closes.

The system closes that pipe however Pagella ends, `kill -9` included. This file imports nothing
of Pagella's, so that it starts at once.
"""

import ctypes
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from threading import Thread

_SET_PARENT_DEATH_SIGNAL = 1
_GRACE_SECONDS = 3  # for a server to free its shared memory


def _die_with_the_keeper() -> None:
    ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)


def keep(command: list[str]) -> int:
    process = subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        preexec_fn=_die_with_the_keeper if sys.platform == "linux" else None,
        start_new_session=True,
    )

    def watch() -> None:
        os.read(0, 1)
        process.terminate()
        time.sleep(_GRACE_SECONDS)
        process.kill()

    Thread(target=watch, daemon=True).start()
    status = process.wait()
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):  # no worker is left
            os.killpg(process.pid, signal.SIGKILL)
    return status if status >= 0 else 128 - status  # as a shell reports a signal


if __name__ == "__main__":
    sys.exit(keep(sys.argv[1:]))
