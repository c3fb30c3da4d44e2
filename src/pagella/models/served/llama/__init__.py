"""A GGUF file, run by a llama-server that is started only when there is work."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING

from pagella.core.errors import InputError, PagellaError
from pagella.core.requests import Backend, Capabilities, Identity, Output, Request
from pagella.models.first_token import refuse_first_token
from pagella.models.local.model import TokenizerTraits
from pagella.models.served.llama.files import find_gguf, names_gguf
from pagella.models.served.llama.process import Process, build, launched
from pagella.models.served.llama.template import habits_of, treatment_of
from pagella.models.settings import ModelSettings

if TYPE_CHECKING:
    from pagella.models.served.llama.engine import Engine

__all__ = ["GgufModel", "names_gguf"]

_OWN_OPTIONS = ("revision", "device", "max_length", "bos")
# llama.cpp reserves memory for the whole window: 16 GB for the 131,072 tokens of an 8B Llama.
_USUAL_WINDOW = 8192


class GgufModel(Backend):
    verbs = frozenset({"score", "generate"})

    def __init__(self, name: str, settings: ModelSettings) -> None:
        others = [option for option in ModelSettings.model_fields if option not in _OWN_OPTIONS]
        settings.refuse(others, "on a GGUF file")
        if settings.device not in ("auto", "cpu"):
            raise InputError(
                "llama.cpp finds its own GPU: leave out --device, or pass --device cpu."
            )
        self.settings, self.file = settings, find_gguf(name, settings.revision)
        self._opened = ExitStack()

    @cached_property
    def window(self) -> int:
        stated, wanted = self.file.header.window, self.settings.max_length
        if wanted and wanted > stated:
            raise InputError(f"--max-length cannot exceed this model's {stated:,} positions.")
        return wanted or min(stated, _USUAL_WINDOW)

    @cached_property
    def traits(self) -> TokenizerTraits:
        header = self.file.header
        return habits_of(header.chat_template, header.bos_token, header.eos_token)

    @cached_property
    def identity(self) -> Identity:
        treatment = {"bos": self.settings.bos} | treatment_of(self.traits, self.file.header.endings)
        return {
            **self.file.names,
            "revision": self.file.checksum,
            "llama.cpp": build(),
            "window": self.window,
            **{name: value for name, value in treatment.items() if value is not None},
        }

    @property
    def capabilities(self) -> Capabilities:
        return self.traits.capabilities(self.verbs, self.window)

    def missing_bytes(self) -> int:
        return self.file.missing_bytes()

    def download(self) -> None:
        self.file.download()

    def prepare(self) -> None:
        _ = self._running

    def answer(self, requests: Mapping[str, Request]) -> Iterator[tuple[str, Output]]:
        refuse_first_token(requests.values())
        process, engine = self._running
        try:
            yield from engine.answer(requests, at_once=1)
        except PagellaError:
            if ending := process.ending():
                raise PagellaError(
                    f"{ending}. Finished answers are kept, and the same command resumes."
                ) from None
            raise

    def close(self) -> None:
        self._opened.close()
        vars(self).pop("_running", None)

    @cached_property
    def _running(self) -> "tuple[Process, Engine]":
        from pagella.models.served.llama.engine import Engine

        path, on_cpu = self.file.download(), self.settings.device == "cpu"
        with ExitStack() as stack:
            process = stack.enter_context(launched(path, self.window, on_cpu))
            template = self.file.header.chat_template  # the server would make one up
            engine = Engine(process.client, template, self.window, self.settings.bos)
            self._opened.push(stack.pop_all())
        return process, engine
