"""Scoring and generating with a causal language model."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from pagella.core.requests import Generated, GenerateRequest, Scored, ScoreRequest
from pagella.models.encoding import Encoded, Encoder
from pagella.models.local.engine.network import Network
from pagella.models.local.engine.prefixes import pack
from pagella.models.local.engine.routes import WORTH_FUSING, Route, choose_route, fuse_if_worthwhile
from pagella.models.local.engine.scoring import Target, tokens_in
from pagella.models.local.generation import write
from pagella.models.local.generation.continuous import decoding_agrees
from pagella.models.local.generation.reply import Reply, replies_to
from pagella.models.window import check_vocabulary, window_of


class CausalModel:
    def __init__(
        self, module: Any, tokenizer: Any, max_length: int | None = None, bos: bool | None = None
    ) -> None:
        self.network = Network(module)
        check_vocabulary(self.network.module, tokenizer)
        window = window_of(self.network.module, tokenizer, max_length)
        embedded = len(self.network.module.get_input_embeddings().weight)
        self.encoder = Encoder(tokenizer, window, bos, embedded)
        self.has_tried_fusing = False
        self.route = choose_route(self.network)

    @cached_property
    def writing_route(self) -> Route:
        is_sound = self.route.path != "tree" or decoding_agrees(self.network)
        return self.route if is_sound else replace(self.route, path="plain")

    def score(self, requests: Mapping[str, ScoreRequest]) -> Iterator[tuple[str, Scored]]:
        targets: list[Target] = []
        keys: list[str] = []
        encodings = {}
        for key, request in requests.items():
            encoded = self.encoder.for_scoring(request.prompt, request.continuations)
            targets += targets_of(encoded)
            keys += [key] * len(request.continuations)
            encodings[key] = replace(encoded, tokens=[])  # the targets hold them, packed

        network = self.network_for(tokens_in(targets))
        logprobs_by_key: defaultdict[str, dict[int, float]] = defaultdict(dict)
        for index, likelihood, path in self.route.score(network, targets):
            key = keys[index]
            logprobs_by_key[key][index] = likelihood.logprob
            if len(logprobs_by_key[key]) == len(encodings[key].continuations):
                logprobs = [logprob for _, logprob in sorted(logprobs_by_key.pop(key).items())]
                yield key, self.encoder.scored(encodings.pop(key), logprobs, path)

    def generate(self, requests: Mapping[str, GenerateRequest]) -> Iterator[tuple[str, Generated]]:
        return ((reply.key, reply.output(path)) for reply, path in self.write(requests))

    def write(self, requests: Mapping[str, GenerateRequest]) -> Iterator[tuple[Reply, str]]:
        replies = replies_to(requests, self.encoder, self.network)
        network = self.network_for(sum(reply.longest for reply in replies))
        return write(network, self.writing_route, replies)

    def network_for(self, tokens: int) -> Network:
        if tokens >= WORTH_FUSING and not self.has_tried_fusing:
            self.network, self.has_tried_fusing = fuse_if_worthwhile(self.network, self.route), True
        return self.network


def targets_of(encoded: Encoded) -> Sequence[Target]:
    if encoded.window:
        inputs = ([*encoded.tokens, *ids[:-1]][-encoded.window :] for ids in encoded.continuations)
        return list(map(Target, map(pack, inputs), encoded.continuations))
    context = pack(encoded.tokens)
    return [
        Target(context + pack(tokens[:-1]) if len(tokens) > 1 else context, tokens)
        for tokens in encoded.continuations
    ]
