"""Choosing among continuations by the likeliest first tokens that a server lists."""

import math
from collections.abc import Iterable, Sequence
from itertools import combinations

from pagella.core.errors import InputError
from pagella.core.requests import Request, Scored, ScoreRequest

TopTokens = Sequence[tuple[bytes, float]]  # tokens with their log-probabilities
TOP_TOKENS = 20  # the most that OpenAI's protocol lists


def is_first_token(request: Request) -> bool:
    return isinstance(request, ScoreRequest) and request.first_token


def refuse_first_token(requests: Iterable[Request]) -> None:
    if any(map(is_first_token, requests)):
        raise InputError(
            "--method first-token is for servers that give no more: this model gives the exact "
            "probability of each whole answer with --method likelihood."
        )


def check_distinct(continuations: Sequence[str]) -> None:
    """Refuse continuations that no tokenizer's first token would tell apart."""
    for one, other in combinations(continuations, 2):
        shorter, longer = sorted([one.strip(), other.strip()], key=len)
        if longer.startswith(shorter) or shorter.split()[0] == longer.split()[0]:
            raise shared_start_error(one, other)


def shared_start_error(one: str, other: str) -> InputError:
    return InputError(
        f"{one.strip()[:40]!r} and {other.strip()[:40]!r} share their first token, which cannot "
        "tell them apart: choose words or letters that start differently, or use --method written."
    )


def score_by_top_tokens(prompt: str, continuations: Sequence[str], top: TopTokens) -> Scored:
    """Give each continuation the summed probability of the tokens that begin it and no other."""
    count = len(continuations)
    if not top:
        return Scored(prompt, (0.0,) * count, (1,) * count, undecided=True)
    spellings = [continuation.strip().encode() for continuation in continuations]
    exclusive: list[list[float]] = [[] for _ in continuations]
    possible: list[list[float]] = [[] for _ in continuations]  # with the tokens that it shares

    def begun_by(token: bytes) -> list[int]:
        start = token.strip()
        return [n for n, spelling in enumerate(spellings) if start and spelling.startswith(start)]

    for token, logprob in top:
        begun = begun_by(token)
        for number in begun:
            possible[number].append(logprob)
        if len(begun) == 1:
            exclusive[begun[0]].append(logprob)
    # Without the tokenizer, this is the sign that the model spells two answers alike at first.
    likeliest = max(top, key=lambda pair: pair[1])[0]
    alike = [continuations[number] for number in begun_by(likeliest) if not exclusive[number]]
    if len(alike) > 1:
        raise shared_start_error(*alike[:2])

    unlisted = min(logprob for _, logprob in top) - math.log(2)  # half as likely as the rarest
    logprobs = tuple(_logsumexp(values) if values else unlisted for values in exclusive)
    winner = logprobs.index(max(logprobs))
    rivals = [_logsumexp(values) for n, values in enumerate(possible) if values and n != winner]
    undecided = not exclusive[winner] or any(rival >= logprobs[winner] for rival in rivals)
    return Scored(prompt, logprobs, (1,) * count, undecided=undecided)


def _logsumexp(logprobs: Sequence[float]) -> float:
    highest = max(logprobs)
    return highest + math.log(sum(math.exp(logprob - highest) for logprob in logprobs))
