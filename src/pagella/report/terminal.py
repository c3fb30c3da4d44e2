"""Print results in a terminal: one run's cards, several runs' table, and a ranking."""

import io
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from pagella.core.errors import listing
from pagella.report import formatting
from pagella.report.formatting import metric_label, printable, qualified, slice_name
from pagella.report.ranking import Leaderboard
from pagella.report.table import Line, ScoreTable, footnotes, legend, references_of
from pagella.results.result import Result
from pagella.stats.paired import SIGNIFICANCE
from pagella.stats.scores import Reference, Score

Row = Sequence[str | Text]
_METRICS_ACROSS, _RUNS_ACROSS, _TASKS_ACROSS = 2, 2, 2  # what 80 columns hold
_SEE_THE_ITEMS = "pagella show --items prints the predictions"


def console(stderr: bool = False) -> Console:
    """Make a console that never reads users' or models' text as markup."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def as_text(write: Callable[[Console], None]) -> str:
    text = io.StringIO()
    write(Console(file=text, width=100, force_jupyter=False))
    return text.getvalue().rstrip()


def plain(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def warn(warnings: Iterable[str], to: Console | None = None) -> None:
    for warning in warnings:
        line = Text.assemble(("Warning: ", "bold yellow"), printable(warning))
        (to or console(stderr=True)).print(line, soft_wrap=True)


def table(header: Sequence[str], rows: Iterable[Row]) -> Table:
    """Make a table whose cells wrap where the terminal is narrow, and are never cut."""
    grid = Table(box=box.SIMPLE, pad_edge=False, collapse_padding=True)
    for name in header:
        grid.add_column(plain(name), overflow="fold", justify="right" if name == "n" else "left")
    for row in rows:
        grid.add_row(*(cell if isinstance(cell, Text) else plain(cell) for cell in row))
    return grid


def score_cell(score: Score, usual_n: int | None = None, interval_digits: int = 2) -> Text:
    value, interval = formatting.score_text(score, interval_digits)
    size = f"n={score.estimate.n:,}" if usual_n not in (None, score.estimate.n) else ""
    rest = filter(None, [interval, "ns" if formatting.is_insignificant(score) else "", size])
    return Text.assemble((value, "bold"), (" " + " ".join(rest), "dim"))


def show(scores: ScoreTable, warnings: Sequence[str], to: Console | None = None) -> None:
    """Print one run's cards, or several runs' table. Warnings go to `to`, or else to stderr."""
    out = to or console()
    if len(scores.models) > 1:
        board = scores.ranking()
        for part in _side_by_side(scores.models, scores.lines()):
            out.print(part)
        # Of one task on the same items, a ranking would repeat the table.
        if len(board.runs) > 1 and (len(board.tasks) > 1 or board.notes):
            show_ranking(board, (), out)
        warn([*board.notes, *warnings_of_runs(scores.results)], to)
    else:
        for result in scores.results:
            for part in _card(result):
                out.print(part)
            older = [text for text in scores.caveats(result) if text not in result.limitations]
            warn([*result.warnings, *(f"This score is {caveat}." for caveat in older)], to)
            out.print(plain("\n".join(_provenance(result)), "dim"), soft_wrap=True, end="\n\n")
        for overall in scores.overalls:
            out.print(plain(f"{overall.name} overall: {overall.members[0].model}", "bold"))
            out.print(plain(f"{overall.group.title}; {overall.conditions}", "dim"))
            out.print(_task_table(overall.scores, ()))
            out.print(plain("\n".join([*_citations(overall.references), *overall.notes, ""])))
    for note in scores.notes:
        out.print(plain(note, "dim"), soft_wrap=True)
    warn(warnings, to)


def show_ranking(board: Leaderboard, warnings: Sequence[str], to: Console | None = None) -> None:
    out = to or console()
    rows: list[Row] = [
        [str(run.standing.rank), run.rank_range, run.name, score_cell(run.mean, interval_digits=3)]
        for run in board.runs
    ]
    out.print(table(["rank", "95% range", "model", "mean [95% interval]"], rows))
    tasks = listing(map(qualified, board.tasks, board.metrics), 50)
    if board.is_rescaled:
        out.print(plain(f"The mean is of {tasks}, rescaled so that chance is 0 and perfect is 1."))
    else:
        out.print(plain(f"The mean is of {tasks}. {board.scale_note}".rstrip()))
    if board.winner:
        out.print(plain("The first model is best: its lead is too large to be luck."))
    elif len(board.runs) > 1:
        out.print(plain("There is no clear winner: where ranges overlap, the order may be chance."))
    warn(warnings, to)


def warnings_of_runs(results: Sequence[Result]) -> list[str]:
    """List each warning once, however many runs have it."""
    by_warning = defaultdict(list)
    for result in results:
        for text in result.warnings:
            by_warning[result.label, text].append(result.evaluation.folder)
    return [
        f"{folders[0]}: {text}" if len(folders) == 1 else f"{task}, in {len(folders)} runs: {text}"
        for (task, text), folders in by_warning.items()
    ]


def _side_by_side(models: Mapping[Path, str], lines: Sequence[Line]) -> Iterator[RenderableType]:
    """Lay out a few models as columns, and more as rows, in a table for every few tasks."""
    letters = legend(lines)

    def heading(line: Line) -> list[str]:
        return [line.title, line.metric.name.replace("_", " ")]

    def marked(line: Line, run: Path) -> Text:
        if not (cell := line.cells.get(run)):
            return Text("")
        return Text.assemble(score_cell(cell.score), f" {cell.marks(letters)}".rstrip())

    rows: list[Row]
    if len(models) <= _RUNS_ACROSS:
        rows = [[*heading(line), *(marked(line, run) for run in models)] for line in lines]
        yield table(["task", "metric", *models.values()], rows)
    else:
        for start in range(0, len(lines), _TASKS_ACROSS):
            batch = lines[start : start + _TASKS_ACROSS]
            runs = [run for run in models if any(run in line.cells for line in batch)]
            rows = [[models[run], *(marked(line, run) for line in batch)] for run in runs]
            yield table(["model", *("\n".join(heading(line)) for line in batch)], rows)
    if notes := footnotes(lines):
        yield plain(" ".join(notes), "dim")


def _card(result: Result) -> Iterator[RenderableType]:
    """Lay out the scores, and then the notes on how to read them."""
    method = f" ({result.method})" if result.method else ""
    yield Text.assemble((printable(f"{result.label}: {result.model}"), "bold"), method)
    if not result.scores:
        yield plain(f"\nThere is {result.why_no_score}, so no score: {_SEE_THE_ITEMS}.")

    shown = [score for score in result.scores if not (score.detail or result.says_nothing(score))]
    slicings = dict.fromkeys(tuple(score.slice) for score in shown)
    baselines = [r for r in result.references if r.kind != "published"]
    for keys in slicings:
        scores = [score for score in shown if tuple(score.slice) == keys]
        if not keys:
            yield _task_table(scores, baselines)
        elif len({slice_name(score.slice) for score in scores}) > 1 or () not in slicings:
            yield from _slice_tables(scores, baselines)
    if any(map(formatting.is_insignificant, shown)):
        yield plain(f"ns: not significant (p ≥ {SIGNIFICANCE}).")
    # Those that go with the main scores, or else all that are for the whole task.
    published = [r for r in result.references if r.kind == "published"]
    published = [r for r in published if r.slice.keys() == result.headline.slice.keys()]
    main = [r for r in published if r.metric in {score.name for score in result.main_scores}]
    yield from map(plain, [*_citations(main or published), *result.caveats, *result.notes])
    if result.skipped:
        yield plain(f"{result.skipped}.")


def _provenance(result: Result) -> Iterator[str]:
    """Yield the lines that end a card: what was scored, where it is stored, and the signature."""
    paths, data = result.evaluation.manifest.paths, result.evaluation.manifest.data
    if result.definition.title:
        yield f"Task: {result.definition.title}"
    if data.source:
        yield f"Data: {data.source}"
    if data.columns:
        yield formatting.columns_line(data.columns, data.unused)
    if result.predictions:
        yield f"Predictions: {result.predictions}"
    if tokens := result.tokens:
        yield f"Tokens: {tokens[0]:,} read, {tokens[1]:,} written."
    route = f"{' and '.join(paths)} path" if paths else ""
    yield f"Stored in: {qualified(str(result.evaluation.folder), route)}"
    yield result.signature


def _task_table(scores: Sequence[Score], references: Sequence[Reference]) -> Table:
    """Make a row for each metric, on the whole task."""
    names, rows = _reference_names(references, scores), list[Row]()
    for score in scores:
        label, n = metric_label(score.metric, {}), f"{score.estimate.n:,}"
        rows.append([label, score_cell(score), n, *_reference_cells(references, names, score)])
    return table(["", "score [95% interval]", "n", *names], rows)


def _slice_tables(scores: Sequence[Score], references: Sequence[Reference]) -> Iterator[Table]:
    """Make a row for each slice, in a table for every few metrics."""
    metrics = list(dict.fromkeys(metric_label(score.metric, {}) for score in scores))
    width = 3 if len(metrics) == 3 and not _reference_names(references, scores) else _METRICS_ACROSS
    for start in range(0, len(metrics), width):
        batch = metrics[start : start + width]
        by_slice: defaultdict[str, dict[str, Score]] = defaultdict(dict)
        for score in scores:
            if (metric := metric_label(score.metric, {})) in batch:
                by_slice[" ".join(map(str, score.slice.values()))][metric] = score
        leading = [row[batch[0]] for row in by_slice.values() if batch[0] in row]
        names, rows = _reference_names(references, leading), list[Row]()
        for name, row in by_slice.items():
            n = next(iter(row.values())).estimate.n
            cells = [score_cell(row[metric], n) if metric in row else "" for metric in batch]
            beside = _reference_cells(references, names, row[batch[0]]) if batch[0] in row else []
            rows.append([name, f"{n:,}", *cells, *beside])
        yield table([", ".join(scores[0].slice), "n", *batch, *names], rows)


def _reference_names(references: Sequence[Reference], scores: Sequence[Score]) -> list[str]:
    scored = {(score.name, slice_name(score.slice)) for score in scores}
    return [*dict.fromkeys(r.name for r in references if (r.metric, slice_name(r.slice)) in scored)]


def _reference_cells(references: Sequence[Reference], names: Sequence[str], score: Score) -> Row:
    values = {reference.name: reference.value for reference in references_of(score, references)}
    return [formatting.number(values[name]) if name in values else "" for name in names]


def _citations(published: Sequence[Reference]) -> list[str]:
    figures = defaultdict(list)
    for reference in published:
        metric = f"{reference.metric} {slice_name(reference.slice)}".rstrip()
        figure = f"{reference.name} {formatting.as_published(reference.value)}"
        figures[metric, reference.source].append(qualified(figure, reference.note))
    return [f"Published {qualified(*key)}: {', '.join(texts)}." for key, texts in figures.items()]
