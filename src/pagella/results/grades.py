"""What people's grades add to a result: how many there are, and how far they agree."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

from pagella.core.digests import digest
from pagella.results.items import ScoredItem
from pagella.results.result import Result
from pagella.stats import kappa
from pagella.stats.bootstrap import estimate_from_counts
from pagella.stats.intervals import proportion
from pagella.stats.metric import Metric
from pagella.stats.scores import Estimate, Score, Slice

_UNDEFINED_KAPPA = (
    "Kappa is undefined where graders share no answer, or give all those that they share one "
    "and the same grade."
)


def with_grades(result: Result, items: Sequence[ScoredItem], seed: int) -> Result:
    if not (reviewed := [item for item in items if item.is_reviewed]):
        return result
    scores = [Score(Metric("reviewed"), Estimate(len(reviewed) / len(items), len(items)))]
    # The doubtful answers were chosen for being hard, so they say nothing of the others.
    for name, doubtful in [("doubtful", True), ("others", False)]:
        part = [item for item in reviewed if item.doubtful == doubtful]
        agrees = [item.correct == item.correct_after_review for item in part]
        agreement = proportion(agrees, [item.group for item in part])
        scores.append(Score(Metric("agreement"), agreement, {"answers": name}))
    signed = {**result.signed, "grades": digest([item.grade for item in items])[:8]}
    notes = list(result.notes)
    if between_graders := list(_grader_scores(reviewed, seed)):
        grades = [_grades(item) if item.is_reviewed else None for item in items]
        signed["graders"] = digest(grades)[:8]
        if any(score.estimate.value is None for score in between_graders):
            notes.append(_UNDEFINED_KAPPA)
    scores = [*result.scores, *scores, *between_graders]
    return replace(result, scores=scores, notes=notes, signed=signed)


def _grades(item: ScoredItem) -> dict[str, bool | None]:
    return item.verdicts.by_grader if item.verdicts else {}


def _grader_scores(reviewed: Sequence[ScoredItem], seed: int) -> Iterator[Score]:
    """Score several graders against each other. A settlement is nobody's own, and takes no part."""
    graders = sorted({grader for item in reviewed for grader in _grades(item)})
    if len(graders) < 2:
        return
    if len(graders) > 2:
        yield _kappa(reviewed, graders, {}, seed)
    for pair in combinations(graders, 2):
        slice_: Slice = {"graders": " and ".join(pair)} if len(graders) > 2 else {}
        yield _kappa(reviewed, pair, slice_, seed)
    for grader in graders:
        graded = [item for item in reviewed if grader in _grades(item)]
        marks = [bool(_grades(item)[grader]) for item in graded]
        share = proportion(marks, [item.group for item in graded])
        yield Score(Metric("graded_right"), share, {"grader": grader})


def _kappa(items: Sequence[ScoredItem], graders: Sequence[str], slice_: Slice, seed: int) -> Score:
    """Measure agreement on the replies that at least two of these graders graded."""
    rows, groups = [], []
    for item in items:
        grades = _grades(item)
        if len(row := [bool(grades[grader]) for grader in graders if grader in grades]) > 1:
            rows.append(row)
            groups.append(item.group)
    counts, metric = kappa.fleiss(rows) if len(graders) > 2 else kappa.cohen(rows)
    estimate = estimate_from_counts(metric, counts, groups, seed) if rows else Estimate(None, 0)
    return Score(metric, estimate, slice_)
