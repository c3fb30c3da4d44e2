"""A llama-server of Pagella's own: on loopback, behind a key, and ended with Pagella."""

import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, TYPE_CHECKING

from pagella.core.errors import InputError, PagellaError
from pagella.models.served.address import Credentials, parse_address

if TYPE_CHECKING:
    from pagella.models.served.llama.client import Client

# llama-server takes any option from a variable. Only those that place the work are passed on,
# since the others would change the scores and leave the signature as it was.
_PLACING = re.compile(
    r"LLAMA_ARG_(THREADS|DEVICE|N_GPU_LAYERS|MAIN_GPU|SPLIT_MODE|TENSOR_SPLIT|(N_)?CPU_MOE|NUMA)"
)
_KILLED = 128 + 9


@dataclass(frozen=True)
class Process:
    keeper: "subprocess.Popen[bytes]"
    log: IO[bytes]
    client: "Client"

    def ending(self) -> str | None:
        """How the server ended, if it has."""
        if (status := self.keeper.poll()) is None:
            return None
        if status == _KILLED:
            return "llama-server was killed, perhaps for lack of memory"
        self.log.seek(0)
        lines = self.log.read().decode(errors="replace").strip().splitlines() or ["no message"]
        reason = next((line for line in lines if re.search("error|assert", line, re.I)), lines[-1])
        return f"llama-server ended with status {status} ({reason.strip()[:300]})"


def program() -> str:
    if found := shutil.which("llama-server"):
        return found
    raise InputError(
        "A GGUF file needs llama-server on the PATH: install llama.cpp, with "
        "conda install -c conda-forge llama.cpp or brew install llama.cpp."
    )


def build() -> str:
    told = subprocess.run(
        [program(), "--version"], capture_output=True, errors="replace", env=_environment()
    )
    if found := re.search(r"^version: (.+)", told.stderr + told.stdout, re.MULTILINE):
        return "-".join(re.findall(r"[\w.]+", found[1]))
    raise InputError(
        f"{program()} does not tell its version ({told.stderr.strip()[-200:]}): "
        "install llama.cpp again."
    )


@contextmanager
def launched(model: Path, window: int, on_cpu: bool) -> Iterator[Process]:
    from pagella.models.served.llama.client import Client
    from pagella.models.served.server import Server

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    key = secrets.token_hex(16)  # other users of the machine can reach the port
    command = [program(), "--model", str(model), "--host", "127.0.0.1", "--port", str(port)]
    command += ["--ctx-size", str(window + 1)]  # the server keeps one place free
    # Requests come in the order of their prompts, so one slot's cache is all that they need.
    command += ["--parallel", "1", "--cache-ram", "0", "--no-webui", "--offline"]
    # Pagella applies the chat template, so one that llama.cpp cannot parse must not stop it.
    command += ["--chat-template", "chatml"]
    command += ["--device", "none"] if on_cpu else []
    address = parse_address(f"http://127.0.0.1:{port}")
    with (
        TemporaryFile() as log,
        Server(address, model.name, Credentials("its key", f"Bearer {key}", (key,))) as server,
        subprocess.Popen(
            [sys.executable, "-I", "-S", str(Path(__file__).with_name("keeper.py")), *command],
            env=_environment() | {"LLAMA_API_KEY": key},
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=subprocess.STDOUT,
            start_new_session=True,  # Ctrl-C is for Pagella, which then ends the server
        ) as keeper,
    ):
        process = Process(keeper, log, Client(server))
        while not process.client.is_ready():
            if ending := process.ending():
                raise PagellaError(
                    f"{ending} as it loaded {model.name}: check the file, lower --max-length, "
                    "or update llama.cpp."
                )
            time.sleep(0.05)
        yield process


def _environment() -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("LLAMA_") or _PLACING.fullmatch(name)
    }
