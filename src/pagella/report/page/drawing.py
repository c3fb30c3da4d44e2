"""The four kinds of figure. Each is a column wide, so it reads on a phone and in a paper."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pagella.core.scores import Estimate, Reference
from pagella.report.page.canvas import COLOURS, INK, MARKERS, MUTED, PAPER, RULE

_WIDTH, _LINE = 4.8, 0.19  # inches
_LEGEND_CHARACTERS = 62
_HATCHES = ("", "////", "....", "xxxx", "\\\\\\\\")
_STUDENTS: dict[str, Any] = {"marker": "^", "color": INK, "markersize": 5.5}
_PUBLISHED: dict[str, Any] = {"marker": "d", "mec": MUTED, "mfc": "none", "ms": 5, "mew": 0.8}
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


def dots(plot: Plot, measure: str, around_zero: bool = False) -> Figure:
    """A band for each category, with a lane in it for each score and its interval."""
    figure = Figure(layout="constrained")
    axes, legend, top, middles = figure.subplots(), Legend(), 0.0, []
    labels = [_label(category, 24) for category in plot.categories]
    for row, references in enumerate(plot.references):
        lanes = [(each, e) for each in plot.series if (e := each.estimates[row])]
        cited = any(each.kind != "baseline" for each in references)
        height = max(len(lanes) + cited + 1, 1.4 * (labels[row].count("\n") + 1) + 0.6)
        lane = top + (height - len(lanes) - cited + 1) / 2
        for series, estimate in lanes:
            if estimate.value is not None:
                if estimate.low is not None and estimate.high is not None:
                    axes.plot([estimate.low, estimate.high], [lane] * 2, **_whisker(series))
                [legend[series.name]] = axes.plot(estimate.value, lane, ls="", **_marker(series))
            lane += 1
        for each in references:
            if each.kind == "baseline" and each.name == "chance":
                ends = [top + 0.25, top + height - 0.25]
                [legend["chance"]] = axes.plot([each.value] * 2, ends, zorder=1, **_CHANCE)
            elif each.kind != "baseline":
                style = _STUDENTS if each.kind == "students" else _PUBLISHED
                [legend[each.kind]] = axes.plot(each.value, lane, ls="", **style)
        middles.append(top + height / 2)
        axes.axhline(top, color=RULE, linewidth=0.6, zorder=0)
        top += height
    axes.set_yticks(middles, labels)
    axes.set(ylim=(top, 0), xlabel=_label(measure, 50))
    axes.grid(axis="x")
    if around_zero:
        reach = max(0.05, *map(abs, axes.get_xlim()))
        axes.set_xlim(-reach, reach)
        axes.axvline(0, color=INK, linewidth=0.8, zorder=1)
    else:
        axes.set_xlim(-0.02, 1.02)
    return _finished(figure, 0.55 + top * 0.125, _series_first(legend, plot.series))


def lines(plot: Plot, along: str, measure: str) -> Figure:
    figure = Figure(layout="constrained")
    axes = figure.subplots()
    legend = _draw_lines(axes, plot)
    axes.set(xlabel=_label(along, 50), ylabel=_label(measure, 36))
    return _finished(figure, 2.6, legend)


def panels(plots: Mapping[str, Plot], along: str, measure: str) -> Figure:
    columns = min(len(plots), 2 if len(plots) == 4 else 3)
    rows = math.ceil(len(plots) / columns)
    figure, legend = Figure(layout="constrained"), Legend()
    for position, (title, plot) in enumerate(plots.items()):
        axes = figure.add_subplot(rows, columns, position + 1)
        legend |= _draw_lines(axes, plot, size=3.5)
        axes.set_yticks([0, 0.5, 1])
        axes.set_title(_label(title, 16))
        axes.tick_params(labelleft=position % columns == 0)
        if position % columns == 0:
            axes.set_ylabel(measure)
        if position + columns >= len(plots):
            axes.set_xlabel(along)
    return _finished(figure, 0.9 + 1.15 * rows, legend)


def bars(categories: Sequence[str], stacks: Mapping[str, Sequence[int]], along: str) -> Figure:
    """Counts of questions. They are no model's, so they take no model's colour."""
    figure = Figure(layout="constrained")
    axes, legend = figure.subplots(), Legend()
    totals = [0] * len(categories)
    for position, (name, counts) in enumerate(stacks.items()):
        style = {"fc": RULE if position % 2 == 0 else PAPER, "ec": MUTED, "linewidth": 0.6}
        hatch = _HATCHES[position % len(_HATCHES)]
        drawn = axes.bar(range(len(categories)), counts, 0.62, totals, hatch=hatch, **style)
        legend[name] = drawn[0]
        totals = [total + count for total, count in zip(totals, counts, strict=True)]
    axes.bar_label(drawn, [f"{total:,}" for total in totals], padding=2)
    axes.set_xticks(range(len(categories)), [_label(each, 11) for each in categories])
    axes.set(xlabel=_label(along, 50), ylabel="questions", ylim=(0, 1.14 * max(totals)))
    axes.yaxis.get_major_locator().set_params(integer=True, nbins=5)  # type: ignore[call-arg]
    axes.grid(axis="y")
    return _finished(figure, 2.6, legend if len(stacks) > 1 else {})


def _draw_lines(axes: Axes, plot: Plot, size: float = 5) -> Legend:
    legend = Legend()
    for position, series in enumerate(plot.series):
        shift = 0.4 * ((position + 0.5) / len(plot.series) - 0.5)  # keeps the intervals apart
        known = {x + shift: e for x, e in enumerate(series.estimates) if e and e.value is not None}
        spans = [(x, e.low, e.high) for x, e in known.items() if None not in (e.low, e.high)]
        if spans:
            axes.vlines(*zip(*spans, strict=True), alpha=0.45, **_whisker(series))
        if known:
            values: list[Any] = [each.value for each in known.values()]
            style = _marker(series) | {"markersize": size, "linewidth": 1.2}
            [legend[series.name]] = axes.plot(list(known), values, **style)
    for name, style in [("students", _STUDENTS | {"linewidth": 1}), ("chance", _CHANCE)]:
        found = [[each.value for each in own if each.name == name] for own in plot.references]
        # Where each model has its own chance, no one line would be right.
        if any(found) and all(len({round(value, 9) for value in own}) <= 1 for own in found):
            points = {x: own[0] for x, own in enumerate(found) if own}
            [legend[name]] = axes.plot(list(points), list(points.values()), zorder=1, **style)
    step = math.ceil(len(plot.categories) / (12 if size == 5 else 6))
    axes.set_xticks(range(0, len(plot.categories), step), plot.categories[::step])
    axes.set(ylim=(-0.04, 1.04), xlim=(-0.5, len(plot.categories) - 0.5))
    axes.grid(axis="y")
    return legend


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


def _series_first(legend: Legend, series: Sequence[Series]) -> Legend:
    return {each.name: legend[each.name] for each in series if each.name in legend} | legend


def _finished(figure: Figure, height: float, legend: Legend) -> Figure:
    labels = [_label(name, _LEGEND_CHARACTERS - 6) for name in legend]
    rows = 0
    if legend:
        columns = max(1, _LEGEND_CHARACTERS // (max(map(len, labels)) + 6))
        rows = math.ceil(len(labels) / columns) + sum(label.count("\n") for label in labels)
        figure.legend(list(legend.values()), labels, loc="outside upper center", ncols=columns)
    figure.set_size_inches(_WIDTH, height + _LINE * (rows + 0.5))
    return figure


def _label(text: str, width: int) -> str:
    """Wrapped, and without the characters that XML forbids."""
    visible = "".join(char if char.isprintable() else " " for char in text)
    return textwrap.fill(visible, width, max_lines=3, placeholder="…")
