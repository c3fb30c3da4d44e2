"""A model on this machine. It is known by its files, and loaded only when it has work to do."""

import re
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from importlib.metadata import version
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from pagella.core import cache
from pagella.core.errors import InputError, require_extra
from pagella.core.requests import (
    Backend,
    Capabilities,
    GenerateRequest,
    Identity,
    Output,
    Request,
    ScoreRequest,
    Verb,
    pictures_of,
)
from pagella.models.checkpoint import Checkpoint, find_checkpoint, listed_endings
from pagella.models.first_token import refuse_first_token
from pagella.models.local.architectures import VERBS, Kind, kind_of
from pagella.models.settings import ModelSettings
from pagella.models.window import stated_window

if TYPE_CHECKING:
    from pagella.models.chat import ChatTemplate
    from pagella.models.local.causal import CausalModel
    from pagella.models.local.encoder_decoder import EncoderDecoderModel
    from pagella.models.local.masked import MaskedModel
    from pagella.models.local.vision import SeeingModel

HABITS_VERSION = 6  # raised when `Habits.of` comes to find others
_TOKENIZER_MARKERS = ("config.json", "tokenizer.json", "tokenizer_config.json")
_TREATMENTS = ("bos", "date", "split", "reasoning", "parts", "gap", "switch")
# Folder names that mean nothing without their parent's.
_GENERIC = re.compile(r"(checkpoint|step|epoch|final|best|last|adapter|model|merged)?[\d_-]*", re.I)


@dataclass(frozen=True)
class TokenizerTraits:
    """What a tokenizer and its chat template show."""

    bos: bool | None = None  # Pagella supplies it
    date: str | None = None  # the template asks for today's
    split: str | None = None  # its pattern was mended
    reasoning: str | None = None  # whose marks it has
    parts: bool | None = None  # the template takes a turn only as a list of them
    gap: str | None = None  # what the template puts between its header and a reply
    switch: str | None = None  # what makes it think, if the usual switches do not
    end_of_turn: str | None = None  # unless that is the tokenizer's end of sequence
    end_of_turn_id: int | None = None  # where it is one token
    thinks: bool = False
    template: str = "none"  # a checksum of it

    @property
    def chats(self) -> bool:
        return self.template != "none"

    def capabilities(self, verbs: frozenset[Verb], window: int | None) -> Capabilities:
        return Capabilities(verbs, self.thinks, window, self.chats, template=self.template)

    def treatment(self, ends_its_turns: bool = True) -> Identity:
        """Their part in an identity: what Pagella does for this model, and not for all."""
        done = {name: getattr(self, name) for name in _TREATMENTS}
        done["ending"] = "template" if self.end_of_turn and not ends_its_turns else None
        return {name: value for name, value in done.items() if value is not None}

    @classmethod
    def of(cls, tokenizer: Any) -> "TokenizerTraits":
        from pagella.models.encoding import Encoder
        from pagella.models.local.loading import split_was_fixed

        encoder = Encoder(tokenizer, sys.maxsize)
        return replace(
            cls.of_template(encoder.template),
            bos=encoder.supplies_bos or None,
            split="mistral" if split_was_fixed(tokenizer) else None,
            parts=encoder.template.takes_only_parts or None,
            end_of_turn_id=encoder.end_of_turn_id,
        )

    @classmethod
    def of_template(cls, template: "ChatTemplate") -> "TokenizerTraits":
        from pagella.models.chat import TODAY

        gap = "space" if template.spaces_its_replies else None
        ending = template.end_of_turn
        return cls(
            date=TODAY.isoformat() if template.is_dated else None,
            reasoning=template.family,
            gap="template" if template.leads_its_replies else gap,
            switch="effort" if template.thinks_by_effort else None,
            end_of_turn=None if ending == template.tokenizer.eos_token else ending,
            thinks=template.thinks,
            template=template.checksum,
        )


