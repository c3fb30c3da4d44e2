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
    """Tokenise the rows. A long one loses its end-of-text token too: its response is not over."""
    if tokenizer.eos_token_id is None:
        raise InputError("The tokenizer has no token to end a response: see --tokenizer.")
    opening = Encoder(tokenizer, max_length).opening

    def example(row: Instruction) -> Example:
        prompt, joined = text_tokens(tokenizer, [row.prompt, row.prompt + row.response])
        tokens = [*opening, *joined, tokenizer.eos_token_id]
        # A token that spans the join holds some of the response, and so counts.
        start = len(opening) + common_length(pack(prompt), pack(joined))
        return Example(row.row, tokens[:max_length], start, len(tokens) > max_length)

    return list(map(example, rows))


def collate(examples: Sequence[Example]) -> dict[str, Tensor]:
    """Pad a batch. Padding is masked by position: a pad token may be missing, or be EOS."""
    tokens = pad_sequence([torch.tensor(example.tokens) for example in examples], batch_first=True)
    positions = torch.arange(tokens.shape[1])
    real = positions < torch.tensor([[len(example.tokens)] for example in examples])
    scored = real & (positions >= torch.tensor([[example.response_start] for example in examples]))
    return {
        "input_ids": tokens,
        "attention_mask": real.long(),
        "labels": tokens.masked_fill(~scored, UNSCORED),
    }
