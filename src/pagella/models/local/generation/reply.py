"""A reply while it is being written, and the rules that end it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

import numpy as np

from pagella.core.replies import stop_position
from pagella.core.requests import Decoding, Generated, GenerateRequest
from pagella.models.checkpoint import listed_endings
from pagella.models.encoding import Encoded, Encoder
from pagella.models.local.engine.network import Network


@dataclass(eq=False)
class Reply:
    key: str
    request: GenerateRequest
    prompt: Encoded
    tokenizer: Any
    eos_ids: frozenset[int]
    preceding: list[int]  # what the decoder has read when the reply begins
    end_of_turn: str | None = None  # where it takes several tokens, and so is not among `eos_ids`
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
        """A random stream for this reply, so that its text depends on no batch or worker."""
        return np.random.default_rng(self.request.seed)

    def restart(self) -> None:
        self.tokens, self.ended = [], False
        vars(self).pop("random", None)

    def add(self, token: int) -> None:
        if token in self.eos_ids:
            self.ended = True
            return
        self.tokens.append(token)
        if self.decoding.stop or self.end_of_turn:
            self.ended = self._stop(self._text()) is not None

    def output(self, path: str) -> Generated:
        text = self._text()
        return self.prompt.reply(text[: self._stop(text)], len(self.tokens), not self.ended, path)

    def _text(self) -> str:
        # Special tokens stay, since some models mark their thoughts with them.
        return str(self.tokenizer.decode(self.tokens, clean_up_tokenization_spaces=False))

    def _stop(self, text: str) -> int | None:
        thinking = self.prompt.context.starts_thinking
        return stop_position(text, self.decoding.stop, thinking, self.end_of_turn)


def replies_to(
    requests: Mapping[str, GenerateRequest], encoder: Encoder, network: Network
) -> list[Reply]:
    tokenizer, eos_ids, start = encoder.tokenizer, _eos_ids(network, encoder), network.decoder_start
    end_of_turn = None if encoder.end_of_turn_id in eos_ids else encoder.template.end_of_turn
    encode = cache(encoder.for_writing)  # a hundred samples may share one prompt
    replies = []
    for key, request in requests.items():
        prompt = encode(request.prompt, request.decoding.max_tokens)
        preceding = network.in_vocabulary(prompt.tokens) if start is None else [start]
        replies.append(Reply(key, request, prompt, tokenizer, eos_ids, preceding, end_of_turn))
    return replies


def _eos_ids(network: Network, encoder: Encoder) -> frozenset[int]:
    """Collect the tokens that end a reply. A fine-tune's generation_config often lacks one."""
    configured = listed_endings(network.module.generation_config.eos_token_id)
    tokens = [*configured, encoder.tokenizer.eos_token_id, encoder.end_of_turn_id]
    size = network.config.vocab_size
    return frozenset(token for token in tokens if token is not None and token < size)
