"""A vision-language model as the engine calls it, on tokens of which some stand for pictures."""

import copy
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache, wraps
from typing import Any

import torch
from torch import Tensor

from pagella.models.local.engine.network import Network
from pagella.models.local.vision.image_cache import FIRST, ImageCache

_REMEMBERED = 256  # pictures. Prompts are read in the order of theirs, so few ever come back


class _Reached(Exception):
    """The language model is about to run, and all that was wanted is what it is given."""


class SeeingNetwork(Network):
    """If it `shares`, pictures reach the model as embeddings, and so a pass may hold any part of
    one. If not, each pass is one whole prompt, with the pixels and all that the processor adds.
    """

    def __init__(self, module: Any, image_cache: ImageCache, shares: bool) -> None:
        super().__init__(module)
        self.image_cache, self.shares = image_cache, shares
        self.image_token: int = self.module.config.image_token_id
        self._embeddings = lru_cache(_REMEMBERED)(self._encode)
        self._last: dict[str, Any] = {}  # the pictures of the last whole prompt, and their features
        if not shares:
            self.pass_tokens = 1

    def in_vocabulary(self, tokens: list[int]) -> list[int]:
        return [self.image_token if token >= FIRST else token for token in tokens]

    @contextmanager
    def given(self, tokens: Tensor | None, whole: bool = False) -> Iterator[dict[str, Any]]:
        assert tokens is not None
        pictured = tokens >= FIRST
        if not pictured.any():
            yield {"input_ids": tokens}
            return
        known = tokens.masked_fill(pictured, self.image_token)
        # Each stretch of rising numbers is one picture, or the part of it that is in this pass.
        stretches: list[tuple[str, list[int]]] = []
        for number in tokens[pictured].tolist():
            place = bisect_right(self.image_cache.starts, number) - 1
            name, offset = self.image_cache.names[place], number - self.image_cache.starts[place]
            if not stretches or (name, offset - 1) != (stretches[-1][0], stretches[-1][1][-1]):
                stretches.append((name, []))
            stretches[-1][1].append(offset)
        if self.shares and not whole:
            seen = torch.cat([self._embeddings(name)[offsets] for name, offsets in stretches])
            with torch.inference_mode():
                embeddings = self.module.get_input_embeddings()(known)
                embeddings[pictured] = seen.to(embeddings)
            yield {"inputs_embeds": embeddings}
        else:
            names = tuple(name for name, _ in stretches)
            with self._encoding_once(names):
                yield self._as_processed(known, names)

    def reads_pictures_as_text(self, name: str) -> bool:
        """Whether the language model is given a picture's embeddings and nothing more.

        Gemma 3's is also given a mask, and Qwen's positions in three dimensions. In half precision
        the lack of those could pass for rounding, so no comparison of outputs would do.
        """

        def is_usual(key: str, value: Any) -> bool:
            if isinstance(value, Tensor) and value.ndim == 2 and key == "attention_mask":
                return bool(value.all())
            if isinstance(value, Tensor) and value.ndim == 2 and key == "position_ids":
                return value[0].tolist() == list(range(value.shape[1]))
            return key == "inputs_embeds" or not isinstance(value, Tensor | Mapping | list | tuple)

        return all(is_usual(*each) for each in self._handed_on(name).items())

    def on_device(self, inputs: Any) -> Any:
        return copy.copy(inputs).to(self.device, dtype=self.module.dtype)

    def _encode(self, name: str) -> Tensor:
        filled = self.image_cache.alone((name,))["input_ids"] == self.image_token
        embeddings: Tensor = self._handed_on(name)["inputs_embeds"].cpu()[filled]
        return embeddings

    def _handed_on(self, name: str) -> dict[str, Any]:
        """Each family joins its vision encoder to the text in its own way, which this follows."""
        if self._last.get("alone") == name:
            return dict(self._last["handed"])
        handed: dict[str, Any] = {}

        def stop(_: object, __: object, inputs: dict[str, Any]) -> None:
            handed.update(inputs)
            raise _Reached

        hook = self.module.get_decoder().register_forward_pre_hook(stop, with_kwargs=True)
        with hook, self.running(), suppress(_Reached):
            self.module(**self.on_device(self.image_cache.alone((name,))), use_cache=False)
        self._last.update(alone=name, handed=handed)
        return handed

    def _as_processed(self, tokens: Tensor, names: tuple[str, ...]) -> dict[str, Any]:
        """What the processor says of each token, such as its type, follows from which it is."""
        inputs = dict(self.on_device(self.image_cache.alone(names)))
        alone = inputs.pop("input_ids")
        inputs.pop("attention_mask", None)
        for key in [key for key in inputs if key.endswith("token_type_ids")]:
            types = dict(zip(alone[0].tolist(), inputs[key][0].tolist(), strict=True))
            inputs[key] = self.tensor([[types.get(token, 0) for token in tokens[0].tolist()]])
        return inputs | {"input_ids": tokens}

    @contextmanager
    def _encoding_once(self, names: Sequence[str]) -> Iterator[None]:
        owner, last = self.module.base_model, self._last
        encode = owner.get_image_features

        @wraps(encode)  # generate reads its signature
        def remembered(*arguments: Any, **options: Any) -> Any:
            pixels = arguments[0] if arguments else options["pixel_values"]
            if last.get("whole") != (key := (names, pixels.shape)):  # beams repeat them
                last.update(whole=key, features=encode(*arguments, **options))
            return copy.copy(last["features"])

        vars(owner)["get_image_features"] = remembered
        try:
            yield
        finally:
            del vars(owner)["get_image_features"]
