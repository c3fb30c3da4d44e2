"""The kinds of figure. Each is a column wide, so it reads on a phone and in a paper."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from pagella.report.page.canvas import COLOURS, INK, MARKERS, MUTED, PAPER, RULE
from pagella.stats.metric import Metric
from pagella.stats.scores import Estimate, Reference

_WIDTH, _LINE = 4.6, 0.2  # inches
_LEGEND_CHARACTERS = 62
# Each is a hatch, and the opacity of the grey behind it.
_FILLS = [("", 0.7), ("", 0.3), ("////", 0), ("....", 0), ("", 0), ("xxxx", 0), ("||||", 0)]
_MARKS: dict[str, dict[str, Any]] = {
    "majority": {"marker": "|", "color": INK, "markersize": 6, "mew": 1.3},
    "students": {"marker": "^", "color": INK, "markersize": 5.5},
    "published": {"marker": "d", "mec": MUTED, "mfc": "none", "markersize": 5, "mew": 0.8},
}
_CHANCE: dict[str, Any] = {"color": MUTED, "linewidth": 1.1, "dashes": (2, 1.5)}

Legend = dict[str, Artist]


@dataclass(frozen=True)
class Series:
    name: str
    number: int  # of its colour and marker
    estimates: Sequence[Estimate | None]  # one for each category
    hollow: bool = False


@dataclass(frozen=True)
class Plot:
    categories: Sequence[str]
    series: Sequence[Series]
    references: Sequence[Sequence[Reference]]  # for each category
    metric: Metric | None = None  # without bounds, the axis follows the data


def dots(plot: Plot, measure: str, around_zero: bool = False) -> Figure:
    """A band for each category, with a lane in it for each score and its interval."""
    figure = Figure(layout="constrained")
    axes, top, middles = figure.subplots(), 0.0, []
    scores, beside = Legend(), Legend()
    labels = [_label(category, 24) for category in plot.categories]
    for row, references in enumerate(plot.references):
        lanes = [(each, estimate) for each in plot.series if (estimate := each.estimates[row])]
        marks = [each for each in references if _mark_name(each) in _MARKS]
        taken = len(lanes) + bool(marks)
        height = max(taken + 1, 1.4 * len(labels[row].splitlines()) + 0.6)
        first = top + (height - taken + 1) / 2
        for lane, (series, estimate) in enumerate(lanes):
            scores |= _draw_dot(axes, series, estimate, first + lane)
        for each in marks:
            name = _mark_name(each)
            [beside[name]] = axes.plot(each.value, first + len(lanes), ls="", **_MARKS[name])
        if (chance := _one_value(references, "chance")) is not None:
            ends = [top + 0.25, top + height - 0.25]
            [beside["chance"]] = axes.plot([chance] * 2, ends, zorder=1, **_CHANCE)
        axes.axhline(top, color=RULE, linewidth=0.6, zorder=0)
        middles.append(top + height / 2)
        top += height
    axes.set_yticks(middles, labels)
    axes.set(ylim=(top, 0), xlabel=_label(_axis_title(measure, plot.metric), 44))
    axes.grid(axis="x")
    if around_zero:
        reach = max(0.05, *map(abs, axes.get_xlim()))
        axes.set_xlim(-reach, reach)
        axes.axvline(0, color=INK, linewidth=0.8, zorder=1)
    else:
        axes.set_xlim(_limits(plot, 0.02))
    if any(each.hollow and any(each.estimates) for each in plot.series):
        beside = {"calibrated": Line2D([], [], ls="", marker="o", mec=MUTED, mfc=PAPER), **beside}
    return _finished(figure, 0.55 + top * 0.13, scores, beside)


def lines(plot: Plot, along: str, measure: str) -> Figure:
    figure = Figure(layout="constrained")
    axes = figure.subplots()
    scores = _draw_lines(axes, plot, size=5, most_ticks=12)
    axes.set(xlabel=_label(along, 50), ylabel=_label(_axis_title(measure, plot.metric), 30))
    return _finished(figure, 2.4, scores, _draw_reference_lines(axes, plot))


def bands(
    curves: Mapping[str, Mapping[int, Estimate]], references: Sequence[Reference], measure: str
) -> Figure:
    """A line for each training, along its steps, with its intervals as a band."""
    figure = Figure(layout="constrained")
    axes, scores, beside = figure.subplots(), Legend(), Legend()
    for number, (name, points) in enumerate(curves.items()):
        style: dict[str, Any] = _marker(Series(name, number, ())) | {"markersize": 4}
        value, low, high = (
            np.array([getattr(each, part) for each in points.values()], dtype=float)
            for part in ("value", "low", "high")
        )
        axes.fill_between(list(points), low, high, color=style["color"], alpha=0.18, linewidth=0)
        [scores[name]] = axes.plot(list(points), value, linewidth=1.2, **style)
    if (chance := _one_value(references, "chance")) is not None:
        beside["chance"] = axes.axhline(chance, zorder=1, **_CHANCE)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.set(xlabel="step", ylabel=_label(f"{measure}, 95% interval", 30))
    axes.grid(axis="y")
    return _finished(figure, 2.4, scores, beside)


def panels(plots: Mapping[str, Plot], along: str, measure: str) -> Figure:
    columns = min(len(plots), 2 if len(plots) == 4 else 3)
    rows = math.ceil(len(plots) / columns)
    figure, legend = Figure(layout="constrained"), Legend()
    for position, (title, plot) in enumerate(plots.items()):
        axes = figure.add_subplot(rows, columns, position + 1)
        legend |= _draw_lines(axes, plot, size=3.5, most_ticks=6)
        axes.set_yticks([0, 0.5, 1])
        axes.set_title(_label(title, 16))
        axes.tick_params(labelleft=position % columns == 0)
    figure.supxlabel(along, color=MUTED)
    figure.supylabel(f"{measure}, 95% interval", color=MUTED)
    return _finished(figure, 0.9 + 1.15 * rows, legend, {})


def bars(categories: Sequence[str], stacks: Mapping[str, Sequence[int]], along: str) -> Figure:
    """Counts of questions. They are no model's, so they take no model's colour."""
    figure = Figure(layout="constrained")
    axes, legend = figure.subplots(), Legend()
    totals = [0] * len(categories)
    for position, (name, counts) in enumerate(stacks.items()):
        hatch, opacity = _FILLS[position % len(_FILLS)]
        style: dict[str, Any] = {"fc": (MUTED, opacity), "ec": MUTED, "lw": 0.5, "hatch": hatch}
        drawn = axes.bar(range(len(categories)), counts, 0.62, totals, **style)
        legend[name] = drawn[0]
        totals = [total + count for total, count in zip(totals, counts, strict=True)]
    axes.bar_label(drawn, [f"{total:,}" for total in totals], padding=2)
    axes.set_xticks(range(len(categories)), [_label(each, 11) for each in categories])
    axes.set(xlabel=_label(along, 50), ylabel="questions", ylim=(0, 1.14 * max(totals)))
    axes.yaxis.get_major_locator().set_params(integer=True, nbins=5)  # type: ignore[call-arg]
    axes.grid(axis="y")
    return _finished(figure, 2.4, legend if len(stacks) > 1 else {}, {})


def _limits(plot: Plot, margin: float) -> tuple[float, float] | None:
    if not (plot.metric and plot.metric.is_bounded):
        return None
    margin *= plot.metric.high - plot.metric.low
    return plot.metric.low - margin, plot.metric.high + margin


def _draw_dot(axes: Axes, series: Series, estimate: Estimate, lane: float) -> Legend:
    if estimate.value is None:
        return {}
    if estimate.low is not None and estimate.high is not None:
        axes.plot([estimate.low, estimate.high], [lane] * 2, **_whisker(series))
    [dot] = axes.plot(estimate.value, lane, ls="", **_marker(series))
    return {} if series.hollow else {series.name: dot}


def _draw_lines(axes: Axes, plot: Plot, size: float, most_ticks: int) -> Legend:
    legend = Legend()
    for position, series in enumerate(plot.series):
        shift = 0.4 * ((position + 0.5) / len(plot.series) - 0.5)  # keeps the intervals apart
        known = {x + shift: e for x, e in enumerate(series.estimates) if e and e.value is not None}
        spans = [(x, e.low, e.high) for x, e in known.items() if None not in (e.low, e.high)]
        if spans:
            axes.vlines(*zip(*spans, strict=True), alpha=0.45, **_whisker(series))
        if known:
            heights: list[Any] = [each.value for each in known.values()]
            style: dict[str, Any] = _marker(series) | {"markersize": size, "linewidth": 1.2}
            [legend[series.name]] = axes.plot(list(known), heights, **style)
    step = math.ceil(len(plot.categories) / most_ticks)
    axes.set_xticks(range(0, len(plot.categories), step), plot.categories[::step])
    axes.set(ylim=_limits(plot, 0.04), xlim=(-0.5, len(plot.categories) - 0.5))
    axes.grid(axis="y")
    return legend


def _draw_reference_lines(axes: Axes, plot: Plot) -> Legend:
    legend = Legend()
    for name, style in [("students", _MARKS["students"] | {"linewidth": 1}), ("chance", _CHANCE)]:
        values = [_one_value(references, name) for references in plot.references]
        if points := {x: value for x, value in enumerate(values) if value is not None}:
            [legend[name]] = axes.plot(list(points), list(points.values()), zorder=1, **style)
    return legend


def _axis_title(measure: str, metric: Metric | None) -> str:
    direction = " (lower is better)" if metric and metric.lower_is_better else ""
    return f"{measure}{direction}, 95% interval"


def _mark_name(reference: Reference) -> str:
    return reference.name if reference.kind == "baseline" else reference.kind


def _one_value(references: Sequence[Reference], name: str) -> float | None:
    """None where the models were asked different questions, and each has its own."""
    values = {round(each.value, 9) for each in references if each.name == name}
    return values.pop() if len(values) == 1 else None


def _marker(series: Series) -> dict[str, Any]:
    colour = COLOURS[series.number % len(COLOURS)]
    return {
        "color": colour,
        "marker": MARKERS[series.number % len(MARKERS)],
        "markerfacecolor": PAPER if series.hollow else colour,
        "markersize": 5.5,
    }


def _whisker(series: Series) -> dict[str, Any]:
    return {"color": COLOURS[series.number % len(COLOURS)], "linewidth": 1.2}


def _finished(figure: Figure, height: float, scores: Legend, beside: Legend) -> Figure:
    """The models are named above the plot, and what they are read against below it."""
    places: dict[Any, Legend] = {"outside upper center": scores, "outside lower center": beside}
    for place, legend in places.items():
        if labels := [_label(name, _LEGEND_CHARACTERS - 8) for name in legend]:
            columns = max(1, _LEGEND_CHARACTERS // (max(map(len, labels)) + 5))
            rows = math.ceil(len(labels) / columns) + sum(label.count("\n") for label in labels)
            figure.legend(list(legend.values()), labels, loc=place, ncols=columns)
            height += _LINE * (rows + 0.5)
    figure.set_size_inches(_WIDTH, height)
    return figure


def _label(text: str, width: int) -> str:
    """Wrapped, and without the characters that XML forbids."""
    visible = "".join(char if char.isprintable() else " " for char in text)
    return textwrap.fill(visible, width, max_lines=3, placeholder="…")
