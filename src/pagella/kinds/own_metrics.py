"""A task's metrics besides plain accuracy: likeness to a gold text, and its scorer's own."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pagella.core.replies import spoken
from pagella.core.requests import Generated
from pagella.core.task import LOGGED, Task
from pagella.stats.bootstrap import CountMetric
from pagella.stats.marks import Answer, Counted, pooled
from pagella.stats.scorers import SCORERS
from pagella.stats.scores import Floats, Outcome, Reference
from pagella.stats.texts import ROUGE_NOTE, TEXT_METRICS, exact_match
from pagella.task.items import Question


def scorer_metrics(task: Task) -> dict[str, Any]:
    if task.scorer == LOGGED:
        return dict.fromkeys(task.metrics)
    own = SCORERS[task.scorer].metrics if task.scorer else {}
    return {name: own[name] for name in task.metrics if name in own}


def counted_metrics(task: Task) -> dict[str, Counted]:
    return {name: own for name, own in scorer_metrics(task).items() if isinstance(own, Counted)}


def with_marks(
    task: Task, outcome: Outcome, question: Question, reply: Generated | None
) -> Outcome:
    """The outcome with each of these metrics' mark, or counts, among its details."""
    if task.scorer == LOGGED:
        return _as_logged(task, outcome, question.item.columns)
    likenesses = [name for name in task.metrics if name in TEXT_METRICS]
    if not likenesses and not task.scorer:
        return outcome
    said = spoken(reply) if reply else ""
    answer = Answer(question.accepted, said, question.choices, outcome.prediction)
    details = dict(outcome.details)
    for name in dict.fromkeys(["exact_match", *likenesses]) if likenesses else ():
        details[name] = max(TEXT_METRICS[name](said.strip(), gold) for gold in answer.golds)
    for name, metric in scorer_metrics(task).items():
        if isinstance(metric, Counted):
            details[f"{name}_counts"] = list(map(float, metric.counts(answer)))
        else:
            details[name] = float(metric(answer))
    scorer = SCORERS.get(task.scorer)
    if scorer and scorer.reads:
        details["prediction_script"] = scorer.reads(said)
    if task.kind != "text" or "accuracy" in task.metrics:
        return replace(outcome, details=details)
    # No metric reads an answer out of the reply, so the whole of it is the prediction.
    is_exact = any(exact_match(said.strip(), gold) for gold in answer.golds)
    correct = scorer.is_right(answer) if scorer else is_exact
    return replace(
        outcome,
        prediction=said.strip(),
        correct=correct,
        flags=tuple(flag for flag in outcome.flags if flag != "unreadable"),
        details=details | {"span": None, "doubtful": not correct},
    )


def _as_logged(task: Task, outcome: Outcome, kept: Mapping[str, str]) -> Outcome:
    marks = {name: float(kept[name]) for name in task.metrics}
    correct = marks[task.metrics[0]] == 1
    reading = {"span": None, "doubtful": False} if "answer" in kept else {}
    return replace(
        outcome,
        prediction=kept.get("answer", outcome.prediction),
        correct=correct,
        flags=(),
        details={**outcome.details, **marks, **reading},
    )


def counts_of(
    task: Task, name: str, by_item: Sequence[Sequence[Outcome]]
) -> tuple[Floats, CountMetric]:
    """Each item's counts for a metric of the whole set, and the score of their sums."""
    counts = np.array([[each.details[f"{name}_counts"] for each in own] for own in by_item])
    known = task.subsets.values if task.subsets else ()
    places = (own[0].slice.get(task.subsets.by) if task.subsets else None for own in by_item)
    subsets = [known.index(place) if place in known else 0 for place in places]
    return pooled(counted_metrics(task)[name].metric, counts, subsets, len(known) or 1)


def chance_baselines(task: Task, questions: Sequence[Question]) -> Iterator[Reference]:
    """From the counts that choosing at random would give on average."""

    def expected(metric: Counted, question: Question) -> Floats:
        answer = Answer(question.accepted, choices=question.choices)
        each = [metric.counts(replace(answer, chosen=choice)) for choice in question.choices]
        return np.asarray(np.mean(each, axis=0))

    for name, counted in counted_metrics(task).items():
        sums = np.sum([expected(counted, question) for question in questions], axis=0)
        yield Reference("chance", "baseline", name, float(counted.metric.value(sums)))


def notes(task: Task) -> list[str]:
    if task.scorer == LOGGED:
        return ["Each item has the marks that lm-eval gave it."]
    own = [SCORERS[task.scorer].note] if task.scorer else []
    return [*own, *[ROUGE_NOTE] * ("rouge1" in task.metrics)]
