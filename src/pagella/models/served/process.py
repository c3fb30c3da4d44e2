"""Starting a server program that listens on loopback, behind a key, and ends with Pagella."""

import re
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from pagella.core.errors import PagellaError
from pagella.models.served.address import Credentials, parse_address
from pagella.models.served.server import Server

_KILLED = 128 + 9


@dataclass(frozen=True)
class Process:
    program: str
    keeper: "subprocess.Popen[bytes]"
    log: IO[bytes]
    server: Server

    def exit_message(self) -> str | None:
        """Say how the server ended, or return None while it runs."""
        if (status := self.keeper.poll()) is None:
            return None
        if status == _KILLED:
            return f"{self.program} was killed, perhaps for lack of memory"
        self.log.seek(0)
        lines = self.log.read().decode(errors="replace").strip().splitlines() or ["no message"]
        # A Python program's first exception, or else a C program's first error.
        patterns = (r"\w(Error|Exception): ", "(?i)error|assert")
        errors = (line for pattern in patterns for line in lines if re.search(pattern, line))
        reason = re.sub(r"^.*?(?=\b\w+(Error|Exception): )", "", next(errors, lines[-1]))
        return f"{self.program} ended with status {status} ({reason.strip()[:300]})"

    @contextmanager
    def explaining_exit(self) -> Iterator[None]:
        """Where a request fails because the server has ended, say how it did."""
        try:
            yield
        except PagellaError:
            if message := self.exit_message():
                remedy = "Finished answers are kept, and the same command resumes."
                raise PagellaError(f"{message}. {remedy}") from None
            raise


@contextmanager
def launch(
    command: list[str], environment: dict[str, str], key_variable: str, model: str, remedy: str
) -> Iterator[Process]:
    """Start a server and wait until it is ready. If it ends first, suggest the `remedy`.

    The command gets `--host` and `--port`, and a random key in `key_variable`.
    """
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    key = secrets.token_hex(16)  # other users of the machine can reach the port
    credentials = Credentials("its key", f"Bearer {key}", (key,))
    keeper_command = [sys.executable, "-I", "-S", str(Path(__file__).with_name("keeper.py"))]
    with (
        TemporaryFile() as log,
        closing(Server(parse_address(f"http://127.0.0.1:{port}"), model, credentials)) as server,
        subprocess.Popen(
            [*keeper_command, *command, "--host", "127.0.0.1", "--port", str(port)],
            env=environment | {key_variable: key},
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=subprocess.STDOUT,
            start_new_session=True,  # Ctrl-C is for Pagella, which then ends the server
        ) as keeper,
    ):
        process = Process(Path(command[0]).stem, keeper, log, server)
        while not server.is_ready():
            if message := process.exit_message():
                raise PagellaError(f"{message} as it loaded {model}: {remedy}.")
            time.sleep(0.05)
        yield process
