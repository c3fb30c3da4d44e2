"""A masked model's one verb: fill."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from pagella.core.errors import InputError
from pagella.core.requests import Filled, FillRequest
from pagella.models.encoding import text_tokens
from pagella.models.local.engine.batches import in_batches, padded, within_memory
from pagella.models.local.engine.network import Network, require_finite
from pagella.models.window import check_vocabulary, window_of


@dataclass(frozen=True)
class _Blank:
    """One sequence, with the words that read a token's score at its first mask."""

    key: str
    tokens: tuple[int, ...]
    position: int
    readers: list[tuple[int, int]]  # a word's index, and its token
    normalised: bool


def spell(tokenizer: Any, word: str) -> list[int]:
    [tokens] = text_tokens(tokenizer, [" " + word])
    if not tokens or tokenizer.unk_token_id in tokens:
        raise InputError(f"The model's vocabulary cannot spell {word!r}: choose another word.")
    return tokens


class MaskedModel:
    def __init__(self, module: Any, tokenizer: Any, max_length: int | None = None) -> None:
        self.network, self.tokenizer = Network(module), tokenizer
        check_vocabulary(self.network.module, tokenizer)
        if tokenizer.mask_token_id is None:
            raise InputError(
                "The tokenizer has no mask token: name the right one with --tokenizer."
            )
        self.window = window_of(self.network.module, tokenizer, max_length)
        wrapped = tokenizer(tokenizer.mask_token).input_ids
        middle = wrapped.index(tokenizer.mask_token_id)
        self._opening, self._closing = wrapped[:middle], wrapped[middle + 1 :]
        self.spelling = cache(partial(spell, tokenizer))

    def fill(self, requests: Mapping[str, FillRequest]) -> Iterator[tuple[str, Filled]]:
        sides = {key: self.sides(request) for key, request in requests.items()}

        def fill(keys: Sequence[str]) -> Iterator[tuple[str, Filled]]:
            blanks = [b for key in keys for b in self._blanks(key, requests[key], *sides[key][:2])]
            waiting = Counter(blank.key for blank in blanks)
            sums = {key: [0.0] * len(requests[key].words) for key in keys}
            for batch in in_batches(self.network, blanks, lambda blank: len(blank.tokens)):
                for blank, values in self._run(batch):
                    key = blank.key
                    for (word, _), value in zip(blank.readers, values, strict=True):
                        sums[key][word] += value
                    waiting[key] -= 1
                    if not waiting[key]:
                        yield key, self._output(requests[key], sums[key], *sides[key])

        return within_memory(self.network, requests, fill)

    def sides(self, request: FillRequest) -> tuple[list[int], list[int], bool]:
        """The tokens before and after the mask, and whether the text lost its end."""
        pieces = [self._as_text(ids) for ids in text_tokens(self.tokenizer, list(request.pieces))]
        masks = max(len(self.spelling(word)) for word in request.words) if request.whole_word else 1
        excess = sum(map(len, [self._opening, *pieces, self._closing])) + masks - self.window
        if excess > len(pieces[request.text]):
            raise InputError(
                f"The template alone does not fit in {self.window} tokens: shorten it."
            )
        if excess > 0:
            pieces[request.text] = pieces[request.text][:-excess]
        before = [token for piece in [self._opening, *pieces[: request.mask]] for token in piece]
        after = [token for piece in [*pieces[request.mask :], self._closing] for token in piece]
        return before, after, excess > 0

    def _as_text(self, tokens: list[int]) -> list[int]:
        """A SentencePiece vocabulary lists <s> and <mask> as pieces, and finds them in any text."""
        special = {
            self.tokenizer.mask_token_id,
            self.tokenizer.pad_token_id,
            *self._opening,
            *self._closing,
        }
        if special.isdisjoint(tokens):
            return tokens
        spelt: list[int] = []
        for token in tokens:
            name = self.tokenizer.convert_ids_to_tokens(token)
            spelt += (
                self.tokenizer.convert_tokens_to_ids(list(name)) if token in special else [token]
            )
        return spelt

    def _blanks(
        self, key: str, request: FillRequest, before: list[int], after: list[int]
    ) -> list[_Blank]:
        """Words that need the same sequence share it; by first sub-token, that is all of them."""
        readers = defaultdict(list)
        for word, text in enumerate(request.words):
            spelling = self.spelling(text)[: None if request.whole_word else 1]
            for known, token in enumerate(spelling):  # filled left to right
                masks = [self.tokenizer.mask_token_id] * (len(spelling) - known)
                tokens = (*before, *spelling[:known], *masks, *after)
                readers[tokens, len(before) + known].append((word, token))
        return [_Blank(key, *place, each, request.whole_word) for place, each in readers.items()]

    def _run(self, batch: Sequence[_Blank]) -> list[tuple[_Blank, list[float]]]:
        network = self.network
        tokens = padded([blank.tokens for blank in batch], self.tokenizer.pad_token_id or 0)
        lengths = np.array([len(blank.tokens) for blank in batch])
        logits = network.logits(
            network.tensor(tokens),
            network.tensor([row * tokens.shape[1] + b.position for row, b in enumerate(batch)]),
            attention_mask=network.tensor(np.arange(tokens.shape[1]) < lengths[:, None]),
        )
        wanted = padded([[token for _, token in blank.readers] for blank in batch], 0)
        values = logits.gather(1, network.tensor(wanted))
        if any(blank.normalised for blank in batch):
            normalised = network.tensor([[blank.normalised] for blank in batch])
            values = values - normalised * logits.logsumexp(-1, keepdim=True)
        require_finite(values)
        return [(b, row[: len(b.readers)]) for b, row in zip(batch, values.tolist(), strict=True)]

    def _output(
        self,
        request: FillRequest,
        sums: list[float],
        before: list[int],
        after: list[int],
        truncated: bool,
    ) -> Filled:
        prompt = self.tokenizer.decode([*before, self.tokenizer.mask_token_id, *after])
        names = self.tokenizer.convert_ids_to_tokens
        subtokens = tuple(tuple(names(self.spelling(word))) for word in request.words)
        return Filled(prompt, tuple(sums), subtokens, truncated, request.whole_word)
