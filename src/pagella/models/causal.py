"""A causal model's two verbs: score and generate."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pagella.core.requests import Generated, GenerateRequest, Scored, ScoreRequest
from pagella.models.encoding import Encoded, Encoder
from pagella.models.engine.network import Network
from pagella.models.engine.prefixes import pack
from pagella.models.engine.routes import choose_route
from pagella.models.engine.scoring import Likelihood, Target
from pagella.models.generation import write
from pagella.models.generation.reply import Reply
from pagella.models.window import check_vocabulary, window_of


class CausalModel:
    def __init__(self, module: Any, tokenizer: Any, max_length: int | None = None) -> None:
        self.network = Network(module)
        check_vocabulary(self.network.module, tokenizer)
        self.encoder = Encoder(tokenizer, window_of(self.network.module, tokenizer, max_length))
        self.route = choose_route(self.network)

    def score(self, requests: Mapping[str, ScoreRequest]) -> Iterator[tuple[str, Scored]]:
        targets: list[Target] = []
        owners: list[str] = []
        contexts = {}
        for key, request in requests.items():
            encoded = self.encoder.for_scoring(request.prompt, request.continuations)
            own = range(len(targets), len(targets) + len(request.continuations))
            contexts[key] = (encoded.context.text, encoded.truncated, own)
            targets += targets_of(encoded)
            owners += [key] * len(own)

        found: defaultdict[str, dict[int, Likelihood]] = defaultdict(dict)
        for index, likelihood, path in self.route.score(self.network, targets):
            key = owners[index]
            found[key][index] = likelihood
            prompt, truncated, own = contexts[key]
            if len(found[key]) == len(own):
                likelihoods = found.pop(key)
                logprobs = tuple(likelihoods[index].logprob for index in own)
                lengths = tuple(len(targets[index].tokens) for index in own)
                yield key, Scored(prompt, logprobs, lengths, truncated, path)

    def generate(self, requests: Mapping[str, GenerateRequest]) -> Iterator[tuple[str, Generated]]:
        tokenizer, endings = self.encoder.tokenizer, self._endings()
        prompts: dict[object, Encoded] = {}  # a hundred samples may share one
        replies = []
        for key, request in requests.items():
            same = request.prompt, request.decoding.max_tokens
            if same not in prompts:
                prompts[same] = self.encoder.for_writing(*same)
            replies.append(Reply(key, request, prompts[same], tokenizer, endings))
        for reply, path in write(self.network, self.route, replies):
            yield reply.key, reply.output(path)

    def _endings(self) -> frozenset[int]:
        """The one thing taken from the checkpoint's generation_config.json."""
        stated = self.network.module.generation_config.eos_token_id
        tokens = [*(stated if isinstance(stated, list) else [stated])]
        tokens.append(self.encoder.tokenizer.eos_token_id)
        size = self.network.config.vocab_size
        return frozenset(token for token in tokens if token is not None and token < size)


def targets_of(encoded: Encoded) -> Sequence[Target]:
    context = pack(encoded.tokens)
    return [
        Target(context + pack(tokens[:-1]) if len(tokens) > 1 else context, tokens)
        for tokens in encoded.continuations
    ]
