"""llama.cpp: `engine` asks any llama-server, and `GgufModel` starts one for a GGUF file."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property

from pagella.core.errors import InputError
from pagella.core.requests import Backend, Capabilities, Identity, Output, Request
from pagella.models.first_token import refuse_first_token
from pagella.models.served.llama.client import LlamaApi
from pagella.models.served.llama.engine import LlamaEngine
from pagella.models.served.llama.files import find_gguf
from pagella.models.served.llama.tokenizer import template_identity, template_traits
from pagella.models.served.process import Process, launch
from pagella.models.served.server import check_servable
from pagella.models.settings import ModelSettings

_OPTIONS = ("revision", "device", "max_length", "bos")
# llama.cpp reserves memory for the whole window: 16 GB for the 131,072 tokens of an 8B Llama.
_DEFAULT_WINDOW = 8192
# llama-server takes any option from a variable. Only those that choose hardware are passed on,
# since the others would change the scores and leave the signature as it was.
_HARDWARE_VARIABLE = re.compile(
    r"LLAMA_ARG_(THREADS|DEVICE|N_GPU_LAYERS|MAIN_GPU|SPLIT_MODE|TENSOR_SPLIT|(N_)?CPU_MOE|NUMA)"
)


class GgufModel(Backend):
    """A GGUF file, run by a llama-server that is started only when there is work."""

    verbs = frozenset({"score", "roll", "generate"})

    def __init__(self, name: str, settings: ModelSettings) -> None:
        others = [option for option in ModelSettings.model_fields if option not in _OPTIONS]
        settings.refuse(others, "on a GGUF file")
        if settings.device not in ("auto", "cpu"):
            raise InputError(
                "llama.cpp finds its own GPU: leave out --device, or pass --device cpu."
            )
        self.settings, self.file = settings, find_gguf(name, settings.revision)
        self._cleanup = ExitStack()

    @cached_property
    def window(self) -> int:
        limit, requested = self.file.header.window, self.settings.max_length
        if requested and requested > limit:
            raise InputError(
                f"--max-length cannot exceed this model's {limit:,} positions: lower it."
            )
        return requested or min(limit, _DEFAULT_WINDOW)

    @cached_property
    def identity(self) -> Identity:
        return {
            **self.file.names,
            "revision": self.file.checksum,
            "llama.cpp": _version(),
            "window": self.window,
            **({} if self.settings.bos is None else {"bos": self.settings.bos}),
            **template_identity(template_traits(self.file.header), self.file.header.endings),
        }

    @property
    def capabilities(self) -> Capabilities:
        capabilities = template_traits(self.file.header).capabilities(self.verbs, self.window)
        return replace(capabilities, max_length=self.settings.max_length)

    def missing_bytes(self) -> int:
        return self.file.missing_bytes()

    def download(self) -> None:
        self.file.download()

    def prepare(self) -> None:
        _ = self._running

    def answer(self, requests: Mapping[str, Request]) -> Iterator[tuple[str, Output]]:
        refuse_first_token(requests.values())
        check_servable(requests.values())
        process, engine = self._running
        with process.explaining_exit():
            yield from engine.answer(requests, concurrency=1)

    def close(self) -> None:
        self._cleanup.close()
        vars(self).pop("_running", None)

    @cached_property
    def _running(self) -> tuple[Process, LlamaEngine]:
        path = self.file.download()
        command = [_program(), "--model", str(path), "--no-webui", "--offline"]
        command += ["--ctx-size", str(self.window + 1)]  # the server keeps one place free
        # Requests come in the order of their prompts, so one slot's cache is all that they need.
        command += ["--parallel", "1", "--cache-ram", "0"]
        # Pagella applies the chat template, so one that llama.cpp cannot parse must not stop it.
        command += ["--chat-template", "chatml"]
        if self.settings.device == "cpu":
            command += ["--device", "none"]
        remedy = "check the file, lower --max-length, or update llama.cpp"
        launcher = launch(command, _environment(), "LLAMA_API_KEY", path.name, remedy)
        process, template = self._cleanup.enter_context(launcher), self.file.header.chat_template
        engine = LlamaEngine(LlamaApi(process.server), template, self.window, self.settings.bos)
        return process, engine


def _program() -> str:
    if path := shutil.which("llama-server"):
        return path
    raise InputError(
        "A GGUF file needs llama-server on the PATH: install llama.cpp, with "
        "conda install -c conda-forge llama.cpp or brew install llama.cpp."
    )


def _version() -> str:
    command = [_program(), "--version"]
    output = subprocess.run(command, capture_output=True, errors="replace", env=_environment())
    if match := re.search(r"^version: (.+)", output.stderr + output.stdout, re.MULTILINE):
        return "-".join(re.findall(r"[\w.]+", match[1]))
    raise InputError(
        f"{_program()} does not tell its version ({output.stderr.strip()[-200:]}): "
        "install llama.cpp again."
    )


def _environment() -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("LLAMA_") or _HARDWARE_VARIABLE.fullmatch(name)
    }
