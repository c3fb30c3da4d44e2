"""Build each model's card: its main scores by area, beside the figures to read them against."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import get_args

from pagella.core.task import Area
from pagella.report.page.tasks import TaskResults, TaskRun
from pagella.report.page.terms import capitalised
from pagella.report.table import references_of
from pagella.stats.metric import CALIBRATED
from pagella.stats.scores import Reference, Score

# Writing to order and knowing what one wrote are different skills, so each has its line.
_ALSO_ON_THE_CARD = ("consistency_success", "recognition_success")


@dataclass(frozen=True)
class CardLine:
    task: TaskResults
    run: TaskRun
    caveats: Sequence[str]
    score: Score | None = None  # None without gold
    calibrated: Score | None = None
    baselines: dict[str, float] = field(default_factory=dict)  # and the students' score
    published: Sequence[Reference] = ()  # the best first


def build_cards(tasks: Sequence[TaskResults], folders: Iterable[Path]) -> list[list[CardLine]]:
    """List each card's lines, by area. A run that holds only audits has no card."""
    cards: dict[Path, list[CardLine]] = {folder: [] for folder in folders}
    for task in tasks:
        for run in task.runs if not task.first.audit else ():
            cards[run.result.run.folder] += _lines(task, run)
    for lines in cards.values():
        lines.sort(key=lambda line: get_args(Area).index(line.run.result.area))
    return list(filter(None, cards.values()))


def _lines(task: TaskResults, run: TaskRun) -> Iterator[CardLine]:
    result, beside_n = run.result, ("a sample", "questions with")
    caveats = [f"{capitalised(text)}." for text in run.caveats if not text.startswith(beside_n)]
    if not result.scores:
        yield CardLine(task, run, caveats)
    main = [score for score in result.main_scores if score.metric.variant != CALIBRATED]
    others = filter(None, (run.scores.get((name, ())) for name in _ALSO_ON_THE_CARD))
    for score in [*main, *(score for score in others if score not in main)]:
        references = references_of(score, result.references)
        baselines = {r.name: r.value for r in reversed(references) if r.kind != "published"}
        published = sorted((r for r in references if r.kind == "published"), key=lambda r: -r.value)
        notes = [f"Published figure: {best.note}." for best in published[:1] if best.note]
        if any(reference.kind != "baseline" for reference in references):
            notes[:0] = result.caveats  # on how far the published figures compare
        twins = (s for s in result.scores if s.metric == score.metric.with_variant(CALIBRATED))
        calibrated = next((twin for twin in twins if twin.slice == score.slice), None)
        yield CardLine(task, run, [*caveats, *notes], score, calibrated, baselines, published)
