"""Draw figures, as SVG for the page and PDF for a paper. Each is one column wide."""

import io
import math
import re
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import matplotlib.style
import numpy as np
from markupsafe import Markup
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from pagella.report.formatting import printable
from pagella.stats.metric import Metric
from pagella.stats.scores import Estimate, Reference

Legend = dict[str, Artist]
Style = dict[str, Any]

# figures.css selects these values, and gives each its counterpart on a dark page.
INK, MUTED, RULE, PAPER = "#1f2328", "#666c75", "#e2dfd8", "#ffffff"
COLOURS = ("#1f5c9e", "#c4541a", "#1b7f62", "#8a4a9e", "#94720a", "#c23b6b")
MARKERS = ("o", "s", "P", "X", "v", "p", "*")  # one more than the colours, so that pairs differ
_STYLE = Path(__file__).with_name("house.mplstyle")
_WIDTH, _LINE = 4.6, 0.2  # inches
_LEGEND_CHARACTERS = 62
# Each is a hatch, and the opacity of the grey behind it.
_FILLS = [("", 0.7), ("", 0.3), ("////", 0), ("....", 0), ("", 0), ("xxxx", 0), ("||||", 0)]
_MARKS: dict[str, Style] = {
    "majority": {"marker": "|", "color": INK, "markersize": 6, "mew": 1.3},
    "students": {"marker": "^", "color": INK, "markersize": 5.5},
    "published": {"marker": "d", "mec": MUTED, "mfc": "none", "markersize": 5, "mew": 0.8},
}
_CHANCE: Style = {"color": MUTED, "linewidth": 1.1, "dashes": (2, 1.5)}


@contextmanager
def house_style() -> Iterator[None]:
    """Draw and save figures in Pagella's style, whatever the user's matplotlibrc says."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser has other fonts
        yield


class Chart(NamedTuple):
    name: str  # of its file, and unique on the page
    caption: str
    figure: Figure
    notes: Sequence[str] = ()

    @house_style()
    def pdf(self) -> bytes:
        file = io.BytesIO()
        self.figure.savefig(file, format="pdf", metadata={"CreationDate": None})
        return file.getvalue()

    def svg(self) -> Markup:
        """Write it with attributes in place of styles, which the page's policy would refuse."""
        file = io.BytesIO()
        with matplotlib.rc_context({"svg.hashsalt": self.name}):
            self.figure.savefig(file, format="svg", transparent=True)
        root = ElementTree.fromstring(file.getvalue())
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2]
            element[:] = [part for part in element if not part.tag.endswith(("style", "metadata"))]
            attributes = {name.rpartition("}")[2]: value for name, value in element.items()}
            attributes |= re.findall(r"([\w-]+): ([^;]+)", attributes.pop("style", ""))
            attributes.pop("font-family", None)
            if element.tag == "g":
                attributes.pop("id", None)  # every figure numbers its groups from 1
            element.attrib = attributes
        label = printable(self.caption)
        root.attrib = {"viewBox": root.attrib["viewBox"], "role": "img", "aria-label": label}
        return Markup(ElementTree.tostring(root, encoding="unicode"))


class Series(NamedTuple):
    number: int  # of its colour and marker
    name: str
    estimates: Sequence[Estimate | None]  # one for each category
    hollow: bool = False

    @property
    def line(self) -> Style:
        return {"color": COLOURS[self.number % len(COLOURS)], "linewidth": 1.2}

    @property
    def marker(self) -> Style:
        fill = PAPER if self.hollow else self.line["color"]
        return self.line | {"marker": MARKERS[self.number % len(MARKERS)], "markerfacecolor": fill}


class Plot(NamedTuple):
    categories: Sequence[str]
    series: Sequence[Series]
    references: Sequence[Sequence[Reference]]  # for each category
    metric: Metric | None = None  # without bounds, the axis follows the data


