"""Answering requests with a transformers model, which is loaded only when it has work to do."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pagella.core.requests import Backend, Capabilities, Identity, Output, Request, pictures_of
from pagella.models.checkpoint import Kind, stated_window
from pagella.models.first_token import refuse_first_token
from pagella.models.settings import ModelSettings
from pagella.models.traits import TRAITS_VERSION, TokenizerTraits

if TYPE_CHECKING:
    from pagella.models.local.causal import CausalModel
    from pagella.models.local.masked import MaskedModel
    from pagella.models.local.vision import VisionModel


class TransformersBackend(Backend):
    kind: Kind
    settings: ModelSettings
    text_config: Mapping[str, Any]
    vision: bool
    tokenizer: Any

    def load(self) -> tuple[Any, Any]:
        """Load the transformers model and its tokenizer."""
        raise NotImplementedError

    def load_processor(self) -> Any:
        """Load the processor for pictures. From now on, `loaded` has its vision encoder."""
        raise NotImplementedError

    def _eos_ids(self) -> list[int]:
        """List the tokens that end a reply, according to the generation configuration."""
        raise NotImplementedError

    def _tokenizer_fact(self, name: str, compute: Callable[[], Any]) -> Any:
        """Compute a JSON value from the tokenizer. A subclass may cache it under `name`."""
        return compute()

    @cached_property
    def traits(self) -> TokenizerTraits:
        if self.kind == "masked":
            return TokenizerTraits()
        name = f"habits {TRAITS_VERSION}"
        fields = self._tokenizer_fact(name, lambda: asdict(TokenizerTraits.of(self.tokenizer)))
        return TokenizerTraits(**fields)

    @property
    def capabilities(self) -> Capabilities:
        window = self.settings.max_length or stated_window(self.text_config)
        capabilities = self.traits.capabilities(self.verbs, window)
        subtokens = self._subtokens if self.kind == "masked" else None
        return replace(
            capabilities, vision=self.vision, spell=subtokens, max_length=self.settings.max_length
        )

    @cached_property
    def loaded(self) -> "CausalModel | MaskedModel":
        from pagella.models.local import causal, hardware, loading, masked

        module, tokenizer = self.load()
        max_length, bos = self.settings.max_length, self.settings.bos
        with hardware.if_memory_runs_out(f"The model {loading.TOO_LARGE}"):
            if self.kind == "masked":
                return masked.MaskedModel(module, tokenizer, max_length)
            model = causal.CausalModel if self.kind == "causal" else causal.EncoderDecoderModel
            return model(module, tokenizer, max_length, bos)

    @cached_property
    def vision_model(self) -> "VisionModel":
        from pagella.models.local.causal import CausalModel
        from pagella.models.local.vision import VisionModel

        processor = self.load_processor()
        assert isinstance(self.loaded, CausalModel)
        return VisionModel(self.loaded, processor, self.settings.bos)

    def prepare(self) -> None:
        _ = self.loaded

    def answer(self, requests: Mapping[str, Request]) -> Iterator[tuple[str, Output]]:
        refuse_first_token(requests.values())
        verb = next(iter(requests.values())).verb
        pictured = {key: request for key, request in requests.items() if pictures_of(request)}
        if pictured:
            yield from self.vision_model.answer(verb, pictured)
        if text_only := {key: requests[key] for key in requests if key not in pictured}:
            yield from getattr(self.loaded, verb)(text_only)

    def _subtokens(self, word: str) -> tuple[str, ...]:
        def tokenize() -> Any:
            from pagella.models.local.masked import word_tokens

            return self.tokenizer.convert_ids_to_tokens(word_tokens(self.tokenizer, word))

        return tuple(self._tokenizer_fact(f"sub-tokens of {word!r}", tokenize))

    def _treatment(self, dtype: str) -> Identity:
        """List, for the identity, what Pagella does for this model and not for all."""
        if self.kind == "masked":
            self.settings.refuse(["bos"], "on a masked model")
        traits = self.traits
        fields = traits.treatment(
            not traits.end_of_turn or traits.end_of_turn_id in self._eos_ids()
        )
        if self.settings.bos is not None:
            fields = {"bos": None} | fields | {"bos": self.settings.bos}  # first in a signature
        if self.kind == "causal" and dtype != "float32":
            fields["attention"] = "float32"
        return fields
