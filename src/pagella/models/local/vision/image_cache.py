"""The pictures that a model has been shown, as its processor spells them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from PIL.Image import Image

from pagella.core.requests import Prompt, marked
from pagella.data import pictures
from pagella.models.chat import ChatTemplate

FIRST = 2**24  # of the numbers that stand for the tokens of pictures


@dataclass(frozen=True)
class Spelling:
    text: str  # what the processor writes in the place of the picture
    numbers: range  # one for each token that the vision encoder fills


class ImageCache:
    def __init__(
        self,
        processor: Any,
        image_of: Callable[[str], Image] = lambda name: pictures.opened(pictures.cached(name)),
        in_one_piece: bool = False,
    ) -> None:
        self.processor, self.tokenizer, self._image_of = processor, processor.tokenizer, image_of
        self.template = ChatTemplate(self.tokenizer, processor.chat_template)
        # SmolVLM would cut even the smallest picture into 13 tiles.
        splits = in_one_piece and hasattr(processor.image_processor, "do_image_splitting")
        self._options = {"do_image_splitting": False} if splits else {}
        self.names: list[str] = []  # in the order of their numbers
        self.starts = [FIRST]
        self._spellings: dict[str, Spelling] = {}
        self.alone = lru_cache(maxsize=1)(self._alone)

    @cached_property
    def placeholder(self) -> str:
        """What one more picture adds to a chat."""
        if not self.template.source:
            return str(getattr(self.processor, "boi_token", None) or self.processor.image_token)
        one, two = (
            self.template.apply(Prompt(marked(["a"] * count) + "Ciao", pictures=("a",)))
            for count in (1, 2)
        )
        start = next(n for n, character in enumerate(one) if character != two[n])
        return str(two[start : start + len(two) - len(one)])

    def spelling(self, name: str, image_token: int) -> Spelling:
        if name not in self._spellings:
            tokens = self.alone((name,))["input_ids"][0].tolist()
            numbers = range(self.starts[-1], self.starts[-1] + tokens.count(image_token))
            text = self.tokenizer.decode(tokens, clean_up_tokenization_spaces=False)
            self._spellings[name] = Spelling(text, numbers)
            self.names.append(name)
            self.starts.append(numbers.stop)
        return self._spellings[name]

    def processed(self, text: str, names: Sequence[str], opening: Sequence[int] = ()) -> Any:
        """The model's inputs. The text has a placeholder for each picture."""
        return self.processor(
            text=[self.tokenizer.decode(opening) + text],
            images=[list(map(self._image_of, names))],
            add_special_tokens=False,
            return_tensors="pt",
            **self._options,
        )

    def _alone(self, names: tuple[str, ...]) -> Any:
        return self.processed(self.placeholder * len(names), names)