class Loadable(Backend):
    kind: Kind
    settings: ModelSettings
    vision: bool
    tokenizer: Any

    def load(self) -> tuple[Any, Any]:
        """The transformers model and its tokenizer."""
        raise NotImplementedError

    def load_processor(self) -> Any:
        """For pictures. The model that `loaded` holds from now on has its vision encoder."""
        raise NotImplementedError

    @cached_property
    def traits(self) -> TokenizerTraits:
        raise NotImplementedError

    @cached_property
    def loaded(self) -> "CausalModel | EncoderDecoderModel | MaskedModel":
        from pagella.models.local import causal, encoder_decoder, hardware, loading, masked

        module, tokenizer = self.load()
        max_length, bos = self.settings.max_length, self.settings.bos
        with hardware.if_memory_runs_out(f"The model {loading.TOO_LARGE}"):
            if self.kind == "masked":
                return masked.MaskedModel(module, tokenizer, max_length)
            if self.kind == "encoder-decoder":
                return encoder_decoder.EncoderDecoderModel(module, tokenizer, max_length, bos)
            return causal.CausalModel(module, tokenizer, max_length, bos)

    @cached_property
    def seeing(self) -> "SeeingModel":
        from pagella.models.local.causal import CausalModel
        from pagella.models.local.vision import SeeingModel

        processor = self.load_processor()
        assert isinstance(self.loaded, CausalModel)
        return SeeingModel(self.loaded, processor, self.settings.bos)

    def answer(self, requests: Mapping[str, Request]) -> Iterator[tuple[str, Output]]:
        refuse_first_token(requests.values())
        verb = next(iter(requests.values())).verb
        pictured = {key: request for key, request in requests.items() if pictures_of(request)}
        if pictured:
            yield from getattr(self.seeing, verb)(pictured)
        if others := {key: each for key, each in requests.items() if key not in pictured}:
            yield from getattr(self.loaded, verb)(others)

    def prepare(self) -> None:
        _ = self.loaded

    def _abilities(self, config: Mapping[str, Any]) -> Capabilities:
        window = self.settings.max_length or stated_window(config)
        spell = self._subtokens if self.kind == "masked" else None
        return replace(
            self.traits.capabilities(self.verbs, window), vision=self.vision, spell=spell
        )

    def _subtokens(self, word: str) -> tuple[str, ...]:
        from pagella.models.local.masked import spell

        return tuple(self.tokenizer.convert_ids_to_tokens(spell(self.tokenizer, word)))

    def _treatment(self, dtype: str) -> Identity:
        """What Pagella does for this model that it does not for all, so that a signature tells."""
        if self.kind == "masked":
            self.settings.refuse(["bos"], "on a masked model")
        traits = self.traits
        done = traits.treatment(not traits.end_of_turn or traits.end_of_turn_id in self._endings())
        if self.settings.bos is not None:
            done = {"bos": None} | done | {"bos": self.settings.bos}
        if self.kind == "causal" and dtype != "float32":
            done["attention"] = "float32"
        return done

    def _endings(self) -> list[int]:
        """The tokens that the checkpoint lists as ending a reply."""
        raise NotImplementedError


class LocalModel(Loadable):
    """A Hub id, a folder or a PEFT adapter."""

    def __init__(self, name: str, settings: ModelSettings) -> None:
        self.settings = settings
        self.checkpoint = find_checkpoint(name, settings.revision)
        self.adapter = self.checkpoint if self.checkpoint.is_adapter else None
        self.base = _base_of(self.adapter) if self.adapter else self.checkpoint
        self.kind = self.base.kind()
        self.verbs, self.vision, self._to_see = VERBS[self.kind], self.base.vision, False
        self.vocabulary = self.checkpoint if self.checkpoint.has_tokenizer else self.base
        if settings.tokenizer:
            self.vocabulary = find_checkpoint(settings.tokenizer, markers=_TOKENIZER_MARKERS)
        if not self.base.weights:
            raise InputError(
                f"{self.base.name} has no safetensors or PyTorch weights"
                + (" (offline, run pagella fetch first)." if self.base.commit else ".")
            )
        if "quantization_config" in self.base.config:
            settings.refuse(["quantize"], "on a checkpoint that is quantised already")

    @cached_property
    def dtype(self) -> str:
        if self.settings.dtype != "auto":
            return self.settings.dtype
        from pagella.models.local import hardware

        device = hardware.choose_device(self.settings.device)
        return hardware.choose_dtype(device, self.base.stored_dtype, self.base.weight_bytes)

    @cached_property
    def identity(self) -> Identity:
        settings = self.settings
        return self._names() | {
            "revision": self.checkpoint.fingerprint(),
            "base": self.base.fingerprint()[:12] if self.adapter else None,
            **({"adapts": "whole"} if self._adapts_whole_model else {}),
            "dtype": self.dtype,
            "quantize": settings.quantize,
            "tokenizer": self.vocabulary.fingerprint(False)[:12] if settings.tokenizer else None,
            "max_length": settings.max_length,
            **self._treatment(self.dtype),
        }

    @cached_property
    def traits(self) -> TokenizerTraits:
        if self.kind == "masked":
            return TokenizerTraits()
        about = f"habits {HABITS_VERSION}"
        return TokenizerTraits(
            **self._remembered(about, lambda: asdict(TokenizerTraits.of(self.tokenizer)))
        )

    def _subtokens(self, word: str) -> tuple[str, ...]:
        return tuple(self._remembered(f"sub-tokens of {word!r}", partial(super()._subtokens, word)))

    def _remembered(self, what: str, find: Callable[[], Any]) -> Any:
        """Something about the tokenizer, so that a finished run need not import transformers."""
        files = self.vocabulary.fingerprint(weights=False)
        question = f"{what} of {files} in transformers {version('transformers')}"
        if cache.get(question) is None:
            cache.put(question, find())
        return cache.get(question)

    @cached_property
    def _adapts_whole_model(self) -> bool:
        """This also refuses an adapter that does not fit, before any record is taken for its."""
        adapter, base = self.adapter, self.base
        if not adapter or (adapter.missing() and "vision_config" not in base.config):
            return False
        versions = [version(name) for name in ("transformers", "peft")]
        question = f"fit of {adapter.fingerprint()} on {base.fingerprint(False)} in {versions}"
        if cache.get(question) is None:
            from pagella.models.local.loading import adapts_whole_model

            cache.put(question, adapts_whole_model(base, adapter, self.settings))
        return bool(cache.get(question))

    @property
    def capabilities(self) -> Capabilities:
        return self._abilities(self.base.text_config)

    @cached_property
    def tokenizer(self) -> Any:
        from pagella.models.local.loading import load_tokenizer

        return load_tokenizer(self.vocabulary, self.settings)

    def missing_bytes(self) -> int:
        parts = {part.folder: part for part in (self.checkpoint, self.base)}.values()
        return sum(part.files[name] for part in parts for name in part.missing())

    def render(self, request: ScoreRequest | GenerateRequest) -> str:
        """The prompt as the model would read it, which takes the tokenizer only."""
        if request.prompt.chat is False or request.prompt.pictures:
            return request.prompt.plain()
        from pagella.models.encoding import Encoder

        encoder = Encoder(self.tokenizer, sys.maxsize, self.settings.bos)
        if isinstance(request, ScoreRequest):
            return encoder.for_scoring(request.prompt, request.continuations).context.text
        return encoder.for_writing(request.prompt, request.decoding.max_tokens).context.text

    def download(self) -> None:
        self.checkpoint.download()
        self.base.download()
        self.vocabulary.download(weights=False)

    def load(self) -> tuple[Any, Any]:
        from pagella.models.local.loading import load_module

        tokenizer = self.tokenizer  # first, since it is quick to fail
        whole = self._to_see or self._adapts_whole_model
        return load_module(self.base, self.adapter, self.dtype, self.settings, whole), tokenizer

    def load_processor(self) -> Any:
        from pagella.models.local.loading import load_processor

        # Some families have a class for text alone, which is lighter and was enough until now.
        if not hasattr(self.loaded.network.module.config, "vision_config"):
            if self.adapter:
                raise InputError(
                    f"Pagella loads {self.checkpoint.name} on its base's language model alone: "
                    "merge the adapter into the whole model, or pass --skip-pictures."
                )
            self._to_see = True
            del self.loaded
        return load_processor(self.base, self.tokenizer, self.settings)

    def _endings(self) -> list[int]:
        return listed_endings(self.base.generation_config.get("eos_token_id"))

    def _names(self) -> Identity:
        checkpoint, revision = self.checkpoint, self.settings.revision
        if checkpoint.commit:
            at = f"@{revision}" if revision and revision != "main" else ""
            label = checkpoint.name.rpartition("/")[2] + at
            return {"name": checkpoint.name + at, "label": label}
        folder = checkpoint.folder
        generic = _GENERIC.fullmatch(folder.name)
        name = f"{folder.parent.name}/{folder.name}" if generic else folder.name
        return {"name": name, "origin": str(folder)}


