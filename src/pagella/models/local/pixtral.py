"""Mistral 3's processor for pictures, since transformers' own imports torchvision."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from transformers import BatchFeature, PixtralImageProcessorPil, ProcessorMixin


@dataclass(frozen=True)
class PixtralProcessor:
    tokenizer: Any
    image_processor: Any
    chat_template: str | None
    side: int  # pixels of the square that one token stands for
    image_token = "[IMG]"

    @classmethod
    def read(cls, folder: Path, tokenizer: Any) -> "PixtralProcessor":
        stored, besides = ProcessorMixin.get_processor_dict(folder)
        stored = besides | stored
        side = stored.get("patch_size", 16) * stored.get("spatial_merge_size", 1)
        images = PixtralImageProcessorPil.from_pretrained(folder)
        return cls(tokenizer, images, stored.get("chat_template"), side)

    def __call__(self, text: list[str], images: list[list[Any]], **options: Any) -> BatchFeature:
        """Expand each picture into a line of tokens for each of its rows of squares."""
        pixels = self.image_processor(images[0], patch_size=self.side, return_tensors="pt")
        expanded, *following = text[0].split(self.image_token)
        for (height, width), after in zip(pixels["image_sizes"], following, strict=True):
            rows = [self.image_token * int(width // self.side)] * int(height // self.side)
            expanded += "[IMG_BREAK]".join(rows) + "[IMG_END]" + after
        tokens = self.tokenizer([expanded], return_token_type_ids=False, **options)
        return BatchFeature({**tokens, **pixels})
