"""A table to paste into a paper or a model card, with the models as rows, before any markup."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path

from pagella.core.errors import listing
from pagella.report.formatting import agreement_note, as_published, interval, number, ranks
from pagella.report.ranking import Leaderboard, Place
from pagella.report.table import Line, ScoreTable, legend
from pagella.stats.paired import SIGNIFICANCE
from pagella.stats.scores import Estimate

_WIDTH = 6  # columns of scores that a page holds beside the models' names
_MOST_CAVEATS = 3


@dataclass(frozen=True)
class Layout:
    metric: str | None = None  # or else each task's main scores
    mean: bool = False
    by: str | None = None  # a column for each of this slice's values
    published: bool = False  # every published row, however empty
    names: Mapping[str, str] = field(default_factory=dict)  # other words; such columns go last


@dataclass(frozen=True)
class Text:
    value: str = ""
    interval: str = ""
    is_bold: bool = False
    marks: str = ""


@dataclass(frozen=True)
class GridColumn:
    group: str
    name: str
    details: Sequence[str]
    cells: Sequence[Text]  # one for each model
    count: str = ""
    cited: Mapping[str, str] = field(default_factory=dict)  # baselines and published figures


@dataclass(frozen=True)
class Grid:
    models: Sequence[str]
    blocks: Sequence[Sequence[GridColumn]]  # each fits a page
    count_name: str
    notes: Sequence[str]


def cited_names(block: Sequence[GridColumn]) -> list[str]:
    return list(dict.fromkeys(name for column in block for name in column.cited))


def grid(table: ScoreTable, layout: Layout) -> Grid:
    if not (lines := table.lines(layout.metric, layout.by)):
        raise table.refusal()
    board = table.ranking(layout.metric) if layout.mean else Leaderboard(())
    runs = list(table.models)
    letters, shown = legend(lines), _shown_references(lines, layout.published)
    # A paper's table of one task needs no more than its slices' names above the columns.
    is_one_task = bool(layout.by) and len({(each.name, *each.details) for each in lines}) == 1
    columns = []
    for line in lines:
        values = [f"{k} {v}" if isinstance(v, int) else v for k, v in line.slice.items()]
        name = " ".join((values or ["all"]) if is_one_task else [line.name, *values])
        cells = [
            _text(c.estimate, c.is_best, "".join(sorted(letters[mark] for mark in c.marks)))
            if (c := line.cells.get(run))
            else Text()
            for run in runs
        ]
        sizes = sorted({cell.estimate.n for cell in line.cells.values()})
        count = "–".join(f"{size:,}" for size in dict.fromkeys([sizes[0], sizes[-1]]))
        cited = {
            layout.names.get(r.name, r.name): (as_published if r.source else number)(r.value)
            for r in sorted(line.references, key=lambda each: each.kind == "published")
            if r.name in shown
        }
        details = [] if is_one_task else [line.metric, *line.details]
        columns.append(
            GridColumn("" if is_one_task else line.group, name, details, cells, count, cited)
        )
    if layout.names:
        columns = _renamed(columns, layout.names)
    notes = [f"{lines[0].name}: {', '.join([lines[0].metric, *lines[0].details])}."] * is_one_task
    notes += [*_key(lines, letters), *_on_the_mean(board), *_on_references(lines, shown)]
    notes += [note for result in table.results for note in agreement_note(result)]
    columns = [*columns, *_of_the_mean(board, runs)]
    blocks = [columns] if is_one_task else _blocks(columns)
    return Grid([table.models[run] for run in runs], blocks, layout.names.get("n", "n"), notes)


def _text(estimate: Estimate, is_bold: bool = False, marks: str = "") -> Text:
    if estimate.p is not None and estimate.p >= SIGNIFICANCE:
        marks = f"{marks},ns".lstrip(",")
    return Text(number(estimate.value), interval(estimate), is_bold, marks)


def _renamed(columns: Sequence[GridColumn], names: Mapping[str, str]) -> list[GridColumn]:
    order = {name: place for place, name in enumerate(names)}
    return [
        replace(each, name=names.get(each.name, each.name))
        for each in sorted(columns, key=lambda each: order.get(each.name, -1))
    ]


def _of_the_mean(board: Leaderboard, runs: Sequence[Path]) -> Iterator[GridColumn]:
    places, has_rivals = {place.run: place for place in board.places}, len(board.places) > 1

    def column(name: str, details: Sequence[str], text: Callable[[Place], Text]) -> GridColumn:
        cells = [text(places[run]) if run in places else Text() for run in runs]
        return GridColumn("", name, details, cells)

    def mean(place: Place) -> Text:
        return _text(place.standing.mean, has_rivals and place.standing.rank_low == 1)

    def rank(place: Place) -> Text:
        allowed = ranks(place.standing)
        return Text(str(place.standing.rank), "" if allowed.isdigit() else f"[{allowed}]")

    if board.is_rescaled:
        yield column("mean", [], lambda place: _text(place.plain))
    if places:
        yield column("mean", ["above chance"] if board.is_rescaled else [], mean)
    if has_rivals:
        yield column("rank", [], rank)


def _blocks(columns: Sequence[GridColumn]) -> list[list[GridColumn]]:
    """A group stays whole where it fits, and is cut evenly where it does not."""
    blocks: list[list[GridColumn]] = []
    for _, members in groupby(columns, lambda column: column.group):
        group = list(members)
        if blocks and len(blocks[-1]) + len(group) <= _WIDTH:
            blocks[-1] += group
        else:
            step = -(-len(group) // -(-len(group) // _WIDTH))
            blocks += [group[start : start + step] for start in range(0, len(group), step)]
    return blocks


def _shown_references(lines: Sequence[Line], every: bool) -> set[str]:
    """Those that fill most of the table. A task's place is filled by any of its metrics."""
    places = defaultdict(set)
    for line in lines:
        for each in line.references:
            places[each.name].add((line.name, *line.slice.items()))
    count = len({(line.name, *line.slice.items()) for line in lines})
    return {name for name, filled in places.items() if every or 2 * len(filled) > count}


