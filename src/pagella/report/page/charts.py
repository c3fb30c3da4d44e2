"""The papers' figures, for the runs at hand."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import product

from pagella.report.page import drawing
from pagella.report.page.canvas import COLOURS, Chart
from pagella.report.page.drawing import Plot, Series
from pagella.report.page.entries import Entry, Place, Subject, place_of
from pagella.report.page.naming import capitalised, metric_name, place_name
from pagella.stats.scores import Estimate

_MOST_CATEGORIES = 24  # more are left to the tables


def by_slice(subject: Subject, metric: str, key: str) -> Iterator[Chart]:
    """Along a line if the slices are grades, and one under the other if not."""
    places = subject.layout.get((key,), {}).get(metric, [])
    if not 1 < len(places) <= _MOST_CATEGORIES:
        return
    measure = metric_name(metric)
    if key == "grade" and all(isinstance(value, int) for [(_, value)] in places):
        figure = drawing.lines(_plot(subject, metric, places), key, measure)
    else:
        whole = subject.layout.get((), {}).get(metric, [])
        places = [*whole, *subject.best_first(metric, places)]
        figure = drawing.dots(_plot(subject, metric, places), measure)
    caption = f"{capitalised(measure)} by {key}"
    yield Chart(file_name(subject.label, metric, "by", key), caption, figure, _left_out(subject))


def question_counts(subject: Subject) -> Iterator[Chart]:
    """Once for each set of questions that was asked."""
    drawn: list[Counter[tuple[str, str]]] = []
    for entry in subject.entries:
        slices = list({outcome.row: outcome.slice for outcome in entry.result.items}.values())
        if not all("type" in each for each in slices):
            continue
        key = next((k for k in ("grade", "set") if any(k in each for each in slices)), "type")
        counts = Counter((str(each.get(key, "none")), str(each["type"])) for each in slices)
        categories = sorted({place for place, _ in counts}, key=lambda text: (len(text), text))
        if counts in drawn or not 1 < len(categories) <= _MOST_CATEGORIES:
            continue
        drawn.append(counts)
        if key == "type":
            stacks = {"": [counts[kind, kind] for kind in categories]}
        else:
            kinds = dict(Counter(str(each["type"]) for each in slices).most_common())
            stacks = {kind: [counts[place, kind] for place in categories] for kind in kinds}
        whose = f" put to {entry.name}" if len(drawn) > 1 else ""
        by = key if key == "type" else f"{key} and type"
        caption = f"The {len(slices):,} questions{whose}, by {by}"
        name = file_name(subject.label, "questions")
        yield Chart(name, caption, drawing.bars(categories, stacks, key))


def against_baselines(subjects: Sequence[Subject]) -> Iterator[Chart]:
    """The classification tasks side by side, in a figure for each official metric."""
    rows: dict[str, dict[tuple[str, Place], Subject]] = {}
    for subject in subjects:
        for entry in subject.entries:
            for score in entry.result.main_scores:
                own = rows.setdefault(score.name.removesuffix("_calibrated"), {})
                own[subject.label, place_of(score.slice)] = subject
    for metric, own in rows.items():
        series: dict[tuple[int, str, bool], list[Estimate | None]] = {}
        for row, ((_, place), subject) in enumerate(own.items()):
            for entry, suffix in product(_drawn(subject), ["", "_calibrated"]):
                lane = series.setdefault(
                    (entry.series, entry.name, bool(suffix)), [None] * len(own)
                )
                lane[row] = entry.estimates.get((metric + suffix, place))
        plot = Plot(
            [f"{label} {place_name(place)}" if place else label for label, place in own],
            [Series(name, n, lane, hollow) for (n, name, hollow), lane in sorted(series.items())],
            [subject.references(metric, place) for (_, place), subject in own.items()],
            next(iter(own.values())).metric(metric),
        )
        caveats = dict.fromkeys(
            f"Published for {label}: {each.note}."
            for (label, _), references in zip(own, plot.references, strict=True)
            for each in references
            if each.kind == "published" and each.note
        )
        left_out = dict.fromkeys(note for each in own.values() for note in _left_out(each))
        measure = metric_name(metric)
        caption = f"{capitalised(measure)} against the baselines"
        figure = drawing.dots(plot, measure)
        yield Chart(file_name("classification", metric), caption, figure, [*left_out, *caveats])


def by_value(subject: Subject, metric: str) -> Iterator[Chart]:
    """A panel for each property."""
    by_property: dict[str, list[Place]] = {}
    for place in subject.layout.get(("property", "value"), {}).get(metric, []):
        by_property.setdefault(str(place[0][1]), []).append(place)
    if not by_property:
        return
    plots = {name: _plot(subject, metric, sorted(own)) for name, own in by_property.items()}
    along = "parser's count" if metric.startswith("recognition") else "requested"
    caption = f"{capitalised(metric_name(metric))} by property and value"
    name = file_name(subject.label, metric, "by-value")
    yield Chart(name, caption, drawing.panels(plots, along, "success"), _left_out(subject))


def _plot(subject: Subject, metric: str, places: Sequence[Place]) -> Plot:
    return Plot(
        [place_name(place[-1:]) for place in places],
        [
            Series(entry.name, entry.series, [entry.estimates.get((metric, p)) for p in places])
            for entry in _drawn(subject)
        ],
        [subject.references(metric, place) for place in places],
        subject.metric(metric),
    )


def _drawn(subject: Subject) -> Sequence[Entry]:
    """The best ranked, as many as there are colours."""
    return subject.entries[: len(COLOURS)]


def _left_out(subject: Subject) -> list[str]:
    note = f"Only the first {len(COLOURS)} models of the ranking are drawn. The tables have all."
    return [note] * (len(subject.entries) > len(COLOURS))


def file_name(*words: str) -> str:
    """A slice is named by a user's column, which must not choose where a file goes."""
    return re.sub(r"[\W_]+", "-", " ".join(words).lower())[:80].strip("-")
