"""Answering requests through a server that is sent the tokens of a local run."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Protocol

from pagella.core.digests import draw
from pagella.core.replies import stop_position
from pagella.core.requests import (
    Generated,
    GenerateRequest,
    Output,
    Request,
    RollingRequest,
    RollingScore,
    Scored,
    ScoreRequest,
)
from pagella.core.workload import text_of
from pagella.models.encoding import Encoded, Encoder
from pagella.models.served.server import answer_concurrently


@dataclass
class Draft:
    """A reply while it is being written."""

    request: GenerateRequest
    prompt: Encoded
    end_of_turn: str | None
    end_of_turn_id: int | None
    tokens: list[int] = field(default_factory=list)
    text: str = ""

    @property
    def is_too_short(self) -> bool:
        return len(self.tokens) < self.request.decoding.min_tokens

    @property
    def remaining(self) -> int:
        """The tokens to ask for next: up to the least length, and then up to the most."""
        decoding = self.request.decoding
        limit = decoding.min_tokens if self.is_too_short else decoding.max_tokens
        return limit - len(self.tokens)

    @property
    def seed(self) -> int:
        return draw(self.request.seed, len(self.tokens))

    @property
    def stop(self) -> int | None:
        """Where the text ends, if it has a stop string outside a thought, or the end of turn."""
        thinking = self.prompt.context.starts_thinking
        return stop_position(self.text, self.request.decoding.stop, thinking, self.end_of_turn)

    @property
    def is_thinking(self) -> bool:
        """Whether a thought is open, so that a stop string written now would not count."""
        return (
            stop_position(self.text + "a\0", ("\0",), self.prompt.context.starts_thinking) is None
        )


class TokenApi(Protocol):
    """A server's routes that take and give tokens."""

    path: str  # how its outputs say that they were computed

    def logprobs(self, context: list[int], continuations: Sequence[list[int]]) -> list[float]:
        """Sum the log-probabilities of each continuation's tokens."""

    def write(self, draft: Draft) -> Iterator[tuple[list[int], bool]]:
        """Keep yielding the tokens that follow the draft, and whether the model ended there."""


class Engine:
    def __init__(
        self, client: TokenApi, encoder: Encoder, lock: AbstractContextManager[object] | None = None
    ) -> None:
        """`lock` guards a tokenizer that threads cannot share."""
        self._client, self.encoder, self._lock = client, encoder, lock or nullcontext()

    def answer(
        self, requests: Mapping[str, Request], concurrency: int
    ) -> Iterator[tuple[str, Output]]:
        """Answer in the order of the prompts, so that the server's cache reads a passage once."""
        ordered = dict(sorted(requests.items(), key=lambda pair: text_of(pair[1])))
        return answer_concurrently(self._answer_one, ordered, concurrency)

    def _answer_one(self, request: Request) -> Output:
        if isinstance(request, GenerateRequest):
            return self._generate(request)
        if isinstance(request, RollingRequest):
            return self._roll(request)
        assert isinstance(request, ScoreRequest)
        with self._lock:
            encoded = self.encoder.for_scoring(request.prompt, request.continuations)
        return self._score(request, encoded)

    def _score(self, request: ScoreRequest, encoded: Encoded) -> Scored:
        if encoded.window:  # each continuation leaves room for another part of the prompt
            logprobs = []
            for option in encoded.continuations:
                context = encoded.tokens[len(option) - 1 - encoded.window :]
                logprobs += self._client.logprobs(context, [option])
        else:
            logprobs = self._client.logprobs(encoded.tokens, encoded.continuations)
        scored = self.encoder.scored(encoded, logprobs, self._client.path)
        return replace(scored, prompt_tokens=len(encoded.tokens))

    def _roll(self, request: RollingRequest) -> RollingScore:
        with self._lock:
            document = self.encoder.for_rolling(request)
        logprobs = [self._client.logprobs(context, [ids])[0] for context, ids in document.windows]
        read = sum(len(context) + len(ids) for context, ids in document.windows)
        return replace(document.score(logprobs, self._client.path), prompt_tokens=read)

    def _generate(self, request: GenerateRequest) -> Generated:
        """Write a reply. If the server halts at a stop string in a thought, it is asked again."""
        encoder, limit = self.encoder, request.decoding.max_tokens
        with self._lock:
            prompt = encoder.for_writing(request.prompt, limit)
            draft = Draft(request, prompt, encoder.template.end_of_turn, encoder.end_of_turn_id)
        for tokens, has_ended in self._client.write(draft):
            draft.tokens += tokens
            with self._lock:
                draft.text = encoder.tokenizer.decode(
                    draft.tokens, clean_up_tokenization_spaces=False
                )
            is_finished = has_ended or draft.stop is not None
            if is_finished or len(draft.tokens) >= limit:
                break
        text, path = draft.text[: draft.stop], self._client.path
        reply = prompt.reply(text, len(draft.tokens), not is_finished, path)
        return replace(reply, prompt_tokens=len(prompt.tokens))
