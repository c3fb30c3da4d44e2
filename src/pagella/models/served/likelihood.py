"""Scoring continuations from the log-probabilities that a server echoes for a prompt.

`text_offset` cannot say where a continuation starts: vLLM sums the lengths of decoded tokens,
BOS and halves of è included, and SGLang sends -1. So the context is also sent alone, and the
continuation starts where the two lists of tokens part, as it does for a local model.
"""

import math
from dataclasses import dataclass

from pagella.core.errors import InputError, PagellaError
from pagella.core.requests import Scored, ScoreRequest
from pagella.models.served.server import COMPLETIONS, RefusalError, Server

# SGLang refuses to write no token at all.
_ECHO = {"echo": True, "logprobs": 1, "max_tokens": 1, "temperature": 0}
# Decoded, two different parts of a character look alike.
_TOKEN_IDS = {"return_tokens_as_token_ids": True}
_PROBE = "Il gatto dorme sul", "Il gatto dorme sul divano"
_LONGEST_JOIN = 16  # tokens of a context that a continuation could spell anew


@dataclass(frozen=True)
class Echo:
    tokens: list[str]
    logprobs: list[float | None]  # the first token has none


def probe(server: Server, request: ScoreRequest) -> None:
    if request.prompt.chat:
        raise InputError(
            "This server gives log-probabilities for plain text at most: leave out --chat, "
            "or use --method first-token or --method written."
        )
    try:
        shorter, longer = (_echo(server, text).tokens for text in _PROBE)
    except RefusalError as refusal:
        doubt = ", unless -m or the URL's path is wrong" if refusal.status == 404 else ""
        raise _no_likelihood(server, f"it says {refusal.reason[:200]!r}{doubt}") from None
    if longer[: len(shorter)] != shorter or longer == shorter:
        raise _no_likelihood(server, "the tokens that it echoes are not just the prompt's")


def score(server: Server, request: ScoreRequest) -> Scored:
    context = request.prompt.plain()
    if not context.strip():
        raise InputError("A server cannot score a text after an empty prompt: use a local model.")
    # White space that ends the context is scored with the continuation.
    own = _echo(server, context.rstrip()).tokens
    joined = [_echo(server, context + each) for each in request.continuations]
    # Where a token spans the join, all options are scored from before it.
    shared = min(min(_common_length(own, echo.tokens), len(echo.tokens) - 1) for echo in joined)
    if shared < len(own) - _LONGEST_JOIN or any(echo.tokens == own for echo in joined):
        raise PagellaError(
            f"{server.url} read only part of the prompt: serve the model with a larger window."
        )
    logprobs = tuple(_total(server, echo.logprobs[shared:]) for echo in joined)
    lengths = tuple(len(echo.tokens) - shared for echo in joined)
    read = len(own) + sum(len(echo.tokens) for echo in joined)
    return Scored(context, logprobs, lengths, path="endpoint", prompt_tokens=read)


def _echo(server: Server, text: str) -> Echo:
    reply = server.ask(COMPLETIONS, {"prompt": text, **_ECHO}, _TOKEN_IDS)
    echoed, read = reply.choice.logprobs, reply.tokens_read
    tokens, logprobs = (echoed.tokens or [], echoed.token_logprobs or []) if echoed else ([], [])
    if not read or not len(tokens) == len(logprobs) == read + reply.tokens_written:
        raise _no_likelihood(server, "it ignores echo, or leaves tokens out")
    return Echo(tokens[:read], logprobs[:read])


def _common_length(first: list[str], second: list[str]) -> int:
    parting = (i for i, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(parting, min(len(first), len(second)))


def _total(server: Server, logprobs: list[float | None]) -> float:
    total = sum(math.nan if value is None else value for value in logprobs)
    if not math.isfinite(total):
        raise PagellaError(
            f"{server.url} gave a log-probability that is missing or not a number: "
            "if it runs in float16, serve the model in bfloat16 or float32."
        )
    return total


def _no_likelihood(server: Server, why: str) -> InputError:
    return InputError(
        f"{server.url} gives no log-probabilities of a prompt ({why}): use --method first-token "
        "or --method written, or serve the model with llama-server, vLLM or SGLang."
    )
