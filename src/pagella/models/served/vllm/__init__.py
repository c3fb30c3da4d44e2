"""vLLM: `client` and `tokenizer` speak to any such server, and `VllmModel` starts one."""

import math
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import Any

from pagella.core import cache
from pagella.core.errors import InputError
from pagella.core.requests import Capabilities, Identity, Output, Request, pictures_of
from pagella.models.checkpoint import stated_window
from pagella.models.encoding import Encoder
from pagella.models.first_token import refuse_first_token
from pagella.models.local.model import LocalModel
from pagella.models.served.engine import Engine
from pagella.models.served.process import Process, launch
from pagella.models.served.server import check_servable
from pagella.models.served.vllm.client import CONCURRENCY, VllmApi
from pagella.models.settings import ModelSettings

_REFUSED = ("device", "quantize", "workers", "gpus_per_worker", "scheduler")
_DEFAULT_WINDOW = 32768  # vLLM does not start unless its cache can hold a whole window
_REMEDY = "lower --max-length, or start vllm serve yourself and pass --endpoint"


class VllmModel(LocalModel):
    """A Hub id or a folder, run by a vLLM server that is started only when there is work."""

    def __init__(self, name: str, settings: ModelSettings) -> None:
        settings.refuse(_REFUSED, "with --engine vllm")
        self._program = _program()
        super().__init__(name, settings)
        if self.adapter or self.kind != "causal":
            raise InputError(
                f"--engine vllm takes a whole causal model, and {name} is "
                f"{'an adapter' if self.adapter else self.kind}: leave out --engine."
            )
        self._cleanup = ExitStack()

    @cached_property
    def dtype(self) -> str:
        return self.base.stored_dtype if self.settings.dtype == "auto" else self.settings.dtype

    @cached_property
    def identity(self) -> Identity:
        identity = super().identity | {"vllm": _version(self._program), "window": self._window}
        identity.pop("attention", None)  # which describes Pagella's own engine
        return identity

    @property
    def capabilities(self) -> Capabilities:
        return replace(super().capabilities, window=self._window)

    def prepare(self) -> None:
        _ = self._running

    @property
    def vllm(self) -> VllmApi:
        return self._running[1]

    def encoder_for(self, _: Iterable[Request]) -> Encoder:
        embedded = self.text_config.get("vocab_size")
        return Encoder(self.tokenizer, self._window, self.settings.bos, embedded)

    def answer(self, requests: Mapping[str, Request]) -> Iterator[tuple[str, Output]]:
        refuse_first_token(requests.values())
        check_servable(requests.values())
        if any(map(pictures_of, requests.values())):
            raise InputError(
                "--engine vllm shows no pictures: leave it out, pass --skip-pictures, or start "
                "vllm serve yourself and pass --endpoint."
            )
        process, client = self._running
        engine = Engine(client, self.encoder_for(requests.values()), Lock())
        with process.explaining_exit():
            yield from engine.answer(requests, self.settings.concurrency or CONCURRENCY)

    def close(self) -> None:
        self._cleanup.close()
        vars(self).pop("_running", None)

    @cached_property
    def _window(self) -> int:
        limit, requested = stated_window(self.text_config), self.settings.max_length
        if limit and requested and requested > limit:
            raise InputError(
                f"--max-length cannot exceed this model's {limit:,} positions: lower it."
            )
        return min(requested or _DEFAULT_WINDOW, (limit or sys.maxsize) - VllmApi.reserved)

    @cached_property
    def _running(self) -> tuple[Process, VllmApi]:
        name = self.identity["name"]
        command = [self._program, "serve", str(self.base.download())]
        command += ["--served-model-name", name, "--dtype", self.dtype]
        command += ["--max-model-len", str(self._window + VllmApi.reserved)]
        command += ["--tokenizer", str(self.vocabulary.download(weights=False))]
        command += ["--enable-prefix-caching", "--disable-uvicorn-access-log"]
        command += _parallelism(self.text_config, _count_gpus())
        if self.settings.trust_remote_code:
            command += ["--trust-remote-code"]
        # Its processes listen for each other, and would otherwise do so on the network.
        environment = {**os.environ, "VLLM_HOST_IP": "127.0.0.1", "VLLM_NO_USAGE_STATS": "1"}
        if sys.platform == "linux":
            environment["GLOO_SOCKET_IFNAME"] = "lo"
        launcher = launch(command, environment, "VLLM_API_KEY", name, _REMEDY)
        process = self._cleanup.enter_context(launcher)
        return process, VllmApi(process.server)


def _parallelism(config: Mapping[str, Any], gpus: int) -> list[str]:
    """Split the model over as many GPUs as its heads allow, and copy that split over the rest."""
    if gpus < 2:
        return []
    heads = config.get("num_key_value_heads") or config.get("num_attention_heads") or 1
    split = math.gcd(heads, gpus)
    return ["--tensor-parallel-size", str(split), "--data-parallel-size", str(gpus // split)]


def _count_gpus() -> int:
    """Count the visible GPUs without PyTorch, whose build here may not be the server's."""
    for variable in ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"):
        if variable in os.environ:
            return len([name for name in os.environ[variable].split(",") if name.strip()])
    if not shutil.which("nvidia-smi"):
        return 0
    listed = subprocess.run(["nvidia-smi", "-L"], capture_output=True, errors="replace").stdout
    return len(re.findall(r"^GPU \d", listed, re.MULTILINE))


def _program() -> str:
    if path := shutil.which("vllm"):
        return path
    raise InputError(
        "--engine vllm needs vllm on the PATH: run pip install vllm in a virtual environment of "
        "its own, and add that environment's bin folder to the end of the PATH."
    )


def _version(program: str) -> str:
    """It takes many seconds to ask, so it is cached until the program is installed again."""

    def ask() -> str:
        output = subprocess.run([program, "--version"], capture_output=True, errors="replace")
        if match := re.search(r"^\d+\.\d+\S*$", output.stdout, re.MULTILINE):
            return match[0]
        raise InputError(
            f"{program} does not tell its version ({output.stderr.strip()[-200:]}): "
            "install vLLM again."
        )

    key = f"version of {program} installed at {Path(program).stat().st_mtime_ns}"
    return str(cache.get_or_compute(key, ask))
