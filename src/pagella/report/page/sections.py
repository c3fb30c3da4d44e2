"""Choose the tables and figures that each kind of task shows, and those that it folds away."""

from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from pagella.report.page import charts
from pagella.report.page.drawing import Chart
from pagella.report.page.tables import Confusion, Table, by_metric, by_slice, confusion_matrices
from pagella.report.page.tasks import Slicing, TaskResults
from pagella.stats.metric import ACCURACY_REVIEWED

_CONTROL_STAGES = ("generation", "consistency", "recognition")
_OWN_SLICINGS = (("family",), ("k",))


class Part(NamedTuple):
    """One task's share of a section."""

    task: TaskResults
    tables: Sequence[Table]
    folded: Sequence[Table] = ()
    charts: Sequence[Chart] = ()
    confusions: Sequence[Confusion] = ()


class Section(NamedTuple):
    anchor: str  # by which page.html knows its heading
    parts: Sequence[Part]
    charts: Sequence[Chart] = ()  # of all its tasks together


def build_sections(tasks: Sequence[TaskResults]) -> list[Section]:
    def of(kind: str) -> list[TaskResults]:
        return [task for task in tasks if task.first.kind == kind and not task.first.audit]

    labels, audits = of("label"), [task for task in tasks if task.first.audit]
    sections = [
        Section("curves", [], [*charts.training_curves(tasks)]),
        Section("corpora", [*map(_questions, of("corpus"))]),
        Section("exams", [*map(_questions, of("choice"))]),
        Section("classification", [*map(_labels, labels)], [*charts.against_baselines(labels)]),
        Section("texts", [_questions(task) for task in of("text") if task.layout]),
        Section("control", [*map(_control, of("constraints"))]),
        Section("audits", [Part(task, [*_all_but(task, ())]) for task in audits]),
    ]
    return [section for section in sections if section.parts or section.charts]


def _questions(task: TaskResults) -> Part:
    headline, whole = task.first.headline.name, list(task.layout[()])
    names = dict.fromkeys([headline, ACCURACY_REVIEWED.name, task.first.official.name])
    metrics, slicings = [m for m in names if m in whole], [keys for keys in task.layout if keys]
    shown = [(m, slicing) for slicing in slicings for m in metrics if m in task.layout[slicing]]
    # A family of instructions, or the k of pass@k, has a metric of its own.
    unshown = [s for s in slicings if s in _OWN_SLICINGS and not task.layout[s].keys() & metrics]
    shown += [(next(iter(task.layout[slicing])), slicing) for slicing in unshown]
    tables = [table for metric, slicing in shown for table in by_slice(task, metric, slicing)]
    # The whole task's scores are folded away only where the tables by slice have the main ones.
    is_covered = shown and all(score.name in metrics for score in task.first.main_scores)
    if not (is_covered and task.first.kind == "choice"):
        tables[:0] = by_metric(task, whole, ())
        shown += [(metric, ()) for metric in whole]
    figures = [chart for keys in slicings for chart in charts.by_slice(task, headline, keys[0])]
    return Part(task, tables, [*_all_but(task, shown)], [*figures, *charts.question_counts(task)])


def _labels(task: TaskResults) -> Part:
    scores = [score for run in task.runs for score in run.result.scores]
    main = (s for s in scores if not s.detail and not s.slice.keys() & {"label", "class"})
    shown = {(score.name, tuple(score.slice)) for score in main}
    folded = {(score.name, tuple(score.slice)) for score in scores} - shown
    matrices = [matrix for run in task.runs for matrix in confusion_matrices(run)]
    return Part(task, [*_all_but(task, folded)], [*_all_but(task, shown)], confusions=matrices)


def _control(task: TaskResults) -> Part:
    slicing, whole = ("property",), task.layout[()]
    validation = [metric for metric in whole if metric.startswith(_CONTROL_STAGES[1:])]
    tables, shown = list[Table](), list[tuple[str, Slicing]]((m, ()) for m in validation)
    for stage in _CONTROL_STAGES:
        for metric in (m for m in task.layout[slicing] if m.rpartition("_")[0] == stage):
            tables += by_slice(task, metric, slicing)
            shown += [(metric, slicing), (metric, ())]
        if stage == "generation":
            tables += by_metric(task, validation, ())
    successes = [f"{stage}_success" for stage in _CONTROL_STAGES]
    figures = [*charts.by_slice(task, next(m for m in successes if m in whole), "property")]
    figures += [chart for metric in successes for chart in charts.by_value(task, metric)]
    return Part(task, tables, [*_all_but(task, shown)], figures)


def _all_but(task: TaskResults, excluded: Container[tuple[str, Slicing]]) -> Iterator[Table]:
    """Make tables of every metric under every slicing, except these."""
    for slicing, metrics in task.layout.items():
        remaining = [metric for metric in metrics if (metric, slicing) not in excluded]
        if slicing and len(remaining) == 1:
            yield from by_slice(task, remaining[0], slicing)
        else:
            yield from by_metric(task, remaining, slicing)
