"""From a prompt with pictures to tokens, in which each picture has its own ids."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from pagella.core.errors import InputError
from pagella.core.requests import Prompt
from pagella.models.encoding import Context, Encoded, Encoder
from pagella.models.local.vision.network import VisionNetwork

_SEPARATOR = "\u2060"  # invisible and never tokenised: it splits a control token in an item's text


class PictureEncoder(Encoder):
    def __init__(self, network: VisionNetwork, window: int, bos: bool | None) -> None:
        self.image_cache, self.image_token = network.image_cache, network.image_token
        super().__init__(self.image_cache.tokenizer, window, bos)
        self.template = self.image_cache.template
        added = self.tokenizer.added_tokens_decoder
        controls = (
            token.content for n, token in added.items() if token.special or n == self.image_token
        )
        self._control = re.compile("|".join(map(re.escape, controls)))

    def for_scoring(self, prompt: Prompt, continuations: Sequence[str]) -> Encoded:
        return super().for_scoring(prompt, list(map(self._escape, continuations)))

    def _context(self, prompt: Prompt) -> Context:
        context = super()._context(
            replace(
                prompt,
                text=self._escape(prompt.text),
                system=self._escape(prompt.system),
                reply_start=self._escape(prompt.reply_start),
                examples=tuple((self._escape(q), self._escape(a)) for q, a in prompt.examples),
            )
        )
        return replace(
            context, rest=self.image_cache.placeholder.join(prompt.parted(context.rest)[::2])
        )

    def _encode(self, context: Context, texts: list[str]) -> list[list[int]]:
        names = context.prompt.parted(context.prompt.plain())[1::2]
        images = [self.image_cache.tokens_of(name, self.image_token) for name in names]
        ids = [number for image in images for number in image.ids]
        encoded = []
        for text in texts:
            first, *following = text.split(self.image_cache.placeholder)
            expanded = first + "".join(
                image.text + rest for image, rest in zip(images, following, strict=False)
            )
            tokens = list(chain(*self._tokens(expanded.split(_SEPARATOR), special=True)))
            if len(following) != len(names) or tokens.count(self.image_token) != len(ids):
                raise InputError(
                    "This model's chat template does not place every picture: try --no-chat, or "
                    "fewer pictures and no --shots."
                )
            unused_ids = iter(ids)
            tokens = [next(unused_ids) if token == self.image_token else token for token in tokens]
            is_opened = context.header and tokens[: len(self.opening)] == self.opening
            encoded.append(tokens if is_opened else self.opening + tokens)
        return encoded

    def _truncate_left(self, encoded: Encoded, room: int) -> Encoded:
        raise InputError(
            f"A prompt with pictures takes {encoded.span:,} tokens, and cutting it to {room:,} "
            "would cut them: raise --max-length, or make the pictures smaller."
        )

    def _escape(self, text: str) -> str:
        return self._control.sub(lambda token: token[0][0] + _SEPARATOR + token[0][1:], text)