def dots(plot: Plot, measure: str, around_zero: bool = False) -> Figure:
    """Draw a band for each category, with a lane in it for each score and its interval."""
    figure = Figure(layout="constrained")
    axes, top, middles = figure.subplots(), 0.0, []
    models, baselines = Legend(), Legend()
    labels = [_label(category, 24) for category in plot.categories]
    for row, references in enumerate(plot.references):
        lanes = [(series, series.estimates[row]) for series in plot.series if series.estimates[row]]
        marks = [(name, r.value) for r in references if (name := _mark_name(r)) in _MARKS]
        taken = len(lanes) + bool(marks)
        height = max(taken + 1, 1.4 * len(labels[row].splitlines()) + 0.6)
        first = top + (height - taken + 1) / 2
        for lane, (series, estimate) in enumerate(lanes):
            if estimate and estimate.value is not None:
                if estimate.low is not None and estimate.high is not None:
                    axes.plot([estimate.low, estimate.high], [first + lane] * 2, **series.line)
                [dot] = axes.plot(estimate.value, first + lane, ls="", ms=5.5, **series.marker)
                models |= {} if series.hollow else {series.name: dot}
        for name, value in marks:
            [baselines[name]] = axes.plot(value, first + len(lanes), ls="", **_MARKS[name])
        if (chance := _one_value(references, "chance")) is not None:
            ends = [top + 0.25, top + height - 0.25]
            [baselines["chance"]] = axes.plot([chance] * 2, ends, zorder=1, **_CHANCE)
        axes.axhline(top, color=RULE, linewidth=0.6, zorder=0)
        middles.append(top + height / 2)
        top += height
    axes.set_yticks(middles, labels)
    axes.set(ylim=(top, 0), xlabel=_label(f"{measure}, 95% interval", 44))
    axes.grid(axis="x")
    if around_zero:
        reach = max(0.05, *map(abs, axes.get_xlim()))
        axes.set_xlim(-reach, reach)
        axes.axvline(0, color=INK, linewidth=0.8, zorder=1)
    else:
        axes.set_xlim(_limits(plot, 0.02))
    if any(series.hollow and any(series.estimates) for series in plot.series):
        hollow_dot = Line2D([], [], ls="", marker="o", mec=MUTED, mfc=PAPER)
        baselines = {"calibrated": hollow_dot, **baselines}
    return _finish(figure, 0.55 + top * 0.13, models, baselines)


def lines(plot: Plot, along: str, measure: str) -> Figure:
    figure = Figure(layout="constrained")
    axes, baselines = figure.subplots(), Legend()
    models = _draw_lines(axes, plot, size=5, most_ticks=12)
    axes.set(xlabel=_label(along, 50), ylabel=_label(f"{measure}, 95% interval", 30))
    for name, style in [("students", _MARKS["students"] | {"linewidth": 1}), ("chance", _CHANCE)]:
        values = [_one_value(references, name) for references in plot.references]
        if points := {x: value for x, value in enumerate(values) if value is not None}:
            [baselines[name]] = axes.plot(list(points), list(points.values()), zorder=1, **style)
    return _finish(figure, 2.4, models, baselines)


def bands(
    curves: Mapping[str, Mapping[int, Estimate]], references: Sequence[Reference], measure: str
) -> Figure:
    """Draw a line for each training, along its steps, with its intervals as a band."""
    figure = Figure(layout="constrained")
    axes, models, baselines = figure.subplots(), Legend(), Legend()
    for number, (name, points) in enumerate(curves.items()):
        style = Series(number, name, ()).marker
        value, low, high = np.array([(e.value, e.low, e.high) for e in points.values()], float).T
        axes.fill_between(list(points), low, high, color=style["color"], alpha=0.18, linewidth=0)
        [models[name]] = axes.plot(list(points), value, ms=4, **style)
    if (chance := _one_value(references, "chance")) is not None:
        baselines["chance"] = axes.axhline(chance, zorder=1, **_CHANCE)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.set(xlabel="step", ylabel=_label(f"{measure}, 95% interval", 30))
    axes.grid(axis="y")
    return _finish(figure, 2.4, models, baselines)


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
    return _finish(figure, 0.9 + 1.15 * rows, legend, {})


