"""Lay out a table for a paper or a model card, with the models as rows, before any markup."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from math import ceil
from pathlib import Path

from pagella.core.errors import listing
from pagella.report.formatting import as_published, is_insignificant, number, score_text
from pagella.report.ranking import Leaderboard
from pagella.report.table import Line, ScoreTable, legend
from pagella.results.result import Result
from pagella.stats.scores import Score

_WIDTH = 6  # columns of scores that a page holds beside the models' names
_MOST_CAVEATS = 3
_KAPPAS = {"cohen_kappa": "Cohen's kappa", "fleiss_kappa": "Fleiss' kappa"}


@dataclass(frozen=True)
class Layout:
    metric: str | None = None  # or else each task's main scores
    mean: bool = False
    by: str | None = None  # a column for each of this slice's values
    published: bool = False  # every published row, however empty
    names: Mapping[str, str] = field(default_factory=dict)  # other words; such columns go last


@dataclass(frozen=True)
class GridCell:
    value: str = ""
    interval: str = ""
    is_bold: bool = False
    marks: str = ""


@dataclass
class GridColumn:
    group: str
    name: str
    details: Sequence[str]
    cells: Mapping[Path, GridCell]  # by run, where it has one
    footer: Mapping[str, str] = field(default_factory=dict)  # n, baselines and published figures


@dataclass(frozen=True)
class Grid:
    models: Mapping[Path, str]
    blocks: Sequence[Sequence[GridColumn]]  # each fits a page
    notes: Sequence[str]


def footer_rows(block: Sequence[GridColumn]) -> dict[str, list[str]]:
    names = (name for column in block for name in column.footer)
    return {name: [column.footer.get(name, "") for column in block] for name in names}


def grid(table: ScoreTable, layout: Layout) -> Grid:
    if not (lines := table.lines(layout.metric, layout.by)):
        raise table.no_such_score_error()
    letters, shown = legend(lines), _shown_references(lines, layout.published)
    # A paper's table of one task needs no more than its slices' names above the columns.
    is_one_task = bool(layout.by) and len({(line.name, *line.details) for line in lines}) == 1
    columns = []
    for line in lines:
        cells = {r: _cell(c.score, c.is_best, c.marks(letters)) for r, c in line.cells.items()}
        footer = {layout.names.get(name, name): text for name, text in _footer(line, shown)}
        values = [f"{k} {v}" if isinstance(v, int) else v for k, v in line.slice.items()]
        if is_one_task:
            columns.append(GridColumn("", " ".join(values or ["all"]), [], cells, footer))
        else:
            name, details = " ".join([line.name, *values]), [line.metric.name, *line.details]
            columns.append(GridColumn(line.group, name, details, cells, footer))
    order = {name: position for position, name in enumerate(layout.names)}
    columns.sort(key=lambda column: order.get(column.name, -1))
    for column in columns:
        column.name = layout.names.get(column.name, column.name)

    subtitle = f"{lines[0].name}: {', '.join([lines[0].metric.name, *lines[0].details])}."
    notes = [*([subtitle] if is_one_task else []), *_legend_notes(lines, letters)]
    if layout.mean:
        board = table.ranking(layout.metric)
        columns += _mean_columns(board)
        notes += _mean_notes(board)
    notes += [*_reference_notes(lines, shown), *_agreement_notes(table.results)]
    return Grid(table.models, [columns] if is_one_task else _blocks(columns), notes)


def _cell(score: Score, is_bold: bool = False, marks: str = "") -> GridCell:
    letters = marks.removeprefix("*")  # bold stands for the star
    letters = f"{letters},ns".lstrip(",") if is_insignificant(score) else letters
    return GridCell(*score_text(score), is_bold, letters)


def _footer(line: Line, shown: set[str]) -> Iterator[tuple[str, str]]:
    sizes = [cell.score.estimate.n for cell in line.cells.values()]
    yield "n", "–".join(f"{size:,}" for size in sorted({min(sizes), max(sizes)}))
    for reference in sorted(line.references, key=lambda reference: reference.kind == "published"):
        if reference.name in shown:
            yield reference.name, (as_published if reference.source else number)(reference.value)


def _mean_columns(board: Leaderboard) -> Iterator[GridColumn]:
    plain_means, means, ranks, has_rivals = {}, {}, {}, len(board.runs) > 1
    for ranked in board.runs:
        plain_means[ranked.run] = _cell(ranked.plain_mean)
        means[ranked.run] = _cell(ranked.mean, has_rivals and ranked.standing.rank_low == 1)
        allowed = "" if ranked.rank_range.isdigit() else f"[{ranked.rank_range}]"
        ranks[ranked.run] = GridCell(str(ranked.standing.rank), allowed)
    if board.is_rescaled:
        yield GridColumn("", "mean", [], plain_means)
    if means:
        yield GridColumn("", "mean", ["above chance"] if board.is_rescaled else [], means)
    if has_rivals:
        yield GridColumn("", "rank", [], ranks)


def _blocks(columns: Sequence[GridColumn]) -> list[list[GridColumn]]:
    """Cut a wide table. A group stays whole where it fits, and is cut evenly where it does not."""
    blocks: list[list[GridColumn]] = []
    for _, members in groupby(columns, lambda column: column.group):
        group = list(members)
        if blocks and len(blocks[-1]) + len(group) <= _WIDTH:
            blocks[-1] += group
        else:
            step = ceil(len(group) / ceil(len(group) / _WIDTH))
            blocks += [group[start : start + step] for start in range(0, len(group), step)]
    return blocks


def _shown_references(lines: Sequence[Line], show_all: bool) -> set[str]:
    """Name the references that most tasks or slices have, by any of their metrics."""
    covered = defaultdict(set)
    for line in lines:
        for reference in line.references:
            covered[reference.name].add((line.name, *line.slice.items()))
    count = len({(line.name, *line.slice.items()) for line in lines})
    return {name for name, tasks in covered.items() if show_all or 2 * len(tasks) > count}


def _legend_notes(lines: Sequence[Line], letters: Mapping[str, str]) -> Iterator[str]:
    cells = [cell for line in lines for cell in line.cells.values()]
    yield "In brackets: 95% intervals."
    if any(cell.is_best for cell in cells):
        yield "In bold: the best on the shared items, and those not clearly worse."
    marks = [f"{letter}: {caveat}" for caveat, letter in letters.items()]
    if any(is_insignificant(cell.score) for cell in cells):
        marks.append("ns: not significant")
    if marks:
        yield f"Marks: {'; '.join(marks)}."


def _mean_notes(board: Leaderboard) -> Iterator[str]:
    if board.runs:
        tasks = f"{len(board.tasks)} tasks" if len(board.tasks) > 1 else board.tasks[0]
        yield f"The mean is of the first score of {tasks}. {board.scale_note}".rstrip()
    if board.is_rescaled:
        yield "Ranks follow the mean above chance, where guessing is 0 and perfect is 1."
    yield from board.notes


def _reference_notes(lines: Sequence[Line], shown: set[str]) -> Iterator[str]:
    cited = [(line, r) for line in lines for r in line.references if r.source and r.name in shown]
    if sources := dict.fromkeys(reference.source for _, reference in cited):
        yield f"Published figures: {'; '.join(sources)}.".replace("?.", "?")
    results = [r for line, _ in cited for cell in line.cells.values() for r, _ in cell.sources]
    caveats = dict.fromkeys(caveat for result in results for caveat in result.caveats)
    if len(caveats) <= _MOST_CAVEATS:
        yield from caveats
    else:
        tasks = listing(dict.fromkeys(result.task for result in results if result.caveats), 3)
        yield f"They come from other items or prompts on {tasks}, and are context only."


def _agreement_notes(results: Sequence[Result]) -> Iterator[str]:
    for result in results:
        for score in result.scores:
            if score.name in _KAPPAS and not score.slice and score.estimate.value is not None:
                kappa = " ".join([_KAPPAS[score.name], *score_text(score)]).rstrip()
                agreement = f"the graders' agreement on {score.estimate.n:,} answers is {kappa}"
                yield f"{result.label}, {result.model}: {agreement}."
