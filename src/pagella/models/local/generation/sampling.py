"""Choosing each reply's next token, by its recorded settings alone."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pagella.models.local.engine.network import require_finite
from pagella.models.local.generation.reply import Reply


@torch.inference_mode()
def advance(replies: Sequence[Reply], logits: Tensor) -> list[int]:
    """Add a token to each reply. `logits` has a row for each, and is overwritten."""
    for reply, row in zip(replies, logits, strict=True):
        _constrain(reply, row)
    highest = logits.amax(-1)
    require_finite(highest)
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
