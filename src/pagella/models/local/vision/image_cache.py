"""The pictures that a model has been shown, each with its text and its token ids."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from PIL.Image import Image

from pagella.core.requests import Prompt, marked
from pagella.data import pictures
from pagella.models.chat import ChatTemplate

FIRST_IMAGE_ID = 2**24  # beyond any vocabulary


@dataclass(frozen=True)
class ImageTokens:
    text: str  # what the processor writes in the place of the picture
    ids: range  # one for each token that the vision encoder fills


class ImageCache:
    def __init__(
        self,
        processor: Any,
        open_image: Callable[[str], Image] = lambda name: pictures.open_picture(
            pictures.cache_path(name)
        ),
        single_tile: bool = False,
    ) -> None:
        self.processor, self.tokenizer = processor, processor.tokenizer
        self._open_image = open_image
        self.template = ChatTemplate(self.tokenizer, processor.chat_template)
        # SmolVLM would cut even the smallest picture into 13 tiles.
        splits = single_tile and hasattr(processor.image_processor, "do_image_splitting")
        self._options = {"do_image_splitting": False} if splits else {}
        self.names: list[str] = []  # in the order of their ids
        self.starts = [FIRST_IMAGE_ID]
        self._tokens: dict[str, ImageTokens] = {}
        self.process_images = lru_cache(maxsize=1)(self._process_images)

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

    def tokens_of(self, name: str, image_token: int) -> ImageTokens:
        if name not in self._tokens:
            tokens = self.process_images((name,))["input_ids"][0].tolist()
            ids = range(self.starts[-1], self.starts[-1] + tokens.count(image_token))
            text = self.tokenizer.decode(tokens, clean_up_tokenization_spaces=False)
            self._tokens[name] = ImageTokens(text, ids)
            self.names.append(name)
            self.starts.append(ids.stop)
        return self._tokens[name]

    def process(self, text: str, names: Sequence[str], opening: Sequence[int] = ()) -> Any:
        """Run the processor on a text that has a placeholder for each picture."""
        return self.processor(
            text=[self.tokenizer.decode(opening) + text],
            images=[list(map(self._open_image, names))],
            add_special_tokens=False,
            return_tensors="pt",
            **self._options,
        )

    def _process_images(self, names: tuple[str, ...]) -> Any:
        return self.process(self.placeholder * len(names), names)
