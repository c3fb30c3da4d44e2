"""The report card in a terminal."""

import io
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from rich import box
from rich.console import Console, RenderableType
from rich.table import Column, Table
from rich.text import Text

from pagella.benchmarks.overall import Overall
from pagella.core.errors import listing
from pagella.report.formatting import (
    as_published,
    columns_line,
    interval,
    number,
    printable,
    ranks,
    slice_name,
)
from pagella.report.ranking import Leaderboard
from pagella.report.table import Cell, Line, ScoreTable, key, legend, marks_of, title
from pagella.results.result import Result
from pagella.stats.paired import SIGNIFICANCE
from pagella.stats.scores import Estimate, Reference, Score, Slice

Rows = list[list[str | Text]]
_METRICS_A_TABLE = 2
_RUNS_ACROSS, _TASKS_ACROSS = 2, 2  # what 80 columns hold


def console(stderr: bool = False) -> Console:
    """Users' and models' text is never read as markup."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def warn(warnings: Iterable[str], to: Console | None = None) -> None:
    for warning in warnings:
        line = Text.assemble(("Warning: ", "bold yellow"), printable(warning))
        (to or console(stderr=True)).print(line, soft_wrap=True)


def show(scores: ScoreTable, warnings: Sequence[str], to: Console | None = None) -> None:
    """One run's cards, or several runs' table. Warnings go to standard error, unless `to`."""
    out = to or console()
    if len(scores.models) > 1:
        board = scores.ranking()
        for part in _side_by_side(scores.models, scores.lines()):
            out.print(part)
        # Of one task on the same items, a ranking would repeat the table.
        if board.places[1:] and (board.tasks[1:] or board.notes):
            show_ranking(board, (), out)
        warn([*board.notes, *warnings_of_runs(scores.results)], to)
    else:
        for result in scores.results:
            for part in _card(result):
                out.print(part)
            older = [mark for mark in scores.marks(result) if mark not in result.limitations]
            warn([*result.warnings, *(f"This score is {mark}." for mark in older)], to)
            out.print(Text(printable(result.signature), "dim"), soft_wrap=True, end="\n\n")
        for part in (part for each in scores.overalls for part in _overall_card(each)):
            out.print(part)
    for note in scores.notes:
        out.print(Text(printable(note), "dim"), soft_wrap=True)
    warn(warnings, to)


def show_ranking(board: Leaderboard, warnings: Sequence[str], to: Console | None = None) -> None:
    out = to or console()
    rows: Rows = [
        [str(p.standing.rank), ranks(p.standing), p.name, cell(p.standing.mean, digits=3)]
        for p in board.places
    ]
    out.print(table(["rank", "95% range", "model", "mean [95% interval]"], rows))
    scale = ", rescaled so that chance is 0 and perfect is 1" if board.is_rescaled else ""
    tasks = (f"{task} ({metric})" for task, metric in zip(board.tasks, board.metrics, strict=True))
    out.print(Text(printable(f"The mean is of {listing(tasks, 50)}{scale}.")))
    if board.winner:
        out.print(Text("The first model is best: its lead is too large to be luck."))
    elif board.places[1:]:
        out.print(Text("There is no clear winner: where ranges overlap, the order may be chance."))
    warn(warnings, to)


def warnings_of_runs(results: Sequence[Result]) -> list[str]:
    """Each once, however many runs have it."""
    holders = defaultdict(list)
    for result in results:
        for text in result.warnings:
            holders[result.label, text].append(result.evaluation.folder)
    return [
        f"{folders[0]}: {text}" if len(folders) == 1 else f"{task}, in {len(folders)} runs: {text}"
        for (task, text), folders in holders.items()
    ]


def _side_by_side(models: Mapping[Path, str], lines: Sequence[Line]) -> Iterator[RenderableType]:
    """A few models are the columns. More are the rows, in a table for every few tasks."""
    letters = legend(lines)
    if len(models) <= _RUNS_ACROSS:
        named = ((line, [title(line), line.metric.replace("_", " ")]) for line in lines)
        rows: Rows = [[*h, *(_marked(n.cells.get(r), letters) for r in models)] for n, h in named]
        yield table(["task", "metric", *models.values()], rows)
    for start in range(0, len(lines), _TASKS_ACROSS) if len(models) > _RUNS_ACROSS else ():
        some = lines[start : start + _TASKS_ACROSS]
        rows = [
            [name, *(_marked(line.cells.get(run), letters) for line in some)]
            for run, name in models.items()
            if any(run in line.cells for line in some)
        ]
        yield table(["model", *(f"{title(n)}\n{n.metric.replace('_', ' ')}" for n in some)], rows)
    if marks := key(lines):
        yield Text(printable(" ".join(marks)), "dim")


def _marked(found: Cell | None, letters: Mapping[str, str]) -> Text:
    if found is None:
        return Text("")
    return Text.assemble(cell(found.estimate), f" {marks_of(found, letters)}".rstrip())


def as_text(write: Callable[[Console], None]) -> str:
    text = io.StringIO()
    write(Console(file=text, width=100, force_jupyter=False))
    return text.getvalue().rstrip()


def table(header: Sequence[str], rows: Iterable[Sequence[str | Text]]) -> Table:
    """Cells wrap where the terminal is narrow, and are never cut."""
    columns = [
        Column(Text(printable(name)), overflow="fold", justify="right" if name == "n" else "left")
        for name in header
    ]
    grid = Table(*columns, box=box.SIMPLE, pad_edge=False, collapse_padding=True)
    for row in rows:
        grid.add_row(*(cell if isinstance(cell, Text) else Text(printable(cell)) for cell in row))
    return grid


def _card(result: Result) -> Iterator[RenderableType]:
    method = f" ({result.method})" if result.method else ""
    yield Text.assemble((printable(f"{result.label}: {result.model}"), "bold"), method)
    paths, data = result.evaluation.manifest.paths, result.evaluation.manifest.data
    facts = [
        result.definition.title,
        data.source,
        result.predictions,
        str(result.evaluation.folder),
    ]
    yield Text(
        printable("\n".join(filter(None, facts)))
        + (f" ({' and '.join(paths)} path)" if paths else ""),
        "dim",
    )
    if data.columns:
        yield Text(printable(columns_line(data.columns, data.unused)), "dim")
    if result.skipped:
        yield Text(f"{result.skipped}.")
    if tokens := result.tokens:
        yield Text(f"Tokens: {tokens[0]:,} read, {tokens[1]:,} written.", "dim")
    if not result.scores:
        yield Text("\nThere is no gold, so no score: pagella show --items prints the predictions.")

    by_keys: defaultdict[tuple[str, ...], list[Score]] = defaultdict(list)
    for score in result.scores:
        if not score.detail:
            by_keys[tuple(score.slice)].append(score)
    beside = [each for each in result.references if each.kind != "published"]
    for keys, scores in by_keys.items():
        if not keys:
            yield _whole_table(scores, beside)
        elif len({slice_name(score.slice) for score in scores}) > 1 or () not in by_keys:
            yield from _slice_tables(keys, scores, beside)
    if any(_insignificant(score.estimate) for scores in by_keys.values() for score in scores):
        yield Text(f"ns: not significant (p ≥ {SIGNIFICANCE}).")
    for line in [*_published(result), *result.caveats, *result.notes]:
        yield Text(printable(line))


def _overall_card(overall: Overall) -> Iterator[RenderableType]:
    yield Text(printable(f"{overall.name} overall: {overall.members[0].model}"), "bold")
    yield Text(printable(f"{overall.group.title}; {overall.conditions}"), "dim")
    yield _whole_table(overall.scores, ())
    yield from (Text(line) for line in [*_cited(overall.references), *overall.notes, ""])


def _whole_table(scores: Sequence[Score], references: Sequence[Reference]) -> Table:
    names = _names(references, scores)
    rows: Rows = [
        [
            score.name,
            cell(score.estimate),
            f"{score.estimate.n:,}",
            *_beside(references, names, score.name, {}),
        ]
        for score in scores
    ]
    return table(["", "score [95% interval]", "n", *names], rows)


def _slice_tables(
    keys: Sequence[str], scores: Sequence[Score], references: Sequence[Reference]
) -> Iterator[Table]:
    metrics = list(dict.fromkeys(score.name for score in scores))
    width = 3 if len(metrics) == 3 and not _names(references, scores) else _METRICS_A_TABLE
    for start in range(0, len(metrics), width):
        shown = metrics[start : start + width]
        by_slice: defaultdict[str, dict[str, Score]] = defaultdict(dict)
        for score in scores:
            if score.name in shown:
                by_slice[" ".join(map(str, score.slice.values()))][score.name] = score
        names = _names(references, [score for score in scores if score.name == shown[0]])
        rows: Rows = []
        for name, own in by_slice.items():
            first = next(iter(own.values()))
            cells = [cell(own[m].estimate, first.estimate.n) if m in own else "" for m in shown]
            rows.append(
                [
                    name,
                    f"{first.estimate.n:,}",
                    *cells,
                    *_beside(references, names, shown[0], first.slice),
                ]
            )
        yield table([", ".join(keys), "n", *shown, *names], rows)


def _names(references: Sequence[Reference], scores: Sequence[Score]) -> list[str]:
    places = {(score.name, slice_name(score.slice)) for score in scores}
    fitting = (each for each in references if (each.metric, slice_name(each.slice)) in places)
    return list(dict.fromkeys(each.name for each in fitting))


def _beside(
    references: Sequence[Reference], names: Sequence[str], metric: str, place: Slice
) -> list[str]:
    values = {r.name: r.value for r in references if r.metric == metric and r.slice == place}
    return [number(values[name]) if name in values else "" for name in names]


def cell(estimate: Estimate, usual_n: int | None = None, digits: int = 2) -> Text:
    after = [
        interval(estimate, digits),
        "ns" if _insignificant(estimate) else "",
        f"n={estimate.n:,}" if usual_n not in (None, estimate.n) else "",
    ]
    return Text.assemble(
        (number(estimate.value), "bold"), (" " + " ".join(filter(None, after)), "dim")
    )


def _insignificant(estimate: Estimate) -> bool:
    return estimate.p is not None and estimate.p >= SIGNIFICANCE


def _published(result: Result) -> Iterator[str]:
    """The figures that go with the main scores, or else all that are for the whole task."""
    figures = [each for each in result.references if each.kind == "published"]
    if not figures:
        return
    level = [each for each in figures if each.slice.keys() == result.headline.slice.keys()]
    main = {score.name for score in result.main_scores}
    yield from _cited([each for each in level if each.metric in main] or level)


def _cited(figures: Sequence[Reference]) -> Iterator[str]:
    lines = defaultdict(list)
    for each in figures:
        what = " ".join(filter(None, [each.metric, slice_name(each.slice)]))
        note = f" ({each.note})" if each.note else ""
        lines[f"Published {what} ({each.source})"].append(
            f"{each.name} {as_published(each.value)}{note}"
        )
    yield from (f"{heading}: {', '.join(values)}." for heading, values in lines.items())