class ModelInMemory(Loadable):
    """A notebook's or training loop's model. Its weights may change, so it never resumes."""

    def __init__(self, module: Any, tokenizer: Any, settings: ModelSettings) -> None:
        if tokenizer is None or isinstance(tokenizer, str):
            raise InputError("A model in memory needs its tokenizer object: pass tokenizer=.")
        loading = set(ModelSettings.model_fields) - {"max_length", "bos"}
        settings.refuse(loading, "on a model in memory")
        self.vision = hasattr(tokenizer, "image_processor")
        self.processor, tokenizer = tokenizer, tokenizer.tokenizer if self.vision else tokenizer
        self.module, self.tokenizer, self.settings = module, tokenizer, settings
        inner = module.get_base_model() if hasattr(module, "get_base_model") else module
        name = module.config.name_or_path or type(inner).__name__
        self.kind = kind_of(name, type(inner).__name__, module.config.to_dict())
        self.verbs = VERBS[self.kind]
        self.traits = TokenizerTraits() if self.kind == "masked" else TokenizerTraits.of(tokenizer)
        dtype = str(module.dtype).removeprefix("torch.")
        self.identity = {
            "name": f"{name} (in memory)",
            "label": name.rpartition("/")[2] + "-in-memory",
            "instance": uuid4().hex[:12],
            "dtype": dtype,
            "max_length": settings.max_length,
            **self._treatment(dtype),
        }

    @property
    def capabilities(self) -> Capabilities:
        return self._abilities(self.module.config.get_text_config().to_dict())

    def load(self) -> tuple[Any, Any]:
        return self.module, self.tokenizer

    def load_processor(self) -> Any:
        return self.processor

    def _endings(self) -> list[int]:
        return listed_endings(self.module.generation_config.eos_token_id)


def _base_of(adapter: Checkpoint) -> Checkpoint:
    require_extra("tune", "peft", "An adapter")
    if not (name := adapter.config.get("base_model_name_or_path")):
        raise InputError(f"{adapter.name} names no base model: set it in adapter_config.json.")
    return find_checkpoint(name, adapter.config.get("revision"))
