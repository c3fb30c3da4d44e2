"""A question, whatever file it came from."""

from dataclasses import dataclass, field
from string import ascii_uppercase
from typing import Literal

from pagella.core.digests import digest

# How it is answered: by a letter, vero or falso, one of a few texts, a number, or free words.
Kind = Literal["letter", "truth", "choice", "number", "words"]
Span = tuple[int, int]


@dataclass(frozen=True)
class Question:
    row: int
    kind: Kind
    passage: str
    text: str  # as it is asked, lettered options included
    gold: str
    choices: tuple[str, ...] = ()  # the continuations to score; none if it can only be written
    option_spans: tuple[Span, ...] = ()  # of each lettered option's own words in `text`
    accepted: tuple[str, ...] = ()  # written answers that count, if not just the gold
    slice: dict[str, str | int] = field(default_factory=dict)
    group: str = ""  # shared by questions that are not independent

    @property
    def options(self) -> dict[str, str]:
        spans = zip(ascii_uppercase, self.option_spans, strict=False)
        return {letter: self.text[start:end] for letter, (start, end) in spans}

    @property
    def key(self) -> str:
        """The same for the same question in any file."""
        return digest(self.passage, self.text, self.gold)[:16]
