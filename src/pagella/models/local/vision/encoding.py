"""From a prompt with pictures to tokens, in which each picture has its own ids."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property, lru_cache
from itertools import chain
from typing import Any

import numpy as np
from PIL import Image

from pagella.core.errors import InputError
from pagella.core.requests import Prompt, marked
from pagella.data.pictures import cache_path, open_picture
from pagella.models.chat import ChatTemplate
from pagella.models.encoding import Context, Encoded, Encoder

FIRST_IMAGE_ID = 2**24  # beyond any vocabulary
_SEPARATOR = "\u2060"  # invisible and never tokenised: it splits a control token in an item's text


class PictureEncoder(Encoder):
    def __init__(
        self, processor: Any, image_token: int, window: int, bos: bool | None, trial: bool = False
    ) -> None:
        """With `trial`, every picture is the same small patch of noise."""
        super().__init__(processor.tokenizer, window, bos)
        self.template = ChatTemplate(self.tokenizer, processor.chat_template)
        self.processor, self.image_token, self._is_trial = processor, image_token, trial
        self.names: list[str] = []  # of the pictures so far, in the order of their ids
        self.starts = [FIRST_IMAGE_ID]  # each picture's first id, and then the next free one
        self.process_images = lru_cache(maxsize=1)(self._process_images)
        self._expand = cache(self._expand_picture)
        added = self.tokenizer.added_tokens_decoder.items()
        controls = (token.content for n, token in added if token.special or n == image_token)
        self._control = re.compile("|".join(map(re.escape, controls)))

    @cached_property
    def placeholder(self) -> str:
        """The text that stands for one picture in a chat."""
        if not self.template.source:
            return str(getattr(self.processor, "boi_token", None) or self.processor.image_token)
        one, two = (
            self.template.apply(Prompt(marked(["a"] * count) + "Ciao", pictures=("a",)))
            for count in (1, 2)
        )
        start = next(n for n, character in enumerate(one) if character != two[n])
        return str(two[start : start + len(two) - len(one)])

    def process(self, text: str, names: Sequence[str]) -> Any:
        """Run the processor on a text that has a placeholder for each picture."""
        options: dict[str, Any] = {"add_special_tokens": False, "return_tensors": "pt"}
        if self._is_trial and hasattr(self.processor.image_processor, "do_image_splitting"):
            options["do_image_splitting"] = False  # SmolVLM would cut even this into 13 tiles
        images = [_noise() if self._is_trial else open_picture(cache_path(name)) for name in names]
        return self.processor(text=[text], images=[images], **options)

    def _process_images(self, names: tuple[str, ...]) -> Any:
        return self.process(self.placeholder * len(names), names)

    def _expand_picture(self, name: str) -> tuple[str, range]:
        """Return the processor's text for a picture, and new ids for the tokens that it fills."""
        tokens = self.process_images((name,))["input_ids"][0].tolist()
        ids = range(self.starts[-1], self.starts[-1] + tokens.count(self.image_token))
        self.names.append(name)
        self.starts.append(ids.stop)
        return self.tokenizer.decode(tokens, clean_up_tokenization_spaces=False), ids

    def for_scoring(self, prompt: Prompt, continuations: Sequence[str]) -> Encoded:
        return super().for_scoring(prompt, list(map(self._escape, continuations)))

    def _context(self, prompt: Prompt) -> Context:
        escaped = replace(
            prompt,
            text=self._escape(prompt.text),
            system=self._escape(prompt.system),
            reply_start=self._escape(prompt.reply_start),
            examples=tuple((self._escape(q), self._escape(a)) for q, a in prompt.examples),
        )
        context = super()._context(escaped)
        return replace(context, rest=self.placeholder.join(prompt.parted(context.rest)[::2]))

    def _encode(self, context: Context, texts: list[str]) -> list[list[int]]:
        names = context.prompt.parted(context.prompt.plain())[1::2]
        images = list(map(self._expand, names))
        ids = [number for _, numbers in images for number in numbers]
        encoded = []
        for text in texts:
            first, *following = text.split(self.placeholder)
            pairs = zip(images, following, strict=False)
            expanded = first + "".join(image + rest for (image, _), rest in pairs)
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


def _noise() -> Image.Image:
    return Image.fromarray(np.random.default_rng(0).integers(256, size=(60, 90, 3), dtype=np.uint8))
