"""Scoring and generating with a causal language model, or with an encoder and a causal decoder."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from transformers.modeling_outputs import BaseModelOutput

from pagella.core.errors import InputError
from pagella.core.requests import (
    Generated,
    GenerateRequest,
    RollingRequest,
    RollingScore,
    Scored,
    ScoreRequest,
)
from pagella.models.encoding import Context, Encoded, EncodedDocument, Encoder
from pagella.models.local.engine.network import Network
from pagella.models.local.engine.prefixes import pack
from pagella.models.local.engine.routes import WORTH_FUSING, Route, choose_route, fuse_if_worthwhile
from pagella.models.local.engine.scoring import Likelihood, Target, score_pass, tokens_in
from pagella.models.local.generation import write
from pagella.models.local.generation.continuous import decoding_fault
from pagella.models.local.generation.reply import Reply, replies_to
from pagella.models.local.loading import checked_window

_PASSES_OF_DOCUMENTS = 32  # tokenised at a time, so that memory does not grow with a corpus


class CausalModel:
    def __init__(
        self, module: Any, tokenizer: Any, max_length: int | None = None, bos: bool | None = None
    ) -> None:
        self.network = Network(module)
        window = checked_window(self.network.module, tokenizer, max_length)
        embedded = len(self.network.module.get_input_embeddings().weight)
        self.encoder = Encoder(tokenizer, window, bos, embedded)
        self.has_tried_fusing = False
        self.route = choose_route(self.network)

    @cached_property
    def writing_route(self) -> Route:
        if self.route.path == "tree" and (fault := decoding_fault(self.network)):
            return replace(self.route, path="plain", refused=(f"no tree: {fault}",))
        return self.route

    def score(self, requests: Mapping[str, ScoreRequest]) -> Iterator[tuple[str, Scored]]:
        targets: list[Target] = []
        keys: list[str] = []
        encodings = {}
        for key, request in requests.items():
            encoded = self.encoder.for_scoring(request.prompt, request.continuations)
            targets += _targets_of(encoded)
            keys += [key] * len(request.continuations)
            encodings[key] = replace(encoded, tokens=[])  # the targets hold them, packed

        network = self.network_for(tokens_in(targets))
        by_key: defaultdict[str, dict[int, Likelihood]] = defaultdict(dict)
        for index, likelihood, path in self.route.score(network, targets):
            key = keys[index]
            by_key[key][index] = likelihood
            if len(by_key[key]) == len(encodings[key].continuations):
                parts = [part for _, part in sorted(by_key.pop(key).items())]
                logprobs, explained = [part.logprob for part in parts], self.route.explained(path)
                scored = self.encoder.scored(encodings.pop(key), logprobs, explained)
                if requests[key].prompt.verbatim:
                    scored = replace(scored, greedy=tuple(part.greedy for part in parts))
                yield key, scored

    def roll(self, requests: Mapping[str, RollingRequest]) -> Iterator[tuple[str, RollingScore]]:
        documents, tokens = {}, 0
        for key, request in requests.items():
            documents[key] = self.encoder.for_rolling(request)
            tokens += sum(len(scored) for _, scored in documents[key].windows)
            if tokens >= _PASSES_OF_DOCUMENTS * self.network.pass_tokens:
                yield from self._roll(documents)
                documents, tokens = {}, 0
        yield from self._roll(documents)

    def _roll(self, documents: Mapping[str, EncodedDocument]) -> Iterator[tuple[str, RollingScore]]:
        targets, keys = [], []
        for key, document in documents.items():
            targets += [Target(pack(context + ids[:-1]), ids) for context, ids in document.windows]
            keys += [key] * len(document.windows)
            if not document.windows:
                yield key, document.score([], self.route.explained(self.route.path))
        network, logprobs = self.network_for(tokens_in(targets)), defaultdict(list)
        for index, likelihood, path in self.route.score(network, targets):
            key = keys[index]
            logprobs[key].append(likelihood.logprob)
            if len(logprobs[key]) == len(documents[key].windows):
                yield key, documents[key].score(logprobs[key], self.route.explained(path))

    def generate(self, requests: Mapping[str, GenerateRequest]) -> Iterator[tuple[str, Generated]]:
        for reply, path in self.write(requests):
            yield reply.key, reply.output(self.writing_route.explained(path))

    def write(self, requests: Mapping[str, GenerateRequest]) -> Iterator[tuple[Reply, str]]:
        replies = replies_to(requests, self.encoder, self.network)
        network = self.network_for(sum(reply.longest for reply in replies))
        return network.with_oom_retry(replies, partial(write, network, self.writing_route))

    def network_for(self, tokens: int) -> Network:
        if tokens >= WORTH_FUSING and not self.has_tried_fusing:
            self.network, self.has_tried_fusing = fuse_if_worthwhile(self.network, self.route), True
        return self.network


def _targets_of(encoded: Encoded) -> Sequence[Target]:
    if encoded.window:
        inputs = ([*encoded.tokens, *ids[:-1]][-encoded.window :] for ids in encoded.continuations)
        return list(map(Target, map(pack, inputs), encoded.continuations))
    context = pack(encoded.tokens)
    return [
        Target(context + pack(tokens[:-1]) if len(tokens) > 1 else context, tokens)
        for tokens in encoded.continuations
    ]


class _Seq2SeqEncoder(Encoder):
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


class EncoderDecoderModel(CausalModel):
    """Its decoder writes as a causal model does on the plain path. Only scoring differs."""

    route, has_tried_fusing = Route("plain"), True

    def __init__(
        self, module: Any, tokenizer: Any, max_length: int | None = None, bos: bool | None = None
    ) -> None:
        self.network = Network(module)
        window = checked_window(self.network.module, tokenizer, max_length)
        self.encoder = _Seq2SeqEncoder(tokenizer, window, bos)

    def score(self, requests: Mapping[str, ScoreRequest]) -> Iterator[tuple[str, Scored]]:
        encoded = {
            key: self.encoder.for_scoring(request.prompt, request.continuations)
            for key, request in requests.items()
        }

        def size(key: str) -> int:
            return len(encoded[key].tokens) + sum(map(len, encoded[key].continuations))

        def score(keys: Sequence[str]) -> Iterator[tuple[str, Scored]]:
            for batch in self.network.in_batches(keys, size):
                yield from zip(batch, self._score([encoded[key] for key in batch]), strict=True)

        return self.network.with_oom_retry(encoded, score)

    def _score(self, batch: Sequence[Encoded]) -> Iterator[Scored]:
        """Encode each prompt once. Its options of one token share a row of the decoder."""
        network, prompts = self.network, [encoded.tokens for encoded in batch]
        tokens, mask = network.padded(prompts), network.padding_mask(prompts)
        with network.running():
            states = network.module.get_encoder()(input_ids=tokens, attention_mask=mask)[0]

        targets = [(n, ids) for n, encoded in enumerate(batch) for ids in encoded.continuations]
        rows: dict[tuple[int, ...], int] = {}  # by prompt, and the tokens that the decoder reads
        width = max(len(ids) for _, ids in targets)
        ends = [rows.setdefault((n, *ids[:-1]), len(rows)) * width + len(ids) for n, ids in targets]
        owners = network.tensor([prompt for prompt, *_ in rows])
        likelihoods = score_pass(
            network,
            None,
            [ids for _, ids in targets],
            ends,
            encoder_outputs=BaseModelOutput(states[owners.to(states.device)]),
            attention_mask=mask[owners],
            decoder_input_ids=network.padded([[network.decoder_start, *ids] for _, *ids in rows]),
            use_cache=False,
        )
        logprobs = (likelihood.logprob for likelihood in likelihoods)
        for encoded in batch:
            sums = [next(logprobs) for _ in encoded.continuations]
            yield self.encoder.scored(encoded, sums, self.route.path)