def _key(lines: Sequence[Line], letters: Mapping[str, str]) -> Iterator[str]:
    cells = [cell for line in lines for cell in line.cells.values()]
    yield "In brackets: 95% intervals."
    if any(cell.is_best for cell in cells):
        yield "In bold: the best on the shared items, and those not clearly worse."
    marks = [f"{letter}: {mark}" for mark, letter in letters.items()]
    marks += ["ns: not significant"] * any(_text(cell.estimate).marks for cell in cells)
    if marks:
        yield f"Marks: {'; '.join(marks)}."


def _on_the_mean(board: Leaderboard) -> Iterator[str]:
    if board.places:
        scale = " Ranks follow the mean above chance, where guessing is 0 and perfect is 1."
        tasks = f"{len(board.tasks)} tasks" if board.tasks[1:] else board.tasks[0]
        yield f"The mean is of the first score of {tasks}." + scale * board.is_rescaled
    yield from board.notes


def _on_references(lines: Sequence[Line], shown: set[str]) -> Iterator[str]:
    cited = [(line, r) for line in lines for r in line.references if r.source and r.name in shown]
    if sources := dict.fromkeys(each.source for _, each in cited):
        yield f"Published figures: {'; '.join(sources)}.".replace("?.", "?")
    results = [r for line, _ in cited for cell in line.cells.values() for r, _ in cell.sources]
    caveats = dict.fromkeys(caveat for result in results for caveat in result.caveats)
    if len(caveats) <= _MOST_CAVEATS:
        yield from caveats
    else:
        tasks = listing(dict.fromkeys(result.task for result in results if result.caveats), 3)
        yield f"They come from other items or prompts on {tasks}, and are context only."
