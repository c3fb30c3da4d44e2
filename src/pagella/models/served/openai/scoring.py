"""Scoring options by a prompt's echoed log-probabilities, or by a reply's likeliest first tokens.

`text_offset` cannot say where a continuation starts: vLLM sums the lengths of decoded tokens,
BOS and halves of è included, and SGLang sends -1. So the context is also sent alone, and the
continuation starts where the two lists of tokens part, as it does for a local model.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import takewhile

from pagella.core.errors import InputError, PagellaError
from pagella.core.requests import Decoding, GenerateRequest, Scored, ScoreRequest
from pagella.models.first_token import TOP_TOKENS, score_by_top_tokens
from pagella.models.served.openai.api import COMPLETIONS, OpenAIApi, Reply
from pagella.models.served.openai.generation import Generator, probe_request, prompt_as_sent
from pagella.models.served.server import RefusalError

# SGLang refuses to write no token at all.
_ECHO = {"echo": True, "logprobs": 1, "max_tokens": 1, "temperature": 0}
# Decoded, two different parts of a character look alike.
_TOKEN_IDS = {"return_tokens_as_token_ids": True}
_PROBE = "Il gatto dorme sul", "Il gatto dorme sul divano"
_LONGEST_JOIN = 16  # tokens of a context that a continuation could spell anew
_FEW_TOP_TOKENS = 5  # the limit of some hosted APIs, and of OpenAI's plain completions
_ONE_TOKEN = Decoding(max_tokens=1)


def likelihood_scorer(api: OpenAIApi, request: ScoreRequest) -> Callable[[ScoreRequest], Scored]:
    """Return the function that scores by echo, or refuse a server that does not echo."""
    if request.prompt.chat:
        raise InputError(
            "This server gives log-probabilities for plain text at most: leave out --chat, "
            "or use --method first-token or --method written."
        )
    try:
        shorter, longer = (_echo(api, text)[0] for text in _PROBE)
    except RefusalError as refusal:
        doubt = ", unless -m or the URL's path is wrong" if refusal.status == 404 else ""
        raise _unsupported_error(api, f"it says {refusal.reason[:200]!r}{doubt}") from None
    if longer[: len(shorter)] != shorter or longer == shorter:
        raise _unsupported_error(api, "the tokens that it echoes are not just the prompt's")
    return partial(_score_by_echo, api)


def _score_by_echo(api: OpenAIApi, request: ScoreRequest) -> Scored:
    context = request.prompt.plain()
    if not context.strip():
        raise InputError("A server cannot score a text after an empty prompt: use a local model.")
    # White space that ends the context is scored with the continuation.
    alone, _ = _echo(api, context.rstrip())
    echoes = [_echo(api, context + option) for option in request.continuations]
    joined = [tokens for tokens, _ in echoes]
    # Where a token spans the join, all options are scored from before it.
    columns = zip(alone, *(tokens[:-1] for tokens in joined), strict=False)
    shared = len(list(takewhile(lambda column: len(set(column)) == 1, columns)))
    if shared < len(alone) - _LONGEST_JOIN or alone in joined:
        raise PagellaError(
            f"{api.url} read only part of the prompt: serve the model with a larger window."
        )
    totals = tuple(_sum_logprobs(api, logprobs[shared:]) for _, logprobs in echoes)
    lengths = tuple(len(tokens) - shared for tokens in joined)
    prompt_tokens = len(alone) + sum(map(len, joined))
    return Scored(context, totals, lengths, path="endpoint", prompt_tokens=prompt_tokens)


def _echo(api: OpenAIApi, text: str) -> tuple[list[str], list[float | None]]:
    """Get a text's tokens and their log-probabilities. The first token has none."""
    reply = api.complete(COMPLETIONS, {"prompt": text, **_ECHO}, _TOKEN_IDS)
    tokens, logprobs, count = reply.tokens or [], reply.token_logprobs or [], reply.prompt_tokens
    if not count or not len(tokens) == len(logprobs) == count + (reply.completion_tokens or 0):
        raise _unsupported_error(api, "it ignores echo, or leaves tokens out")
    return tokens[:count], logprobs[:count]


def _sum_logprobs(api: OpenAIApi, logprobs: list[float | None]) -> float:
    total = sum(math.nan if value is None else value for value in logprobs)
    if not math.isfinite(total):
        raise PagellaError(
            f"{api.url} gave a log-probability that is missing or not a number: "
            "if it runs in float16, serve the model in bfloat16 or float32."
        )
    return total


def _unsupported_error(api: OpenAIApi, reason: str) -> InputError:
    return InputError(
        f"{api.url} gives no log-probabilities of a prompt ({reason}): use --method first-token "
        "or --method written, or serve the model with llama-server, vLLM or SGLang."
    )


def first_token_scorer(api: OpenAIApi, request: ScoreRequest) -> Callable[[ScoreRequest], Scored]:
    """Find how to turn thinking off, and how many first tokens the server will list."""
    trial = probe_request(GenerateRequest(request.prompt, _ONE_TOKEN))
    is_plain = request.prompt.chat is False
    generator = Generator(api, {}) if is_plain else Generator.find_switch(api, trial, False)
    if generator is None:
        raise InputError(
            f"The model at {api.url} always thinks first, so its first token is no answer: "
            "use --method written."
        )
    for count in (TOP_TOKENS, _FEW_TOP_TOKENS):
        try:
            if len(_list_first_tokens(generator, count, trial).top_tokens) > 1:
                return partial(_score_first_token, generator, count)
            reason = "it lists none"
            break
        except RefusalError as refusal:
            reason = f"it says {refusal.reason[:200]!r}"
    raise InputError(f"{api.url} gives no top_logprobs ({reason}): use --method written.")


def _score_first_token(generator: Generator, count: int, request: ScoreRequest) -> Scored:
    one_token = GenerateRequest(request.prompt, _ONE_TOKEN)
    reply = _list_first_tokens(generator, count, one_token)
    # A model may end its reply at once. If it wrote, the server has left the list out.
    if not reply.top_tokens and reply.raw_text.strip("\ufffd"):
        raise InputError(
            f"{generator.api.url} gave no top_logprobs this time: use --method written."
        )
    prompt, prompt_tokens = prompt_as_sent(request.prompt), reply.prompt_tokens or 0
    scored = score_by_top_tokens(prompt, request.continuations, reply.top_tokens)
    truncated = generator.was_truncated(one_token, prompt_tokens)
    return replace(scored, truncated=truncated, path="endpoint", prompt_tokens=prompt_tokens)


def _list_first_tokens(generator: Generator, count: int, request: GenerateRequest) -> Reply:
    if request.prompt.chat is False:
        return generator.complete(request, max_tokens=1, logprobs=count)
    return generator.complete(request, max_tokens=1, logprobs=True, top_logprobs=count)
