"""Say how a model fails: by guessing, by favouring one answer, or by replies that go astray."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np

from pagella.core.errors import listing
from pagella.report.diagnosis.answers import RunAnswers
from pagella.report.formatting import number, shortened
from pagella.results.items import ScoredItem

GUESSING, ONE_ANSWER = "guessing", "one answer"
# What happened to the answers with each flag, and any remedy.
_FLAGS = {
    "cut off": ("cut off", "raise --max-tokens"),
    "unreadable": ("unreadable", "--ask-again asks for the answer alone"),
    "wrong language": ("in the wrong language", ""),
    "empty": ("empty", ""),
    "copied": ("copied from an example", ""),
    "blocked": ("blocked by the server", ""),
    "truncated": ("given to only part of the prompt", "it is too long for the model"),
}
_NOTABLE = 0.05  # as a share of the answers that went wrong
_FEWEST_ITEMS = 10
_EXCESS = 0.2  # of an answer's share over that of the golds, to be a favourite
_CLEAR = 3.0  # standard errors, since the commonest answer was picked from several


@dataclass(frozen=True)
class Failure:
    run: RunAnswers
    kind: str  # GUESSING, ONE_ANSWER or a flag
    share: float | None  # of the answers that the sentence speaks of
    sentence: str
    discreet: str = (
        ""  # the sentence without a favourite answer that is an item's or a reply's text
    )

    def as_row(self) -> dict[str, Any]:
        return {"kind": self.kind, "share": self.share, "sentence": self.sentence}


def find_failures(runs: Sequence[RunAnswers]) -> list[Failure]:
    """List each run's failures. The runs that may be guessing share one sentence."""
    guessers = [run for run in runs if _may_be_guessing(run)]
    failures = [Failure(run, GUESSING, None, _guessing_sentence(guessers)) for run in guessers]
    return failures + [failure for run in runs for failure in (*_favourites(run), *_flagged(run))]


def _may_be_guessing(run: RunAnswers) -> bool:
    low, chance = run.headline.estimate.low, run.result.chance(run.headline)
    return bool(chance and low is not None and low <= chance < run.headline.metric.best)


def _guessing_sentence(runs: Sequence[RunAnswers]) -> str:
    first, names = runs[0], listing((run.name for run in runs), 5)
    scores = listing((number(run.headline.estimate.value, 2) for run in runs), 5)
    return (
        f"{names} {'are' if runs[1:] else 'is'} not clearly better than guessing: "
        f"{first.headline.name} {scores}, where chance is "
        f"{number(first.result.chance(first.headline), 2)}."
    )


def _favourites(run: RunAnswers) -> Iterator[Failure]:
    """Look among the lettered questions, and among the others of each label."""
    alike = defaultdict(list)
    for items, answers in zip(run.items, run.answers, strict=True):
        gold, label = items[0].gold or "", run.result.label_of(items[0])
        alike[label, len(gold) == 1 and gold.isupper()].append((items, answers))
    has_labels = len({label for label, _ in alike}) > 1
    for (label, is_lettered), pairs in alike.items():
        by_item, by_answer = zip(*pairs, strict=True)
        if not (favourite := _favourite(by_item, by_answer)):
            continue
        answer, given, as_gold = favourite
        lettered = "lettered " if is_lettered and len(alike) > 1 and not label else ""
        start = f"For {label}, {run.name}" if has_labels else run.name
        end = f"to {given:.0%} of the {len(by_item):,} {lettered}items"
        end += f", though it is the gold of {as_gold:.0%}." if by_item[0][0].gold else "."
        is_public = bool(label) or (is_lettered and len(answer) == 1)
        sentence = f"{start} answers {answer if is_public else f'“{shortened(answer, 60)}”'} {end}"
        discreet = "" if is_public else f"{start} gives one and the same answer {end}"
        yield Failure(run, ONE_ANSWER, given, sentence, discreet)


def _favourite(
    by_item: Sequence[Sequence[ScoredItem]], answers: Sequence[Sequence[str | None]]
) -> tuple[str, float, float] | None:
    """Find an answer that is given far more often than it is the gold, with those two shares."""
    surplus = Counter(answer for of_item in answers for answer in of_item if answer)
    surplus.subtract(Counter(item.gold for items in by_item for item in items if item.gold))
    [(answer, count)] = surplus.most_common(1) or [("", 0)]
    if len(by_item) < _FEWEST_ITEMS or count < _EXCESS * sum(map(len, answers)):
        return None
    given = np.array([of_item.count(answer) / len(of_item) for of_item in answers])
    as_gold = np.array([fmean(item.gold == answer for item in items) for items in by_item])
    excess = given - as_gold
    is_clear = excess.sum() >= _CLEAR * np.linalg.norm(excess)
    return (answer, float(given.mean()), float(as_gold.mean())) if is_clear else None


def _flagged(run: RunAnswers) -> Iterator[Failure]:
    """Count flags among the wrong answers or, where none is simply wrong, among all."""
    items, is_binary = run.result.items, run.metric.is_binary
    if not any(item.flags for item in items):
        return
    wrong = [item for item in items if not (is_binary and item.answer_by(run.metric).correct)]
    counts = Counter(flag for item in wrong for flag in item.flags if flag in _FLAGS)
    for flag, count in counts.most_common():
        if count >= _NOTABLE * len(wrong):
            words, remedy = _FLAGS[flag]
            sentence = (
                f"Of {run.name}'s {len(wrong):,} {'wrong ' if is_binary else ''}"
                f"{'answer' if len(wrong) == 1 else 'answers'}, {count:,} "
                f"{'was' if count == 1 else 'were'} {words}{f': {remedy}' if remedy else ''}."
            )
            yield Failure(run, flag, count / len(wrong), sentence)
