"""Find why two runs on one task differ, besides their models."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from pagella.core.errors import listing
from pagella.results.items import ScoredItem
from pagella.results.result import Result
from pagella.stats.metric import ACCURACY, ACCURACY_NORM

ItemPairs = Sequence[tuple[ScoredItem, ScoredItem]]  # the same items, as run a and run b had them
Names = tuple[str, str]  # of runs a and b
_TURN_MARK = re.compile(r"<[|｜][^<>\n]{1,40}[|｜]?>|\[/?INST\]|<(?:start|end)_of_turn>")
_DECODING = ("max_tokens", "temperature", "top_p", "beams", "repetition_penalty", "stop")
_ROUNDING = 0.01  # in a log-probability
_BEFORE, _AFTER = 25, 40  # characters shown around the first difference


@dataclass(frozen=True)
class Cause:
    cause: str
    items: int  # how many it touches
    detail: str


def find_causes(a: Result, b: Result, pairs: ItemPairs, names: Names) -> list[Cause]:
    causes, has_prompts = [], a.has_prompts and b.has_prompts
    only_a, only_b = (len(result.by_item) - _count(pairs) for result in (a, b))
    if only_a or only_b:
        detail = f"Only {names[0]} has {only_a:,} items, and only {names[1]} {only_b:,}."
        causes.append(Cause("data", only_a + only_b, detail))
    in_requests = list(_in_prompts(a, b, pairs, names)) if has_prompts else []
    in_requests += _in_options(a, b, pairs, names)
    causes += [*in_requests, *_in_scoring(a, b, pairs, names)]
    if has_prompts and not in_requests and (changed := [p for p in pairs if _outputs_differ(*p)]):
        detail = "The prompts are identical, and only the models' outputs differ."
        causes.append(Cause("model", _count(changed), detail))
    return causes


def _count(pairs: ItemPairs) -> int:
    return len({item.row for item, _ in pairs})


def _outputs_differ(x: ScoredItem, y: ScoredItem) -> bool:
    if x.logprobs and y.logprobs:
        gaps = (abs(x.logprobs[choice] - y.logprobs[choice]) for choice in x.logprobs)
        return x.prediction != y.prediction or max(gaps) > _ROUNDING
    return x.response != y.response if x.response is not None else x.prediction != y.prediction


def _in_prompts(a: Result, b: Result, pairs: ItemPairs, names: Names) -> Iterator[Cause]:
    """Count each item under the first cause that explains its two prompts."""
    shots_a, shots_b = (result.settings.get("shots", 0) for result in (a, b))
    chats = {bool(result.settings.get("chat")) for result in (a, b) if not result.is_written}
    same_system = a.settings.get("system") == b.settings.get("system")

    def cause(x: ScoredItem, y: ScoredItem) -> str:
        if len(chats) > 1 or {*_TURN_MARK.findall(x.prompt)} != {*_TURN_MARK.findall(y.prompt)}:
            return "chat template"
        if shots_a != shots_b:
            return "shots"
        if "truncated" in (*x.flags, *y.flags):
            return "truncation"
        # An example repeats the template, so other wording would show in the question too.
        same_question = x.prompt.rpartition("\n\n")[2] == y.prompt.rpartition("\n\n")[2]
        same_words = x.prompt.split() == y.prompt.split()
        return "shots" if shots_a and same_question and same_system and not same_words else "prompt"

    by_cause = defaultdict(list)
    for x, y in pairs:
        if x.prompt != y.prompt and x.turn <= 1:  # a later turn holds each model's own replies
            by_cause[cause(x, y)].append((x, y))
    if shots_a != shots_b and by_cause.get("chat template"):
        by_cause["shots"] += by_cause["chat template"]
    for name, affected in by_cause.items():
        x, y = affected[0]
        at = next(n for n, chars in enumerate(zip_longest(x.prompt, y.prompt)) if len({*chars}) > 1)
        one, two = (item.prompt[max(at - _BEFORE, 0) : at + _AFTER] for item in (x, y))
        texts = f"{names[0]} has {one!r}, and {names[1]} {two!r}"
        detail = f"Row {x.row} first differs at character {at + 1:,}: {texts}."
        if name == "shots" and shots_a != shots_b:
            detail = f"{names[0]} has {shots_a} and {names[1]} {shots_b}. {detail}"
        yield Cause(name, _count(affected), detail)


def _in_options(a: Result, b: Result, pairs: ItemPairs, names: Names) -> Iterator[Cause]:
    """Find differences in the choices that were scored, and in the settings of decoding."""

    def request(item: ScoredItem) -> str:
        choices = listing((repr(choice[:30]) for choice in item.logprobs or ()), 4)
        return f"scores {choices}" if choices else "writes"

    if affected := [(x, y) for x, y in pairs if {*(x.logprobs or ())} != {*(y.logprobs or ())}]:
        x, y = affected[0]
        detail = f"In row {x.row}, {names[0]} {request(x)}, and {names[1]} {request(y)}."
        yield Cause("choices", _count(affected), detail)
    values = ((name, a.settings.get(name), b.settings.get(name)) for name in _DECODING)
    settings = [f"{name} {in_a!r} and {in_b!r}" for name, in_a, in_b in values if in_a != in_b]
    changed = [(x, y) for x, y in pairs if x.response != y.response]
    if a.is_written and b.is_written and settings and changed:
        yield Cause(
            "decoding", _count(changed), f"{' and '.join(names)} have {'; '.join(settings)}."
        )


def _in_scoring(a: Result, b: Result, pairs: ItemPairs, names: Names) -> Iterator[Cause]:
    def depends_on_length(item: ScoredItem) -> bool:
        return item.answer_by(ACCURACY).correct != item.answer_by(ACCURACY_NORM).correct

    def read(item: ScoredItem) -> str:
        return f"{(item.prediction or '')[:40]!r} ({'right' if item.correct else 'wrong'})"

    if a.headline.name != b.headline.name:
        detail = f"{names[0]} leads with {a.headline.name}, and {names[1]} with {b.headline.name}."
        affected = pairs
        if {a.headline.name, b.headline.name} == {ACCURACY.name, ACCURACY_NORM.name}:
            detail += " accuracy_norm divides each choice's log-probability by its length."
            affected = [pair for pair in pairs if any(map(depends_on_length, pair))]
        yield Cause("metric", _count(affected), detail)
    same_reply = [(x, y) for x, y in pairs if x.response and x.response == y.response]
    if misread := [(x, y) for x, y in same_reply if {x.correct, y.correct} == {True, False}]:
        x, y = misread[0]
        readings = f"{read(x)} in {names[0]}, and {read(y)} in {names[1]}"
        detail = f"The same reply in row {x.row} is read as {readings}."
        yield Cause("answer reading", _count(misread), detail)
