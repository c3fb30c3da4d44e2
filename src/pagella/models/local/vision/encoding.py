"""From a prompt with pictures to tokens, in which each picture has its own numbers."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from pagella.core.errors import InputError
from pagella.core.requests import Prompt
from pagella.models.encoding import Context, Encoded, Encoder
from pagella.models.local.vision.network import SeeingNetwork

_BREAK = "\u2060"  # unseen, and never read: it parts a control token that an item's text spells


class PictureEncoder(Encoder):
    def __init__(self, network: SeeingNetwork, window: int, bos: bool | None) -> None:
        self.image_cache, self.image_token = network.image_cache, network.image_token
        super().__init__(self.image_cache.tokenizer, window, bos)
        self.template = self.image_cache.template
        added = self.tokenizer.added_tokens_decoder
        controls = (
            each.content for n, each in added.items() if each.special or n == self.image_token
        )
        self._control = re.compile("|".join(map(re.escape, controls)))

    def for_scoring(self, prompt: Prompt, continuations: Sequence[str]) -> Encoded:
        return super().for_scoring(prompt, list(map(self._as_text, continuations)))

    def _context(self, prompt: Prompt) -> Context:
        context = super()._context(
            replace(
                prompt,
                text=self._as_text(prompt.text),
                system=self._as_text(prompt.system),
                reply_start=self._as_text(prompt.reply_start),
                examples=tuple((self._as_text(q), self._as_text(a)) for q, a in prompt.examples),
            )
        )
        return replace(
            context, rest=self.image_cache.placeholder.join(prompt.parted(context.rest)[::2])
        )

    def _encode(self, context: Context, texts: list[str]) -> list[list[int]]:
        names = context.prompt.parted(context.prompt.plain())[1::2]
        spellings = [self.image_cache.spelling(name, self.image_token) for name in names]
        numbers = [number for each in spellings for number in each.numbers]
        encoded = []
        for text in texts:
            first, *others = text.split(self.image_cache.placeholder)
            spelt = first + "".join(
                each.text + rest for each, rest in zip(spellings, others, strict=False)
            )
            tokens = list(chain(*self._tokens(spelt.split(_BREAK), special=True)))
            if len(others) != len(names) or tokens.count(self.image_token) != len(numbers):
                raise InputError(
                    "This model's chat template does not place every picture: try --no-chat, or "
                    "fewer pictures and no --shots."
                )
            own = iter(numbers)
            tokens = [next(own) if token == self.image_token else token for token in tokens]
            is_opened = context.header and tokens[: len(self.opening)] == self.opening
            encoded.append(tokens if is_opened else self.opening + tokens)
        return encoded

    def _cut_from_the_left(self, encoded: Encoded, room: int) -> Encoded:
        raise InputError(
            f"A prompt with pictures takes {encoded.span:,} tokens, and cutting it to {room:,} "
            "would cut them: raise --max-length, or make the pictures smaller."
        )

    def _as_text(self, text: str) -> str:
        return self._control.sub(lambda token: token[0][0] + _BREAK + token[0][1:], text)
