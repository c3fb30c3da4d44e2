"""Instructions as tokens, with the loss on the response and its end-of-text token only."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from pagella.core.errors import InputError
from pagella.models.encoding import Encoder, text_tokens
from pagella.models.local.engine.prefixes import common_length, pack
from pagella.models.local.tuning.instructions import Instruction

UNSCORED = -100  # the label that transformers leaves out of the loss


@dataclass(frozen=True)
class Example:
    row: int
    tokens: list[int]
    response_start: int
    shortened: bool

    @property
    def response_tokens(self) -> int:
        return max(len(self.tokens) - self.response_start, 0)


def encode(rows: Sequence[Instruction], tokenizer: Any, max_length: int) -> list[Example]:
    """A long row loses its end, and with it the end-of-text token: its response is not over."""
    if tokenizer.eos_token_id is None:
        raise InputError("The tokenizer has no token to end a response: see --tokenizer.")
    opening = Encoder(tokenizer, max_length).opening

    def example(row: Instruction) -> Example:
        prompt, whole = text_tokens(tokenizer, [row.prompt, row.prompt + row.response])
        tokens = [*opening, *whole, tokenizer.eos_token_id]
        # A token that spans the join holds some of the response, and so counts.
        start = len(opening) + common_length(pack(prompt), pack(whole))
        return Example(row.row, tokens[:max_length], start, len(tokens) > max_length)

    return list(map(example, rows))


def collate(examples: Sequence[Example]) -> dict[str, Tensor]:
    """Padding is masked by position, since a pad token is often missing, or is the end token."""
    tokens = pad_sequence([torch.tensor(each.tokens) for each in examples], batch_first=True)
    positions = torch.arange(tokens.shape[1])
    real = positions < torch.tensor([[len(each.tokens)] for each in examples])
    scored = real & (positions >= torch.tensor([[each.response_start] for each in examples]))
    return {
        "input_ids": tokens,
        "attention_mask": real.long(),
        "labels": tokens.masked_fill(~scored, UNSCORED),
    }
