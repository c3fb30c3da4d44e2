"""A reply while it is being written: how its next token is chosen, and the rules that end it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pagella.core.requests import Decoding, Generated, GenerateRequest
from pagella.models.checkpoint import listed_endings
from pagella.models.encoding import Encoded, Encoder
from pagella.models.local.engine.network import Network, require_finite
from pagella.models.local.generation.stops import StopWatcher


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
    def sequence(self) -> list[int]:
        return self.prompt.tokens + self.tokens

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

    @cached_property
    def _stops(self) -> StopWatcher:
        thinking = self.prompt.context.starts_thinking
        return StopWatcher(self.tokenizer, self.decoding.stop, thinking, self.end_of_turn)

    def restart(self) -> None:
        self.tokens, self.ended = [], False
        for state in ("random", "_stops"):
            vars(self).pop(state, None)

    def add(self, token: int) -> None:
        if token in self.eos_ids:
            self.ended = True
            return
        self.tokens.append(token)
        if self.decoding.stop or self.end_of_turn:
            self.ended = self._stops.ends_with(token)

    def output(self, path: str) -> Generated:
        text = self._stops.text_before_stop(self.tokens)
        return self.prompt.reply(text, len(self.tokens), not self.ended, path)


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


@torch.inference_mode()
def advance(replies: Sequence[Reply], logits: Tensor) -> list[int]:
    """Add a token to each reply. `logits` has a row for each, and is overwritten."""
    for reply, row in zip(replies, logits, strict=True):
        _constrain(reply, row)
    require_finite(logits.amax(-1))
    sampled = [row for row, reply in enumerate(replies) if reply.decoding.temperature > 0]
    if len(sampled) == len(replies):
        chosen = _sample(replies, logits)
    else:
        chosen = logits.argmax(-1)
        if sampled:
            chosen[sampled] = _sample([replies[row] for row in sampled], logits[sampled])
    tokens: list[int] = chosen.tolist()
    for reply, token in zip(replies, tokens, strict=True):
        reply.add(token)
    return tokens


def _constrain(reply: Reply, logits: Tensor) -> None:
    if (penalty := reply.decoding.repetition_penalty) != 1:
        seen = torch.tensor(reply.preceding + reply.tokens).to(logits.device)
        logits[seen] = torch.where(logits[seen] > 0, logits[seen] / penalty, logits[seen] * penalty)
    if len(reply.tokens) < reply.decoding.min_tokens:
        logits[list(reply.eos_ids)] = -torch.inf


def _sample(replies: Sequence[Reply], logits: Tensor) -> Tensor:
    """Nucleus sampling without sorting the vocabulary: draw, and draw again if outside it."""
    temperatures = logits.new_tensor([[reply.decoding.temperature] for reply in replies])
    weights = logits.div_(temperatures).softmax(-1)
    chosen = _draw(replies, weights)
    rows = [row for row, reply in enumerate(replies) if reply.decoding.top_p < 1]
    weights = weights if len(rows) == len(replies) else weights[rows]
    while rows:
        # A token is in the nucleus if the likelier ones do not fill it. If not, nor is any rarer.
        weights = weights * (weights > weights.gather(1, chosen[rows, None]))
        nucleus = weights.new_tensor([replies[row].decoding.top_p for row in rows])
        outside = weights.sum(-1) >= nucleus
        rows = [row for row, again in zip(rows, outside.tolist(), strict=True) if again]
        weights = weights[outside]
        if rows:
            chosen[rows] = _draw([replies[row] for row in rows], weights)
    return chosen


def _draw(replies: Sequence[Reply], weights: Tensor) -> Tensor:
    """Draw one token for each row, in proportion to its weight.

    In a race of exponential clocks, unlike a cumulative sum, rounding changes the winner only
    in a near tie. Racing blocks of tokens, then within the winning block, takes few clocks.
    """
    side = math.isqrt(weights.shape[1] - 1) + 1
    blocks = torch.nn.functional.pad(weights, (0, side**2 - weights.shape[1])).view(-1, side, side)
    clocks = np.stack([reply.random.standard_exponential((2, side)) for reply in replies])
    speeds = torch.from_numpy(1 / clocks).float().to(weights.device)
    block = (blocks.sum(-1) * speeds[:, 0]).argmax(-1)
    within = blocks[torch.arange(len(block), device=block.device), block]
    return block * side + (within * speeds[:, 1]).argmax(-1)
