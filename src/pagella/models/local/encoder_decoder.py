"""Scoring and generating with an encoder-decoder model."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from transformers.modeling_outputs import BaseModelOutput

from pagella.core.errors import InputError
from pagella.core.requests import Generated, GenerateRequest, Scored, ScoreRequest
from pagella.models.encoding import Context, Encoded, Encoder
from pagella.models.local.engine.batches import in_batches, padded, with_oom_retry
from pagella.models.local.engine.network import Network
from pagella.models.local.engine.routes import Route
from pagella.models.local.engine.scoring import read_logits
from pagella.models.local.generation import write
from pagella.models.local.generation.reply import Reply, replies_to
from pagella.models.window import check_vocabulary, window_of


class Seq2SeqEncoder(Encoder):
    """Encodes the prompt as a whole text, with its closing token, and each option as another."""

    def _encode_options(self, context: Context, continuations: Sequence[str]) -> Encoded:
        space = context.text[len(context.text.rstrip()) :]
        targets = self._tokens([space + option for option in continuations])
        if not all(targets):
            raise InputError("An empty text cannot be scored.")
        return replace(self._encode_prompt(context), continuations=targets)

    def _encode_prompt(self, context: Context) -> Encoded:
        [tokens] = self._encode(context, [context.text.rstrip()])
        return Encoded(context, tokens + self.closing or self._empty_context(), is_seq2seq=True)

    def _prompt_budget(self, max_tokens: int) -> int:
        return self.window


class EncoderDecoderModel:
    route = Route("plain")

    def __init__(
        self, module: Any, tokenizer: Any, max_length: int | None = None, bos: bool | None = None
    ) -> None:
        self.network = Network(module)
        check_vocabulary(self.network.module, tokenizer)
        window = window_of(self.network.module, tokenizer, max_length)
        self.encoder = Seq2SeqEncoder(tokenizer, window, bos)

    def score(self, requests: Mapping[str, ScoreRequest]) -> Iterator[tuple[str, Scored]]:
        encoded = {
            key: self.encoder.for_scoring(request.prompt, request.continuations)
            for key, request in requests.items()
        }

        def size(key: str) -> int:
            return len(encoded[key].tokens) + sum(map(len, encoded[key].continuations))

        def score(keys: Sequence[str]) -> Iterator[tuple[str, Scored]]:
            for batch in in_batches(self.network, keys, size):
                yield from zip(batch, self._score([encoded[key] for key in batch]), strict=True)

        return with_oom_retry(self.network, encoded, score)

    def generate(self, requests: Mapping[str, GenerateRequest]) -> Iterator[tuple[str, Generated]]:
        return ((reply.key, reply.output(path)) for reply, path in self.write(requests))

    def write(self, requests: Mapping[str, GenerateRequest]) -> Iterator[tuple[Reply, str]]:
        return write(self.network, self.route, replies_to(requests, self.encoder, self.network))

    def _score(self, batch: Sequence[Encoded]) -> Iterator[Scored]:
        """Encode each prompt once. Its options of one token share a row of the decoder."""
        network = self.network
        mask = network.tensor(padded([[1] * len(encoded.tokens) for encoded in batch], 0))
        with network.running():
            prompts = network.tensor(padded([encoded.tokens for encoded in batch], 0))
            states = network.module.get_encoder()(input_ids=prompts, attention_mask=mask)[0]

        targets = [(n, ids) for n, encoded in enumerate(batch) for ids in encoded.continuations]
        rows: dict[tuple[int, ...], int] = {}  # by prompt, and the tokens that the decoder reads
        row_numbers = [rows.setdefault((n, *tokens[:-1]), len(rows)) for n, tokens in targets]
        assert network.decoder_start is not None
        inputs = padded([[network.decoder_start, *tokens] for _, *tokens in rows], 0)
        owners = network.tensor([prompt for prompt, *_ in rows])
        spans = [
            row * inputs.shape[1] + np.arange(len(tokens))
            for row, (_, tokens) in zip(row_numbers, targets, strict=True)
        ]
        reads, positions = np.unique(np.concatenate(spans), return_inverse=True)
        logits = network.logits(
            None,
            network.tensor(reads),
            encoder_outputs=BaseModelOutput(states[owners.to(states.device)]),
            attention_mask=mask[owners],
            decoder_input_ids=network.tensor(inputs),
            use_cache=False,
        )
        target_ids = np.concatenate([tokens for _, tokens in targets])
        logprobs = iter(read_logits(network, logits, positions, target_ids)[:, 0].tolist())
        for encoded in batch:
            sums = [sum(next(logprobs) for _ in tokens) for tokens in encoded.continuations]
            yield self.encoder.scored(encoded, sums, self.route.path)
