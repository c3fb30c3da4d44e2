"""What to know before believing a classification: a collapse, skewed classes, split words."""

from collections.abc import Iterator

import numpy as np

from pagella.core.errors import listing
from pagella.core.requests import Filled
from pagella.scorers.label.decisions import Classified
from pagella.stats.classes import Decisions
from pagella.task.labels import Label
from pagella.task.spelling import spelling_faults

_COLLAPSE_SHARE = 0.95
_COLLAPSE_TEXTS = 10  # fewer may well agree by chance


def warnings(classified: Classified, whole_word: bool) -> Iterator[str]:
    for label in classified.labels.values():
        yield from _collapse(classified, label)
    if subtokens := _subtokens(classified):
        whole = whole_word or classified.has_whole_words
        faults = spelling_faults(classified.labels.values(), subtokens.__getitem__, whole)
        remedy = "choose other words with --label" if whole else "run it again, for whole words"
        yield from (f"{fault}: {remedy}." for fault in dict.fromkeys(faults))


def notes(classified: Classified, whole_word: bool) -> Iterator[str]:
    if skewed := [name for name, d in classified.calibrated.items() if d.centred and _is_skewed(d)]:
        yield (
            "Calibration on the texts assumes classes of about equal size, which those of "
            f"{listing(skewed)} are not: --calibrate empty assumes nothing about them."
        )
    if whole_word:
        return
    if classified.has_whole_words:
        yield "Whole words are scored, since first sub-tokens would not tell the classes apart."
    elif split := [" ".join(parts) for parts in _subtokens(classified).values() if len(parts) > 1]:
        yield f"Only the first sub-token is scored in {listing(split)}: --whole-word scores all."


def collapsed_class(decisions: Decisions) -> int | None:
    """Find the class that nearly every text was given, if there is one."""
    n, votes = len(decisions.predicted), np.bincount(decisions.predicted + 1, minlength=2)[1:]
    top = int(votes.argmax())
    if n < _COLLAPSE_TEXTS or votes[top] < _COLLAPSE_SHARE * n:
        return None
    # Where the other classes are truly that rare, predicting them rarely is no collapse.
    is_rare = len(decisions.gold) and 2 * (n - votes[top]) >= np.sum(decisions.gold != top)
    return None if is_rare else top


def _collapse(classified: Classified, label: Label) -> Iterator[str]:
    decisions = classified.plain[label.name]
    if (top := collapsed_class(decisions)) is None:
        return
    n, votes = len(decisions.predicted), np.count_nonzero(decisions.predicted == top)
    name, words = label.classes[top], listing(label.words[label.classes[top]])
    warning = f"The predictions for {label.name} collapsed: {votes:,} of {n:,} are {name}"
    if classified.calibrated:
        warning += "" if words == name else f" ({words})"
        warning += ". Read the calibrated result beside them"
    yield f"{warning}."


def _is_skewed(decisions: Decisions) -> bool:
    sizes = np.bincount(decisions.gold, minlength=decisions.scores.shape[1])
    return bool(sizes.max() > 2 * sizes.min())


def _subtokens(classified: Classified) -> dict[str, tuple[str, ...]]:
    """Return each word's sub-tokens in a masked model's vocabulary."""
    if classified.outputs and isinstance(classified.outputs[0], Filled):
        return dict(zip(classified.words, classified.outputs[0].subtokens, strict=False))
    return {}
