"""Chart the runs at hand as the papers do."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import product

from pagella.report.formatting import qualified
from pagella.report.names import training_step
from pagella.report.page import drawing
from pagella.report.page.drawing import COLOURS, Chart, Plot, Series
from pagella.report.page.tasks import SliceKey, TaskResults, TaskRun, slice_label
from pagella.report.page.terms import capitalised, term_name
from pagella.stats.metric import CALIBRATED, GOLD_BITS_PER_BYTE, GOLD_PROBABILITY, Metric
from pagella.stats.scores import Estimate

_MOST_CATEGORIES = 24  # more are left to the tables
_MOST_RUNS = len(COLOURS)


def by_slice(task: TaskResults, metric: str, key: str) -> Iterator[Chart]:
    """Chart the slices along a line if they are grades, and one under the other if not."""
    if not 1 < len(slices := task.slices(metric, key)) <= _MOST_CATEGORIES:
        return
    measure = term_name(task.metrics[metric])
    if key == "grade" and all(isinstance(value, int) for [(_, value)] in slices):
        figure = drawing.lines(_plot(task, metric, slices), key, measure)
    else:
        slices = [*task.slices(metric), *task.best_first(metric, slices)]
        figure = drawing.dots(_plot(task, metric, slices), measure)
    caption = f"{capitalised(measure)} by {key}"
    yield Chart(_file_name(task.label, metric, "by", key), caption, figure, _left_out(task))


def by_value(task: TaskResults, metric: str) -> Iterator[Chart]:
    """Chart a panel for each property of a constraints task."""
    by_property = defaultdict(list)
    for slice_ in task.slices(metric, "property", "value"):
        by_property[str(slice_[0][1])].append(slice_)
    if plots := {name: _plot(task, metric, sorted(keys)) for name, keys in by_property.items()}:
        along = "parser's count" if metric.startswith("recognition") else "requested"
        caption = f"{capitalised(term_name(metric))} by property and value"
        figure = drawing.panels(plots, along, "success")
        yield Chart(_file_name(task.label, metric, "by-value"), caption, figure, _left_out(task))


def question_counts(task: TaskResults) -> Iterator[Chart]:
    """Chart the questions by type, once for each set of them that was asked."""
    drawn: list[Counter[tuple[str, str]]] = []
    for run in task.runs:
        slices = list({item.row: item.slice for item in run.result.items}.values())
        if not all("type" in slice_ for slice_ in slices):
            continue
        key = next((k for k in ("grade", "set") if any(k in slice_ for slice_ in slices)), "type")
        counts = Counter((str(slice_.get(key, "none")), str(slice_["type"])) for slice_ in slices)
        categories = sorted({name for name, _ in counts}, key=lambda name: (len(name), name))
        if counts in drawn or not 1 < len(categories) <= _MOST_CATEGORIES:
            continue
        drawn.append(counts)
        types = dict(Counter(str(slice_["type"]) for slice_ in slices).most_common())
        stacks = {name: [counts[category, name] for category in categories] for name in types}
        if key == "type":
            stacks = {"": [types[name] for name in categories]}
        whose = f" put to {run.name}" if len(drawn) > 1 else ""
        by = key if key == "type" else f"{key} and type"
        caption = f"The {len(slices):,} questions{whose}, by {by}"
        figure = drawing.bars(categories, stacks, key)
        yield Chart(_file_name(task.label, "questions"), caption, figure)


def against_baselines(tasks: Sequence[TaskResults]) -> Iterator[Chart]:
    """Chart the classification tasks side by side, in a figure for each official metric."""
    by_metric: defaultdict[Metric, dict[str, tuple[TaskResults, SliceKey]]] = defaultdict(dict)
    for task in tasks:
        for score in (score for run in task.runs for score in run.result.main_scores):
            if score.metric.variant != CALIBRATED:
                slice_ = tuple(score.slice.items())
                name = f"{task.label} {slice_label(slice_)}" if slice_ else task.label
                by_metric[task.metrics[score.name]][name] = task, slice_
    for metric, rows in by_metric.items():
        lanes: dict[tuple[int, str, bool], list[Estimate | None]] = {}
        twins = metric, metric.with_variant(CALIBRATED)
        references, left_out, notes = [], [], []
        for row, (task, slice_) in enumerate(rows.values()):
            for run, twin in product(_drawn(task), twins):
                lane = lanes.setdefault((run.series, run.name, twin != metric), [None] * len(rows))
                lane[row] = _estimate(run, twin.name, slice_)
            references.append(task.references[metric.name, slice_])
            noted = (r for r in references[row] if r.kind == "published" and r.note)
            notes += [f"Published for {task.label}: {reference.note}." for reference in noted]
            left_out += _left_out(task)
        series = [Series(n, name, row, hollow) for (n, name, hollow), row in sorted(lanes.items())]
        figure = drawing.dots(Plot(list(rows), series, references, metric), term_name(metric))
        caption = f"{capitalised(term_name(metric))} against the baselines"
        notes = list(dict.fromkeys([*left_out, *notes]))
        yield Chart(_file_name("classification", metric.name), caption, figure, notes)


def training_curves(tasks: Sequence[TaskResults]) -> Iterator[Chart]:
    """Chart score against step, for runs that are steps of one training."""
    for task in (task for task in tasks if task.first.scores and not task.first.audit):
        trainings: defaultdict[str, dict[int, TaskRun]] = defaultdict(dict)
        for run in task.runs:
            if step := training_step(run.model, run.result.run.model, run.result.run.folder):
                trainings[qualified(step[0], run.variant)][step[1]] = run
        headline = task.first.headline
        early = ((metric, ()) for metric in (GOLD_PROBABILITY, GOLD_BITS_PER_BYTE))
        for metric, slice_ in (headline.metric, (*headline.slice.items(),)), *early:
            curves = {}
            for name, runs in trainings.items():
                estimates = {n: _estimate(runs[n], metric.name, slice_) for n in sorted(runs)}
                points = {n: e for n, e in estimates.items() if e and e.value is not None}
                if len(points) > 1:
                    curves[name] = points
            if curves:
                measure = term_name(metric)
                figure = drawing.bands(curves, task.references[metric.name, slice_], measure)
                caption = f"{task.label}: {measure} by step"
                yield Chart(_file_name(task.label, metric.name, "by-step"), caption, figure)


def _estimate(run: TaskRun, metric: str, slice_: SliceKey) -> Estimate | None:
    score = run.scores.get((metric, slice_))
    return score.estimate if score else None


def _plot(task: TaskResults, metric: str, slices: Sequence[SliceKey]) -> Plot:
    runs, labels = _drawn(task), [slice_label(slice_[-1:]) for slice_ in slices]
    series = [Series(r.series, r.name, [_estimate(r, metric, s) for s in slices]) for r in runs]
    return Plot(labels, series, [task.references[metric, s] for s in slices], task.metrics[metric])


def _drawn(task: TaskResults) -> list[TaskRun]:
    """Keep the best ranked runs, in the order of the tables."""
    best = sorted(run.series for run in task.runs)[:_MOST_RUNS]
    return [run for run in task.runs if run.series in best]


def _left_out(task: TaskResults) -> list[str]:
    note = f"Only the first {_MOST_RUNS} models of the ranking are drawn. The tables have all."
    return [note] if len(task.runs) > _MOST_RUNS else []


def _file_name(*words: str) -> str:
    """Make a safe name, since a user's column must not choose where a file goes."""
    return re.sub(r"[\W_]+", "-", " ".join(words).lower())[:80].strip("-")
