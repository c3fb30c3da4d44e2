"""What people's grades add to a result: how many there are, and how far they agree."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

from pagella.core.digests import digest
from pagella.core.task import JUDGE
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
    parts = [] if result.definition.scorer == JUDGE else [("doubtful", True), ("others", False)]
    for name, doubtful in parts:
        part = [item for item in reviewed if item.doubtful == doubtful]
        agrees = [item.correct == item.correct_after_review for item in part]
        agreement = proportion(agrees, [item.group for item in part])
        scores.append(Score(Metric("agreement"), agreement, {"answers": name}))
    signed = {**result.signed, "grades": digest(list(map(_people_say, items)))[:8]}
    notes = list(result.notes)
    if between_graders := list(_grader_scores(reviewed, seed)):
        grades = [_grades(item) if item.is_reviewed else None for item in items]
        signed["graders"] = digest(grades)[:8]
        if any(score.estimate.value is None for score in between_graders):
            notes.append(_UNDEFINED_KAPPA)
    scores = [*result.scores, *scores, *between_graders]
    return replace(result, scores=scores, notes=notes, signed=signed)


def _people_say(item: ScoredItem) -> bool | float | None:
    return item.grade_mark if item.grade is None else item.grade


def _grades(item: ScoredItem) -> dict[str, bool | float | None]:
    return item.verdicts.by_grader if item.verdicts else {}


def _grader_scores(reviewed: Sequence[ScoredItem], seed: int) -> Iterator[Score]:
    """Score graders of right and wrong against each other. A settlement takes no part."""
    graders = sorted({grader for item in reviewed for grader in _grades(item)})
    if len(graders) < 2 or any(
        item.verdicts and item.verdicts.mark is not None for item in reviewed
    ):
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
