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
from pagella.models.local.vision.encoding import FIRST_IMAGE_ID, PictureEncoder

_CACHED_PICTURES = 256  # prompts are sorted by picture, so few ever come back


class _Captured(Exception):
    """Raised to stop a pass once the language model's inputs are captured."""


class VisionNetwork(Network):
    """With `by_embeddings`, pictures reach the model as embeddings, so a pass may hold part of one.
    Without, each pass is one whole prompt, with the pixels and all that the processor adds.
    """

    def __init__(self, module: Any, encoder: PictureEncoder, by_embeddings: bool) -> None:
        super().__init__(module)
        self.encoder, self.by_embeddings = encoder, by_embeddings
        self.image_token = encoder.image_token
        self._embeddings = lru_cache(_CACHED_PICTURES)(self._encode)
        self._last: dict[str, Any] = {}  # the pictures of the last whole prompt, and their features
        if not by_embeddings:
            self.pass_tokens = 1

    def in_vocabulary(self, tokens: list[int]) -> list[int]:
        return [self.image_token if token >= FIRST_IMAGE_ID else token for token in tokens]

    @contextmanager
    def model_inputs(self, tokens: Tensor | None, whole: bool = False) -> Iterator[dict[str, Any]]:
        assert tokens is not None
        pictured = tokens >= FIRST_IMAGE_ID
        if not pictured.any():
            yield {"input_ids": tokens}
            return
        input_ids = tokens.masked_fill(pictured, self.image_token)
        # Each stretch of consecutive ids is one picture, or the part of it that is in this pass.
        stretches: list[tuple[str, list[int]]] = []
        for number in tokens[pictured].tolist():
            index = bisect_right(self.encoder.starts, number) - 1
            name, offset = self.encoder.names[index], number - self.encoder.starts[index]
            if not stretches or (name, offset - 1) != (stretches[-1][0], stretches[-1][1][-1]):
                stretches.append((name, []))
            stretches[-1][1].append(offset)
        if self.by_embeddings and not whole:
            features = torch.cat([self._embeddings(name)[offsets] for name, offsets in stretches])
            with torch.inference_mode():
                embeddings = self.module.get_input_embeddings()(input_ids)
                embeddings[pictured] = features.to(embeddings)
            yield {"inputs_embeds": embeddings}
        else:
            names = tuple(name for name, _ in stretches)
            with self._cache_image_features(names):
                yield self._processor_inputs(input_ids, names)

    def reads_pictures_as_text(self, name: str) -> bool:
        """Whether the language model is given a picture's embeddings and nothing more.

        Gemma 3's is also given a mask, and Qwen's positions in three dimensions. In half precision
        the lack of those could pass for rounding, so no comparison of outputs would do.
        """

        def is_like_text(key: str, value: Any) -> bool:
            if isinstance(value, Tensor) and value.ndim == 2 and key == "attention_mask":
                return bool(value.all())
            if isinstance(value, Tensor) and value.ndim == 2 and key == "position_ids":
                return value[0].tolist() == list(range(value.shape[1]))
            return key == "inputs_embeds" or not isinstance(value, Tensor | Mapping | list | tuple)

        return all(is_like_text(key, value) for key, value in self._decoder_inputs(name).items())

    def on_device(self, inputs: Any) -> Any:
        return copy.copy(inputs).to(self.device, dtype=self.module.dtype)

    def _encode(self, name: str) -> Tensor:
        filled = self.encoder.process_images((name,))["input_ids"] == self.image_token
        embeddings: Tensor = self._decoder_inputs(name)["inputs_embeds"].cpu()[filled]
        return embeddings

    def _decoder_inputs(self, name: str) -> dict[str, Any]:
        """Capture the language model's inputs for one picture, however its family makes them."""
        if self._last.get("picture") == name:
            return dict(self._last["decoder_inputs"])
        captured: dict[str, Any] = {}

        def stop(_: object, __: object, inputs: dict[str, Any]) -> None:
            captured.update(inputs)
            raise _Captured

        hook = self.module.get_decoder().register_forward_pre_hook(stop, with_kwargs=True)
        with hook, self.running(), suppress(_Captured):
            self.module(**self.on_device(self.encoder.process_images((name,))), use_cache=False)
        self._last.update(picture=name, decoder_inputs=captured)
        return captured

    def _processor_inputs(self, tokens: Tensor, names: tuple[str, ...]) -> dict[str, Any]:
        """Rebuild the processor's inputs for these tokens. A token's type follows from its id."""
        inputs = dict(self.on_device(self.encoder.process_images(names)))
        image_ids = inputs.pop("input_ids")
        inputs.pop("attention_mask", None)
        for key in [key for key in inputs if key.endswith("token_type_ids")]:
            types = dict(zip(image_ids[0].tolist(), inputs[key][0].tolist(), strict=True))
            inputs[key] = self.tensor([[types.get(token, 0) for token in tokens[0].tolist()]])
        return inputs | {"input_ids": tokens}

    @contextmanager
    def _cache_image_features(self, names: Sequence[str]) -> Iterator[None]:
        owner, last = self.module.base_model, self._last
        encode = owner.get_image_features

        @wraps(encode)  # generate reads its signature
        def cached_features(*arguments: Any, **options: Any) -> Any:
            pixels = arguments[0] if arguments else options["pixel_values"]
            if last.get("pictures") != (key := (names, pixels.shape)):  # beams repeat them
                last.update(pictures=key, features=encode(*arguments, **options))
            return copy.copy(last["features"])

        vars(owner)["get_image_features"] = cached_features
        try:
            yield
        finally:
            del vars(owner)["get_image_features"]
