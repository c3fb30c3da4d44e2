"""What makes a classification score doubtful, and what helps to read it."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from pagella.core.errors import listing
from pagella.core.requests import Filled
from pagella.core.scores import Score
from pagella.evalita.decisions import Classified, Decisions

_COLLAPSE_SHARE = 0.95
_COLLAPSE_TEXTS = 10  # fewer may well agree by chance
_BARE_SPACES = {"▁", "Ġ"}  # of SentencePiece and byte-level BPE, where a rare word may start so


def warnings(run: Classified) -> Iterator[str]:
    for decisions in run.plain.values():
        yield from _collapse(run, decisions)
        absent = [name for k, name in enumerate(decisions.label.classes) if k not in decisions.gold]
        if run.has_gold and absent:
            yield (
                f"No text has the gold class {listing(absent)} for {decisions.label.name}, "
                "so macro-F1 counts an F1 of 0 for it."
            )
    yield from dict.fromkeys(_spelling_warnings(run))


def notes(run: Classified) -> Iterator[str]:
    if not run.has_gold:
        yield "If the data has gold labels, name their column with --column label=NAME."
        return
    if run.task.subtasks:
        yield "The task has no overall score: its subtasks are ranked apart, the main one first."
    if skewed := [name for name, each in run.calibrated.items() if each.centred and _skewed(each)]:
        yield (
            "Calibration on the texts assumes classes of about equal size, which those of "
            f"{listing(skewed)} are not: --calibrate empty assumes nothing about them."
        )
    split = [" ".join(parts) for parts in _spellings(run).values() if len(parts) > 1]
    if split and not run.settings.whole_word:
        yield f"Only the first sub-token is scored in {listing(split)}: --whole-word scores all."


def interval_notes(headline: Score) -> Iterator[str]:
    if headline.estimate.low is None:
        yield "There is no interval, as that takes two or more independent texts or groups."
    elif headline.estimate.low == headline.estimate.high:
        yield (
            f"Every resample has the same {headline.metric}, so its interval understates the "
            "doubt: read those of recall and precision."
        )


def _collapse(run: Classified, decisions: Decisions) -> Iterator[str]:
    votes, n = np.bincount(decisions.predicted), len(decisions.predicted)
    top = int(votes.argmax())
    if n < _COLLAPSE_TEXTS or votes[top] < _COLLAPSE_SHARE * n:
        return
    # Where the other classes are truly that rare, predicting them rarely is no collapse.
    if run.has_gold and 2 * (n - votes[top]) >= np.sum(decisions.gold != top):
        return
    label, name = decisions.label, decisions.label.classes[top]
    found = f"The predictions for {label.name} collapsed: {votes[top]:,} of {n:,} are {name}"
    if run.calibrated:
        yield f"{found} ({listing(label.words[name])}). Read the calibrated result beside them."
    else:
        yield f"{found}."


def _skewed(decisions: Decisions) -> bool:
    sizes = np.bincount(decisions.gold, minlength=len(decisions.label.classes))
    return bool(sizes.max() > 2 * sizes.min())


def _spellings(run: Classified) -> dict[str, tuple[str, ...]]:
    """Each word's sub-tokens in a masked model's vocabulary."""
    if run.outputs and isinstance(run.outputs[0], Filled):
        return dict(zip(run.words, run.outputs[0].subtokens, strict=False))
    return {}


def _spelling_warnings(run: Classified) -> Iterator[str]:
    whole = run.settings.whole_word
    read = {word: parts if whole else parts[:1] for word, parts in _spellings(run).items()}
    remedy = "choose other words with --label" + ("." if whole else ", or pass --whole-word.")
    for word, parts in read.items():
        if _BARE_SPACES.issuperset(parts):
            yield f"The model reads {word!r} as {' '.join(parts)}, a bare space: {remedy}"
    for decisions in run.plain.values() if read else ():
        for ours, theirs in combinations(decisions.label.words.values(), 2):
            for one, other in ((a, b) for a in ours for b in theirs if read[a] == read[b]):
                shared = "all their sub-tokens" if whole else "their first sub-token"
                yield (
                    f"{one!r} and {other!r} share {shared}, {' '.join(read[one])}, "
                    f"so they always tie: {remedy}"
                )