def bars(categories: Sequence[str], stacks: Mapping[str, Sequence[int]], along: str) -> Figure:
    """Draw counts of questions, in grey, since they belong to no model."""
    figure = Figure(layout="constrained")
    axes, legend = figure.subplots(), Legend()
    totals = [0] * len(categories)
    for position, (name, counts) in enumerate(stacks.items()):
        hatch, opacity = _FILLS[position % len(_FILLS)]
        style: Style = {"fc": (MUTED, opacity), "ec": MUTED, "lw": 0.5, "hatch": hatch}
        drawn = axes.bar(range(len(categories)), counts, 0.62, totals, **style)
        legend[name] = drawn[0]
        totals = [total + count for total, count in zip(totals, counts, strict=True)]
    axes.bar_label(drawn, [f"{total:,}" for total in totals], padding=2)
    axes.set_xticks(range(len(categories)), [_label(name, 11) for name in categories])
    axes.set(xlabel=_label(along, 50), ylabel="questions", ylim=(0, 1.14 * max(totals)))
    axes.yaxis.get_major_locator().set_params(integer=True, nbins=5)  # type: ignore[call-arg]
    axes.grid(axis="y")
    return _finish(figure, 2.4, legend if len(stacks) > 1 else {}, {})


def _limits(plot: Plot, margin: float) -> tuple[float, float] | None:
    if not (plot.metric and plot.metric.is_bounded):
        return None
    margin *= plot.metric.high - plot.metric.low
    return plot.metric.low - margin, plot.metric.high + margin


def _draw_lines(axes: Axes, plot: Plot, size: float, most_ticks: int) -> Legend:
    legend = Legend()
    for position, series in enumerate(plot.series):
        shift = 0.4 * ((position + 0.5) / len(plot.series) - 0.5)  # keeps the intervals apart
        points = {x + shift: e for x, e in enumerate(series.estimates) if e and e.value is not None}
        if spans := [(x, e.low, e.high) for x, e in points.items() if None not in (e.low, e.high)]:
            axes.vlines(*zip(*spans, strict=True), alpha=0.45, **series.line)
        if points:
            values = np.array([estimate.value for estimate in points.values()])
            [legend[series.name]] = axes.plot(list(points), values, ms=size, **series.marker)
    step = math.ceil(len(plot.categories) / most_ticks)
    axes.set_xticks(range(0, len(plot.categories), step), plot.categories[::step])
    axes.set(ylim=_limits(plot, 0.04), xlim=(-0.5, len(plot.categories) - 0.5))
    axes.grid(axis="y")
    return legend


def _mark_name(reference: Reference) -> str:
    return reference.name if reference.kind == "baseline" else reference.kind


def _one_value(references: Sequence[Reference], name: str) -> float | None:
    """Find a baseline, unless the models were asked different questions and so have several."""
    values = {round(reference.value, 9) for reference in references if reference.name == name}
    return values.pop() if len(values) == 1 else None


def _finish(figure: Figure, height: float, models: Legend, baselines: Legend) -> Figure:
    """Size a figure, with the models' legend above the plot and the references' below it."""
    legends: dict[Any, Legend] = {"outside upper center": models, "outside lower center": baselines}
    for location, legend in legends.items():
        if labels := [_label(name, _LEGEND_CHARACTERS - 8) for name in legend]:
            columns = max(1, _LEGEND_CHARACTERS // (max(map(len, labels)) + 5))
            rows = math.ceil(len(labels) / columns) + sum(label.count("\n") for label in labels)
            figure.legend(list(legend.values()), labels, loc=location, ncols=columns)
            height += _LINE * (rows + 0.5)
    figure.set_size_inches(_WIDTH, height)
    return figure


def _label(text: str, width: int) -> str:
    """Wrap a label, without the characters that XML forbids."""
    visible = "".join(char if char.isprintable() else " " for char in text)
    return textwrap.fill(visible, width, max_lines=3, placeholder="…")
