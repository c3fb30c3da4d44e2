"""Why two runs on one task differ, besides their models."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from pagella.core.errors import listing
from pagella.results.items import ScoredItem
from pagella.results.result import Result
from pagella.stats.metric import ACCURACY, ACCURACY_NORM

Pairs = Sequence[tuple[ScoredItem, ScoredItem]]
_TURN_MARK = re.compile(r"<[|｜][^<>\n]{1,40}[|｜]?>|\[/?INST\]|<(?:start|end)_of_turn>")
_DECODING = ("max_tokens", "temperature", "top_p", "beams", "repetition_penalty", "stop")
_ROUNDING = 0.01  # in a log-probability
_BEFORE, _AFTER = 25, 40  # characters shown around the first difference


@dataclass(frozen=True)
class Cause:
    cause: str
    items: int  # how many it touches
    detail: str


def causes(a: Result, b: Result, pairs: Pairs) -> list[Cause]:
    """`pairs` are the outcomes of the items that both have."""
    of_prompts = list(_of_prompts(a, b, pairs)) if a.has_prompts and b.has_prompts else []
    asking = [*of_prompts, *_of_choices(pairs), *_of_decoding(a, b, pairs)]
    found = [*_of_data(a, b, pairs), *asking, *_of_scoring(a, b, pairs)]
    if not asking and a.has_prompts and b.has_prompts:
        found += _of_models(pairs)
    return found


def _count(pairs: Pairs) -> int:
    return len({a.row for a, _ in pairs})


def _of_models(pairs: Pairs) -> Iterator[Cause]:
    def differ(a: ScoredItem, b: ScoredItem) -> bool:
        if a.logprobs and b.logprobs:
            gaps = (abs(a.logprobs[choice] - b.logprobs[choice]) for choice in a.logprobs)
            return a.prediction != b.prediction or max(gaps) > _ROUNDING
        return a.response != b.response if a.response is not None else a.prediction != b.prediction

    if changed := [pair for pair in pairs if differ(*pair)]:
        detail = "The prompts are identical, and only the models' outputs differ."
        yield Cause("model", _count(changed), detail)


def _of_data(a: Result, b: Result, pairs: Pairs) -> Iterator[Cause]:
    own_a, own_b = (len({each.row for each in r.items}) - _count(pairs) for r in (a, b))
    if own_a or own_b:
        yield Cause("data", own_a + own_b, f"Only a has {own_a:,} items, and only b {own_b:,}.")


def _of_prompts(a: Result, b: Result, pairs: Pairs) -> Iterator[Cause]:
    """Each item counts under the first cause that explains its prompts."""
    shots = [result.settings.get("shots", 0) for result in (a, b)]
    chats = {bool(result.settings.get("chat")) for result in (a, b) if not result.is_written}

    def cause(one: ScoredItem, other: ScoredItem) -> str:
        marks = ({*_TURN_MARK.findall(each.prompt)} for each in (one, other))
        if len(chats) > 1 or set.__ne__(*marks):
            return "chat template"
        if shots[0] != shots[1]:
            return "shots"
        if "truncated" in (*one.flags, *other.flags):
            return "truncation"
        # An example repeats the template, so other wording would show in the question too.
        same_question = one.prompt.rpartition("\n\n")[2] == other.prompt.rpartition("\n\n")[2]
        same_words = one.prompt.split() == other.prompt.split()
        same_system = a.settings.get("system") == b.settings.get("system")
        return (
            "shots" if shots[0] and same_question and same_system and not same_words else "prompt"
        )

    by_cause = defaultdict(list)
    for one, other in pairs:
        if one.prompt != other.prompt:
            by_cause[cause(one, other)].append((one, other))
    if shots[0] != shots[1] and by_cause.get("chat template"):
        by_cause["shots"] += by_cause["chat template"]
    for name, own in by_cause.items():
        counts = f"a has {shots[0]} and b {shots[1]}. " * (name == "shots" and len({*shots}) > 1)
        yield Cause(name, _count(own), counts + _first_difference(*own[0]))


def _first_difference(a: ScoredItem, b: ScoredItem) -> str:
    at = next(n for n, (x, y) in enumerate(zip_longest(a.prompt, b.prompt)) if x != y)
    one, other = (each.prompt[max(at - _BEFORE, 0) : at + _AFTER] for each in (a, b))
    return f"Row {a.row} first differs at character {at + 1:,}: a has {one!r}, and b {other!r}."


def _of_choices(pairs: Pairs) -> Iterator[Cause]:
    unlike = [(a, b) for a, b in pairs if {*(a.logprobs or ())} != {*(b.logprobs or ())}]
    for a, b in unlike[:1]:
        one, other = (
            f"scores {listing((repr(c[:30]) for c in each.logprobs), 4)}"
            if each.logprobs
            else "writes"
            for each in (a, b)
        )
        yield Cause("choices", _count(unlike), f"In row {a.row}, a {one}, and b {other}.")


def _of_decoding(a: Result, b: Result, pairs: Pairs) -> Iterator[Cause]:
    unlike = [name for name in _DECODING if a.settings.get(name) != b.settings.get(name)]
    changed = [(one, other) for one, other in pairs if one.response != other.response]
    if a.is_written and b.is_written and unlike and changed:
        told = (f"{name} {a.settings.get(name)!r} and {b.settings.get(name)!r}" for name in unlike)
        yield Cause("decoding", _count(changed), f"a and b have {'; '.join(told)}.")


def _of_scoring(a: Result, b: Result, pairs: Pairs) -> Iterator[Cause]:
    ours, theirs = a.headline.name, b.headline.name
    if ours != theirs:
        detail = f"The headline of a is {ours}, and that of b is {theirs}."
        touched = pairs
        if {ours, theirs} == {ACCURACY.name, ACCURACY_NORM.name}:
            detail += " accuracy_norm divides each choice's log-probability by its length."
            touched = [
                pair
                for pair in pairs
                if any(
                    i.answer_by(ACCURACY).correct != i.answer_by(ACCURACY_NORM).correct
                    for i in pair
                )
            ]
        yield Cause("metric", _count(touched), detail)
    same_reply = [(x, y) for x, y in pairs if x.response is not None and x.response == y.response]
    if misread := [(x, y) for x, y in same_reply if x.correct != y.correct]:
        x, y = misread[0]
        read = (
            f"{(each.prediction or '')[:40]!r} ({'right' if each.correct else 'wrong'})"
            for each in (x, y)
        )
        detail = "The same reply in row {} is read as {} in a, and {} in b.".format(x.row, *read)
        yield Cause("answer reading", _count(misread), detail)
