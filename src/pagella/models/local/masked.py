"""Scoring words at the mask of a masked language model."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from pagella.core.errors import InputError
from pagella.core.requests import Filled, FillRequest
from pagella.models.encoding import text_tokens
from pagella.models.local.engine.batches import in_batches, padded, with_oom_retry
from pagella.models.local.engine.network import Network, require_finite
from pagella.models.window import check_vocabulary, window_of


@dataclass(frozen=True)
class _Row:
    """One sequence of a batch, and the tokens to score at its first mask."""

    key: str
    tokens: tuple[int, ...]
    position: int
    targets: list[tuple[int, int]]  # a word's index, and its token
    normalised: bool  # scores are log-probabilities, not logits


def word_tokens(tokenizer: Any, word: str) -> list[int]:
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
        self.word_tokens = cache(partial(word_tokens, tokenizer))

    def fill(self, requests: Mapping[str, FillRequest]) -> Iterator[tuple[str, Filled]]:
        return with_oom_retry(self.network, requests, partial(self._fill, requests))

    def _fill(
        self, requests: Mapping[str, FillRequest], keys: Sequence[str]
    ) -> Iterator[tuple[str, Filled]]:
        sides = {key: self.split_at_mask(requests[key]) for key in keys}
        rows = [row for key in keys for row in self._rows(key, requests[key], *sides[key][:2])]
        waiting = Counter(row.key for row in rows)
        sums = {key: [0.0] * len(requests[key].words) for key in keys}
        for batch in in_batches(self.network, rows, lambda row: len(row.tokens)):
            for row, scores in zip(batch, self._run(batch), strict=True):
                key = row.key
                for (word, _), score in zip(row.targets, scores, strict=False):  # they are padded
                    sums[key][word] += score
                waiting[key] -= 1
                if not waiting[key]:
                    yield key, self._output(requests[key], sums[key], *sides[key])

    def split_at_mask(self, request: FillRequest) -> tuple[list[int], list[int], bool]:
        """Return the tokens before and after the mask, and whether the text lost its end."""
        pieces = list(map(self._escape, text_tokens(self.tokenizer, list(request.pieces))))
        masks = max(map(len, map(self.word_tokens, request.words))) if request.whole_word else 1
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

    def _escape(self, tokens: list[int]) -> list[int]:
        """Split special tokens into characters: SentencePiece finds <mask> in any text."""
        tokenizer, escaped = self.tokenizer, []
        special = {tokenizer.mask_token_id, tokenizer.pad_token_id, *self._opening, *self._closing}
        for token in tokens:
            if token in special:
                escaped += tokenizer.convert_tokens_to_ids(
                    [*tokenizer.convert_ids_to_tokens(token)]
                )
            else:
                escaped.append(token)
        return escaped

    def _rows(
        self, key: str, request: FillRequest, before: list[int], after: list[int]
    ) -> list[_Row]:
        """Build the sequences to run. Words that need the same sequence share it."""
        targets = defaultdict(list)
        for word, text in enumerate(request.words):
            subtokens = self.word_tokens(text)[: None if request.whole_word else 1]
            for filled, token in enumerate(subtokens):  # from left to right
                masks = [self.tokenizer.mask_token_id] * (len(subtokens) - filled)
                tokens = (*before, *subtokens[:filled], *masks, *after)
                targets[tokens, len(before) + filled].append((word, token))
        return [_Row(key, *masked, targets[masked], request.whole_word) for masked in targets]

    def _run(self, batch: Sequence[_Row]) -> list[list[float]]:
        network = self.network
        tokens = padded([row.tokens for row in batch], self.tokenizer.pad_token_id or 0)
        logits = network.logits(
            network.tensor(tokens),
            network.tensor([n * tokens.shape[1] + row.position for n, row in enumerate(batch)]),
            attention_mask=network.tensor(padded([[1] * len(row.tokens) for row in batch], 0)),
        )
        target_ids = padded([[token for _, token in row.targets] for row in batch], 0)
        scores = logits.gather(1, network.tensor(target_ids))
        if any(row.normalised for row in batch):
            normalised = network.tensor([[row.normalised] for row in batch])
            scores = scores - normalised * logits.logsumexp(-1, keepdim=True)
        require_finite(scores)
        return scores.tolist()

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
        subtokens = tuple(tuple(names(self.word_tokens(word))) for word in request.words)
        return Filled(prompt, tuple(sums), subtokens, truncated, request.whole_word)
