"""Score against step, for runs that are steps of one training."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from pagella.report.formatting import qualified
from pagella.report.names import step_of
from pagella.report.page import drawing
from pagella.report.page.canvas import Chart
from pagella.report.page.charts import file_name
from pagella.report.page.entries import Entry, Place, Subject, place_of
from pagella.report.page.naming import metric_name
from pagella.stats.scores import Estimate


def curves(subjects: Sequence[Subject]) -> Iterator[Chart]:
    for subject in (each for each in subjects if each.first.scores and not each.is_audit):
        trainings: defaultdict[str, dict[int, Entry]] = defaultdict(dict)
        for entry in subject.entries:
            if step := step_of(entry.model, entry.result.run.model, entry.result.run.folder):
                trainings[qualified(step.training, entry.variant)][step.number] = entry
        headline = subject.first.headline
        for metric, place in (headline.name, place_of(headline.slice)), ("gold_probability", ()):
            points = {name: _points(steps, metric, place) for name, steps in trainings.items()}
            if lines := {name: own for name, own in points.items() if len(own) > 1}:
                figure = drawing.bands(
                    lines, subject.references(metric, place), metric_name(metric)
                )
                caption = f"{subject.label}: {metric_name(metric)} by step"
                yield Chart(file_name(subject.label, metric, "by-step"), caption, figure)


def _points(steps: Mapping[int, Entry], metric: str, place: Place) -> dict[int, Estimate]:
    found = {step: steps[step].estimates.get((metric, place)) for step in sorted(steps)}
    return {step: own for step, own in found.items() if own and own.value is not None}
