"""A model in a llama-server, whoever started it, asked with the tokens of a local run."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import combinations

from pagella.core.requests import GenerateRequest, Output, Prompt, Request, Scored, ScoreRequest
from pagella.models.encoding import Encoded, Encoder
from pagella.models.first_token import LISTED, check_distinct, shared_start, weigh
from pagella.models.served.llama.client import Client
from pagella.models.served.llama.scoring import Scorer
from pagella.models.served.llama.tokenizer import Tokenizer
from pagella.models.served.llama.writing import write
from pagella.models.served.pool import answered
from pagella.models.served.writing import refuse_beams

_PATH = "llama.cpp"


class Engine:
    def __init__(
        self, client: Client, chat_template: str, window: int, bos: bool | None = None
    ) -> None:
        self._client, self._scorer = client, Scorer(client)
        usable = min(window, client.properties.window - 1)  # the server keeps one place free
        self._encoder = Encoder(Tokenizer(client, chat_template), usable, bos)

    def check(self, requests: Iterable[Request]) -> None:
        for request in requests:
            if isinstance(request, GenerateRequest):
                refuse_beams(request.decoding)
            elif isinstance(request, ScoreRequest) and request.first_token:
                check_distinct(request.continuations)

    def answer(self, requests: Mapping[str, Request], at_once: int) -> Iterator[tuple[str, Output]]:
        """In the order of their prompts, so that the server's cache reads each passage once."""
        self.check(requests.values())
        ordered = dict(sorted(requests.items(), key=lambda each: _prompt(each[1]).plain()))
        # Each slot has a cache of its own, so scoring keeps to one.
        slots = self._client.properties.total_slots
        writes = next(iter(requests.values())).verb == "generate"
        return answered(self._output, ordered, min(at_once, slots) if writes else 1)

    def _output(self, request: Request) -> Output:
        if isinstance(request, GenerateRequest):
            encoded = self._encoder.for_writing(request.prompt, request.decoding.max_tokens)
            return write(self._client, request, encoded, self._encoder.template.end_of_turn, _PATH)
        assert isinstance(request, ScoreRequest)
        encoded = self._encoder.for_scoring(request.prompt, request.continuations)
        if request.first_token:
            return self._first_token(request, encoded)
        if encoded.window:  # each continuation leaves room for another part of the prompt
            logprobs = [
                self._scorer.logprobs(encoded.tokens[len(each) - 1 - encoded.window :], [each])[0]
                for each in encoded.continuations
            ]
        else:
            logprobs = self._scorer.logprobs(encoded.tokens, encoded.continuations)
        scored = self._encoder.scored(encoded, logprobs, _PATH)
        return replace(scored, prompt_tokens=len(encoded.tokens))

    def _first_token(self, request: ScoreRequest, encoded: Encoded) -> Scored:
        client, options = self._client, request.continuations
        # White space that all options start with is read, or it would be the likeliest token.
        tokens = list(encoded.tokens)
        for column in zip(*encoded.continuations, strict=False):
            if len(set(column)) > 1 or client.detokenize(column[:1]).strip():
                break
            tokens.append(column[0])
        for (one, first), (other, second) in combinations(zip(options, column, strict=True), 2):
            if first == second:
                raise shared_start(one, other)
        listed = [
            (bytes(each.spelling), each.logprob) for each in client.next_tokens(tokens, LISTED)
        ]
        logprobs, undecided = weigh(listed, options)
        return Scored(
            encoded.context.text,
            logprobs,
            tokens=(1,) * len(options),
            truncated=encoded.truncated,
            path=_PATH,
            undecided=undecided,
            prompt_tokens=len(tokens),
        )


def _prompt(request: Request) -> Prompt:
    assert isinstance(request, ScoreRequest | GenerateRequest)
    return request.prompt
