import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from types import SimpleNamespace

import httpx2
import psutil
import pytest
import tiny
from models.converting import write_gguf


@pytest.fixture(scope="session")
def llama_server():
    if not shutil.which("llama-server"):
        pytest.skip("llama-server is not on the PATH")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LLAMA_ARG_THREADS", "1")  # tests run side by side
        yield


@pytest.fixture(scope="session")
def model():
    return tiny.causal()


@pytest.fixture(scope="session")
def ascii_model():
    """It writes only ASCII and never ends. Each server treats broken UTF-8 in its own way."""
    model, tokenizer = tiny.causal(), tiny.tokenizer()
    others = [n for n in range(tiny.VOCABULARY) if n < 4 or not tokenizer.decode(n).isascii()]
    model.lm_head.weight.data[others] = 0
    return model


@pytest.fixture(scope="session")
def gguf(tmp_path_factory, model):
    return write_gguf(tmp_path_factory.mktemp("gguf") / "tiny.gguf", model, tiny.tokenizer())


@contextmanager
def running(path, *options, port=0):
    """A llama-server as a user starts it, in float32 throughout. A folder makes it a router."""
    with socket.create_server(("127.0.0.1", port)) as free:
        port = free.getsockname()[1]
    command = ["llama-server", "--models-dir" if path.is_dir() else "-m", path, "--metrics"]
    command += ["--host", "127.0.0.1", "--port", str(port), "-fa", "off"]
    command += ["-ctk", "f32", "-ctv", "f32"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    url, deadline = f"http://127.0.0.1:{port}", time.monotonic() + 120
    with psutil.Popen([*command, "--offline", *options], **quiet) as process:
        try:
            while not is_healthy(url):
                assert process.poll() is None and time.monotonic() < deadline
                time.sleep(0.05)
            yield SimpleNamespace(url=url, port=port)
        finally:
            for member in [*process.children(), process]:
                member.kill()


def is_healthy(url):
    try:
        return httpx2.get(f"{url}/health", trust_env=False).is_success
    except httpx2.TransportError:
        return False


@pytest.fixture
def start_server(llama_server):
    return running


@pytest.fixture(scope="module")
def server(llama_server, gguf):
    """Its own defaults are not Pagella's."""
    with running(gguf, "--repeat-penalty", "3", "--presence-penalty", "2") as server:
        yield server
