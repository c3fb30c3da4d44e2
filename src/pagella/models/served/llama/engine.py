"""Answering requests with any llama-server, which is sent the tokens of a local run."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import combinations

from pagella.core.digests import draw
from pagella.core.replies import stop_position
from pagella.core.requests import Generated, GenerateRequest, Output, Request, Scored, ScoreRequest
from pagella.core.workload import text_of
from pagella.models.encoding import Encoded, Encoder
from pagella.models.first_token import TOP_TOKENS, score_by_top_tokens, shared_start_error
from pagella.models.served.llama.client import LlamaApi
from pagella.models.served.llama.tokenizer import Tokenizer
from pagella.models.served.server import InternalServerError, answer_concurrently

_PATH = "llama.cpp"  # how an output was computed


class Engine:
    def __init__(
        self, client: LlamaApi, template: str, window: int, bos: bool | None = None
    ) -> None:
        self._client = client
        usable = min(window, client.properties.window - 1)  # the server keeps one place free
        self._encoder = Encoder(Tokenizer(client, template), usable, bos)

    def answer(
        self, requests: Mapping[str, Request], concurrency: int
    ) -> Iterator[tuple[str, Output]]:
        """Answer in the order of the prompts, so that the server's cache reads a passage once."""
        ordered = dict(sorted(requests.items(), key=lambda pair: text_of(pair[1])))
        # Each slot has a cache of its own, so scoring keeps to one.
        is_scoring = next(iter(requests.values())).verb == "score"
        slots = 1 if is_scoring else min(concurrency, self._client.properties.total_slots)
        return answer_concurrently(self._answer_one, ordered, slots)

    def _answer_one(self, request: Request) -> Output:
        if isinstance(request, GenerateRequest):
            return self._generate(request)
        assert isinstance(request, ScoreRequest)
        encoded = self._encoder.for_scoring(request.prompt, request.continuations)
        if request.first_token:
            return self._score_first_token(request, encoded)
        if encoded.window:  # each continuation leaves room for another part of the prompt
            logprobs = []
            for option in encoded.continuations:
                context = encoded.tokens[len(option) - 1 - encoded.window :]
                logprobs += self._client.logprobs(context, [option])
        else:
            logprobs = self._client.logprobs(encoded.tokens, encoded.continuations)
        scored = self._encoder.scored(encoded, logprobs, _PATH)
        return replace(scored, prompt_tokens=len(encoded.tokens))

    def _score_first_token(self, request: ScoreRequest, encoded: Encoded) -> Scored:
        client, options = self._client, request.continuations
        # White space that all options start with is read, or it would be the likeliest token.
        tokens = list(encoded.tokens)
        for column in zip(*encoded.continuations, strict=False):
            if len(set(column)) > 1 or client.detokenize(column[:1]).strip():
                break
            tokens.append(column[0])
        for (one, first), (other, second) in combinations(zip(options, column, strict=True), 2):
            if first == second:
                raise shared_start_error(one, other)
        candidates = client.next_tokens(tokens, TOP_TOKENS)
        top = [(bytes(candidate.utf8), candidate.logprob) for candidate in candidates]
        scored = score_by_top_tokens(encoded.context.text, options, top)
        return replace(scored, truncated=encoded.truncated, path=_PATH, prompt_tokens=len(tokens))

    def _generate(self, request: GenerateRequest) -> Generated:
        """Write a reply. If the server halts at a stop string in a thought, it is asked again."""
        client, decoding = self._client, request.decoding
        prompt = self._encoder.for_writing(request.prompt, decoding.max_tokens)
        end_of_turn = self._encoder.template.end_of_turn
        endings = [end_of_turn] if end_of_turn else []
        tokens: list[int] = []
        text, stop, ended, stepwise = "", None, False, False
        while not ended and len(tokens) < decoding.max_tokens:
            too_short = len(tokens) < decoding.min_tokens
            remaining = (decoding.min_tokens if too_short else decoding.max_tokens) - len(tokens)
            try:
                completion = client.complete(
                    prompt.tokens + tokens,
                    n_predict=1 if stepwise else remaining,
                    stop=[""] if stepwise else [*decoding.stop, *endings],
                    preserved_tokens=endings,  # or a special token has no text to match `stop`
                    ignore_eos=too_short,
                    temperature=decoding.temperature,
                    top_p=decoding.top_p,
                    repeat_penalty=decoding.repetition_penalty,
                    repeat_last_n=len(prompt.tokens) + decoding.max_tokens,
                    seed=draw(request.seed, len(tokens)),
                )
            except InternalServerError as error:
                # The server fails on a reply that is not UTF-8, as a weak or damaged model writes.
                # That is taken a token at a time, with an empty stop string that hides its text.
                if stepwise or "Failed to parse" not in str(error):
                    raise
                stepwise = True
                continue
            ended = completion.stop_type == "eos"
            tokens += completion.tokens[:-1] if ended else completion.tokens
            text = client.detokenize(tokens)
            stop = stop_position(text, decoding.stop, prompt.context.starts_thinking, end_of_turn)
            ended |= stop is not None
        reply = prompt.reply(text[:stop], len(tokens), not ended, _PATH)
        return replace(reply, prompt_tokens=len(prompt.tokens))
