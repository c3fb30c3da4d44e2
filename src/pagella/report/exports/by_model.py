"""Scores with the models as rows, as papers and model cards print them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pagella.core.errors import InputError, listing
from pagella.kinds.result import Result
from pagella.metrics.scores import Estimate, Score, Slice
from pagella.report.exports import latex
from pagella.report.formatting import (
    agreement_note,
    as_published,
    differences,
    interval,
    number,
    one_line,
)
from pagella.report.overall import mean_of
from pagella.report.overview import in_task_order, model_names


@dataclass(frozen=True)
class Layout:
    metric: str | None = None  # or else each task's headline
    mean: bool = False
    by: str | None = None  # a column for each of this slice's values


@dataclass(frozen=True)
class Grid:
    columns: Sequence[str]
    models: Sequence[tuple[str, Sequence[Estimate | None]]]
    cited: Sequence[tuple[str, Sequence[str | None]]]  # baselines and published figures
    notes: Sequence[str]


def grid(results: Sequence[Result], layout: Layout) -> Grid:
    names, by_task = model_names(results), defaultdict(list)
    for result in in_task_order(results):
        by_task[result.label].append(result)
    cells: defaultdict[str, dict[Path, Estimate]] = defaultdict(dict)
    cited: defaultdict[tuple[bool, str], dict[str, str]] = defaultdict(dict)
    sources, notes = dict[str, None](), []
    for task, alike in by_task.items():
        repeated = len({result.run.folder for result in alike}) < len(alike)
        if not repeated and len({*differences(alike)}) > 1:
            notes.append(f"The conditions of {task} differ between the models.")
        for result, variant in zip(alike, differences(alike, of_models=False), strict=True):
            title = f"{task} ({variant or 'defaults'})" if repeated else task
            for score in _chosen(result, layout):
                column = _heading(
                    title if len(by_task) > 1 or repeated else "", score, layout, task
                )
                if cells[column].setdefault(result.run.folder, score.estimate) != score.estimate:
                    raise InputError(f"{result.run.folder} holds {title} twice: pass --evaluation.")
                for each in result.references:
                    if (each.metric, each.slice) == (score.metric, score.slice):
                        is_published = each.kind == "published"
                        written = as_published if is_published else number
                        cited[is_published, each.name][column] = written(round(each.value, 4))
                        sources |= dict.fromkeys(filter(None, [each.source]))
            if result.sample:
                notes.append(f"{task}: Scored on {result.sample}.")
            notes += [f"{task}: {result.skipped}."] * bool(result.skipped)
            notes += [f"{task}: {caveat}" for caveat in result.caveats]
            notes += agreement_note(result)
    if not cells:
        metrics = dict.fromkeys(score.metric for result in results for score in result.scores)
        keys = dict.fromkeys(key for r in results for score in r.scores for key in score.slice)
        raise InputError(
            f"No score fits: --metric takes {listing(metrics)}, "
            f"and --by {listing(keys) or 'nothing'}."
        )

    def row(run: Path) -> list[Estimate | None]:
        own = [column.get(run) for column in cells.values()]
        whole = [each for each in own if each and each.value is not None]
        return [*own, *[mean_of(whole) if len(whole) == len(own) else None] * layout.mean]

    rows = [
        (name, [*map(values.get, cells), *[None] * layout.mean])
        for (_, name), values in sorted(cited.items(), key=lambda pair: pair[0][0])
    ]
    notes += [f"Published figures: {'; '.join(sources)}."] if sources else []
    return Grid(
        [*cells, *["mean"] * layout.mean],
        [(name, row(run)) for run, name in names.items()],
        rows,
        ["In brackets: 95% intervals.", *dict.fromkeys(notes)],
    )


def _chosen(result: Result, layout: Layout) -> list[Score]:
    metric, whole = layout.metric or result.headline.metric, result.headline.slice
    own = [score for score in result.scores if score.metric == metric]
    overall = [score for score in own if score.slice in (whole, {})][:1]
    sliced = [score for score in own if layout.by and [*score.slice] == [layout.by]]
    return [*(s for s in overall if s not in sliced), *sliced] if sliced or not layout.by else []


def _heading(title: str, score: Score, layout: Layout, task: str) -> str:
    place: Slice = score.slice
    if layout.by:
        value = str(place.get(layout.by, "all"))
        return " ".join(filter(None, [title, layout.by * value.isdigit(), value]))
    return f"{' '.join([title or task, *map(str, place.values())])} ({score.metric})"


def as_markdown(table: Grid) -> str:
    def line(name: str, cells: Sequence[str]) -> str:
        return f"| {' | '.join([name, *cells])} |"

    def cell(estimate: Estimate | None) -> str:
        return f"{number(estimate.value)} {interval(estimate)}".strip() if estimate else ""

    lines = [
        line("Model", list(map(_escaped, table.columns))),
        line("---", ["---:"] * len(table.columns)),
        *(line(_escaped(name), list(map(cell, own))) for name, own in table.models),
        *(line(f"*{_escaped(name)}*", [v or "" for v in own]) for name, own in table.cited),
    ]
    return "\n".join([*lines, "", " ".join(map(_escaped, table.notes))]) + "\n"


def as_latex(table: Grid, results: Sequence[Result]) -> str:
    models = [[latex.escape(name), *map(latex.cell, own)] for name, own in table.models]
    cited = [[latex.escape(name), *(v or "--" for v in own)] for name, own in table.cited]
    header = ["Model", *map(latex.escape, table.columns)]
    return latex.tabular(
        "l" + "c" * len(table.columns), [[header], models, cited], table.notes[1:], results
    )


def _escaped(text: str) -> str:
    """Also against what GitHub would turn into a link, a mention, an emoji or a formula."""
    return re.sub(
        r"[\\`*_\[\]<>|&~$@#!]|:(?=\S)|(?<=www)\.", lambda found: "\\" + found[0], one_line(text)
    )
