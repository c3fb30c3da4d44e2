"""Scoring words at the mask of a masked language model."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from pagella.core.errors import InputError
from pagella.core.requests import Filled, FillRequest
from pagella.models.encoding import text_tokens
from pagella.models.local.engine.network import Network, require_finite
from pagella.models.local.loading import checked_window


@dataclass(frozen=True)
class MaskedText:
    tokens: list[int]
    position: int  # of its one mask
    truncated: bool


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
        if tokenizer.mask_token_id is None:
            raise InputError(
                "The tokenizer has no mask token: name the right one with --tokenizer."
            )
        self.window = checked_window(self.network.module, tokenizer, max_length)
        wrapped = tokenizer(tokenizer.mask_token).input_ids
        middle = wrapped.index(tokenizer.mask_token_id)
        self._opening, self._closing = wrapped[:middle], wrapped[middle + 1 :]
        self.word_tokens = cache(partial(word_tokens, tokenizer))

    def fill(self, requests: Mapping[str, FillRequest]) -> Iterator[tuple[str, Filled]]:
        return self.network.with_oom_retry(requests, partial(self._fill, requests))

    def _fill(
        self, requests: Mapping[str, FillRequest], keys: Sequence[str]
    ) -> Iterator[tuple[str, Filled]]:
        texts = {key: self.encode(requests[key]) for key in keys}
        rows = [row for key in keys for row in self._rows(key, requests[key], texts[key])]
        waiting = Counter(row.key for row in rows)
        sums = {key: [0.0] * len(requests[key].words) for key in keys}
        for batch in self.network.in_batches(rows, lambda row: len(row.tokens)):
            for row, scores in zip(batch, self._run(batch), strict=True):
                key = row.key
                for (word, _), score in zip(row.targets, scores, strict=False):  # they are padded
                    sums[key][word] += score
                waiting[key] -= 1
                if not waiting[key]:
                    yield key, self._output(requests[key], texts[key], sums[key])

    def _output(self, request: FillRequest, text: MaskedText, sums: list[float]) -> Filled:
        names, prompt = self.tokenizer.convert_ids_to_tokens, self.tokenizer.decode(text.tokens)
        subtokens = tuple(tuple(names(self.word_tokens(word))) for word in request.words)
        return Filled(prompt, tuple(sums), subtokens, text.truncated, request.whole_word)

    def encode(self, request: FillRequest) -> MaskedText:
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
        return MaskedText([*before, self.tokenizer.mask_token_id, *after], len(before), excess > 0)

    def _escape(self, tokens: list[int]) -> list[int]:
        """Split special tokens into characters: SentencePiece finds <mask> in any text."""
        tokenizer, escaped = self.tokenizer, []
        special = {tokenizer.mask_token_id, tokenizer.pad_token_id, *self._opening, *self._closing}
        for token in tokens:
            if token in special:
                characters = list(tokenizer.convert_ids_to_tokens(token))
                escaped += tokenizer.convert_tokens_to_ids(characters)
            else:
                escaped.append(token)
        return escaped

    def _rows(self, key: str, request: FillRequest, text: MaskedText) -> list[_Row]:
        """Build the sequences to run. Words that need the same sequence share it."""
        targets = defaultdict(list)
        before, after = text.tokens[: text.position], text.tokens[text.position + 1 :]
        for word, spelling in enumerate(request.words):
            subtokens = self.word_tokens(spelling)[: None if request.whole_word else 1]
            for filled, token in enumerate(subtokens):  # from left to right
                masks = [self.tokenizer.mask_token_id] * (len(subtokens) - filled)
                tokens = (*before, *subtokens[:filled], *masks, *after)
                targets[tokens, len(before) + filled].append((word, token))
        return [_Row(key, *masked, targets[masked], request.whole_word) for masked in targets]

    def _run(self, batch: Sequence[_Row]) -> list[list[float]]:
        network, sequences = self.network, [row.tokens for row in batch]
        tokens = network.padded(sequences, self.tokenizer.pad_token_id or 0)
        reads = network.tensor([n * tokens.shape[1] + row.position for n, row in enumerate(batch)])
        logits = network.logits(tokens, reads, attention_mask=network.padding_mask(sequences))
        target_ids = network.padded([[token for _, token in row.targets] for row in batch])
        scores = logits.gather(1, target_ids)
        if any(row.normalised for row in batch):
            normalised = network.tensor([[row.normalised] for row in batch])
            scores = scores - normalised * logits.logsumexp(-1, keepdim=True)
        require_finite(scores)
        return scores.tolist()
