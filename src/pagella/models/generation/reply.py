"""A reply while it is being written, and the rules that end it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from pagella.core.replies import stop_position
from pagella.core.requests import Decoding, Generated, GenerateRequest
from pagella.models.encoding import Encoded


@dataclass(eq=False)
class Reply:
    key: str
    request: GenerateRequest
    prompt: Encoded
    tokenizer: Any
    endings: frozenset[int]
    tokens: list[int] = field(default_factory=list)
    ended: bool = False  # by the model or a stop string

    @property
    def decoding(self) -> Decoding:
        return self.request.decoding

    @property
    def longest(self) -> int:
        return len(self.prompt.tokens) + self.decoding.max_tokens

    @property
    def finished(self) -> bool:
        return self.ended or len(self.tokens) >= self.decoding.max_tokens

    @cached_property
    def random(self) -> np.random.Generator:
        """Its own stream, so that its text depends on no batch, resume or worker."""
        return np.random.default_rng(self.request.seed)

    def restart(self) -> None:
        self.tokens, self.ended = [], False
        vars(self).pop("random", None)

    def add(self, token: int) -> None:
        if token in self.endings:
            self.ended = True
            return
        self.tokens.append(token)
        if self.decoding.stop:
            self.ended = self._stop(self._text()) is not None

    def output(self, path: str) -> Generated:
        text, context = self._text(), self.prompt.context
        return Generated(
            prompt=context.text,
            text=text[: self._stop(text)],
            cut_off=not self.ended,
            starts_thinking=context.starts_thinking,
            tokens=len(self.tokens),
            truncated=self.prompt.truncated,
            path=path,
        )

    def _text(self) -> str:
        # Special tokens stay, since some models mark their think blocks with them.
        return str(self.tokenizer.decode(self.tokens, clean_up_tokenization_spaces=False))

    def _stop(self, text: str) -> int | None:
        return stop_position(text, self.decoding.stop, self.prompt.context.starts_thinking)
