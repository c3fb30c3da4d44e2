"""The order in which people grade a judged task, and which of their grades are a random sample."""

from collections.abc import Sequence
from itertools import groupby

from pagella.core.digests import digest
from pagella.results.items import ScoredItem

FEWEST_QUESTIONS = 10  # that give an estimate


def review_position(item: ScoredItem, seed: int) -> tuple[str, int]:
    """Sort by this for a random order of whole questions, which --limit does not change."""
    return digest(seed, "review", item.group), item.row


def sampled_groups(items: Sequence[ScoredItem], seed: int) -> set[str]:
    """Find the questions that people graded by following that order, without skipping any.

    One that was graded ahead of its turn, as after a search, joins the sample when the order
    passes it. It never extends the sample, which would then hold what someone chose.
    """
    in_order = sorted(items, key=lambda item: review_position(item, seed))
    graded: list[str] = []
    size, reached, latest = 0, 0, ""
    for group, members in groupby(in_order, key=lambda item: item.group):
        times = [item.graded_since for item in members]
        if not all(times):
            return set(graded[:size]) if reached >= FEWEST_QUESTIONS else set()
        graded.append(group)
        if max(times) >= latest:
            size, reached, latest = len(graded), reached + 1, max(times)
    return set(graded) if len(graded) >= FEWEST_QUESTIONS else set()
