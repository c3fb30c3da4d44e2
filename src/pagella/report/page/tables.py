"""Lay out any task's scores as tables, with the figures to read them against underneath."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from math import ceil
from typing import Any, NamedTuple

from pagella.benchmarks.overall import Overall
from pagella.report.page import links
from pagella.report.page.tasks import SliceKey, Slicing, TaskResults, TaskRun, slice_label
from pagella.report.page.terms import Term, capitalised, term_name
from pagella.report.table import ScoreTable, footnotes, legend
from pagella.results.items import ScoredItem
from pagella.stats.metric import ACCURACY, CALIBRATED
from pagella.stats.scores import Reference, Score

_MOST_COLUMNS = 9
_METRICS_A_TABLE = 6
_ROWS_A_TABLE = 12  # of categories, where the tables are narrow enough to stand side by side
_REFERENCE_KINDS = ("baseline", "students", "published")

Columns = Sequence[tuple[str, SliceKey]]  # a metric and a slice each


class Heading(NamedTuple):
    name: str
    kind: str = "model"  # or a reference's kind, or "slice" or "metric"
    note: str = ""
    term: Term = ""


class ScoreCell(NamedTuple):
    score: Score
    link: str  # to its items
    marks: str = ""


Cell = ScoreCell | Reference | None
Row = tuple[Heading, Sequence[Cell]]


class Table(NamedTuple):
    caption: Heading
    columns: Sequence[Heading]
    groups: Sequence[tuple[str, Sequence[Row]]]  # rows under a heading, which may be empty
    notes: Sequence[str]

    @property
    def sizes(self) -> list[int | None]:
        rows = (cells for _, rows in self.groups for _, cells in rows)
        return list(map(common_size, zip(*rows, strict=True)))


class Confusion(NamedTuple):
    model: str
    title: str
    rows: dict[str, dict[str, tuple[int, str]]]  # by gold and predicted class: a count and its link


def common_size(cells: Iterable[Cell]) -> int | None:
    """Return the scores' n, if all have the same."""
    sizes = {cell.score.estimate.n for cell in cells if isinstance(cell, ScoreCell)}
    return sizes.pop() if len(sizes) == 1 else None


def by_slice(task: TaskResults, metric: str, slicing: Slicing) -> Iterator[Table]:
    """Lay out one metric as papers do: a row for each model, and a column for each slice."""
    slices = task.slices(metric, *slicing)
    is_long = len(slices) > _MOST_COLUMNS
    sliced = {r.name for slice_ in slices for r in task.references[metric, slice_]}
    slices = [*task.slices(metric), *task.best_first(metric, slices)]
    columns = [(metric, slice_) for slice_ in slices]
    references = [reference for column in columns for reference in task.references[column]]
    # A model that was published only for the whole task would add a row of blanks.
    references = [r for r in references if r.kind != "published" or r.name in sliced]
    caption, notes = _caption(task, task.metrics[metric], slicing), _citations(references)
    headings = [Heading(_slice_name(task, slice_), "slice") for slice_ in slices]
    rows = [*_model_rows(task, columns), *_reference_rows(references, columns)]
    if not is_long:
        yield Table(caption, headings, [("", rows)], notes)
        return
    # Many slices are the rows, and the models the columns.
    turned = list(zip(headings, zip(*(cells for _, cells in rows), strict=True), strict=True))
    models, count = [heading for heading, _ in rows], len(turned)
    length = ceil(count / ceil(count / _ROWS_A_TABLE)) if len(models) <= 4 else count
    for start in range(0, count, length):
        yield Table(caption, models, [("", turned[start : start + length])], notes)
        caption, notes = caption._replace(note="continued"), []


def by_metric(task: TaskResults, metrics: Sequence[str], slicing: Slicing) -> Iterator[Table]:
    """Lay out a column for each metric, and the models' rows under each slice in turn."""
    for start in range(0, len(metrics), _METRICS_A_TABLE):
        batch = [task.metrics[name] for name in metrics[start : start + _METRICS_A_TABLE]]
        groups, cited = [], []
        slices = dict.fromkeys(s for metric in batch for s in task.slices(metric.name, *slicing))
        for slice_ in task.best_first(batch[0].name, list(slices)):
            columns = [(metric.name, slice_) for metric in batch]
            references = [reference for column in columns for reference in task.references[column]]
            rows = [*_model_rows(task, columns), *_reference_rows(references, columns)]
            groups.append((_slice_name(task, slice_) if slice_ else "", rows))
            cited += references
        caption = _caption(task, batch[0] if len(metrics) == 1 else "", slicing)
        headings = [Heading(term_name(metric), "metric", term=metric) for metric in batch]
        yield Table(caption, headings, groups, _citations(cited))


def overall_tables(scores: ScoreTable) -> dict[tuple[str, str], list[Table]]:
    """Lay out each group's overall figures, by its name and title: a table for each setup."""
    alike: defaultdict[tuple[str, str], list[Overall]] = defaultdict(list)
    for overall in scores.overalls:
        alike[overall.name, overall.conditions].append(overall)
    tables = defaultdict(list)
    for (group, conditions), overalls in alike.items():
        first, metrics, rows = overalls[0], overalls[0].group.metrics, list[Row]()
        for overall in overalls:
            name = scores.models[overall.members[0].run.folder]
            cells = [ScoreCell(score, links.to_items(model=name)) for score in overall.scores]
            rows.append((Heading(name), cells))
        rows += _reference_rows(first.references, [(metric, ()) for metric in metrics])
        headings = [Heading(term_name(m), "metric", term=f"overall_{m}") for m in metrics]
        notes = list(dict.fromkeys(note for overall in overalls for note in overall.notes))
        notes += _citations(first.references)
        table = Table(Heading(capitalised(conditions)), headings, [("", rows)], notes)
        tables[group, first.group.title].append(table)
    return tables


def side_by_side(scores: ScoreTable, tasks: Sequence[TaskResults]) -> Table | None:
    """Lay out the scores that several runs have, with a column for each run."""
    runs = {id(run.result): run for task in tasks for run in task.runs}
    lines = [line for line in scores.lines() if len(line.cells) > 1]
    lines = [n for n in lines if not any(r.audit for c in n.cells.values() for r, _ in c.sources)]
    folders = [folder for folder in scores.models if any(folder in line.cells for line in lines)]
    letters, rows = legend(lines), list[Row]()
    for line in lines:
        cells = {}
        for folder, cell in line.cells.items():
            link = links.to_score(runs[id(cell.sources[0][0])], cell.score)
            link = links.to_items(model=scores.models[folder]) if line.is_overall else link
            cells[folder] = ScoreCell(cell.score, link, cell.marks(letters))
        term = f"overall_{line.metric.name}" if line.is_overall else line.metric
        name = term_name(replace(line.metric, lower_is_better=False))  # the title says that
        heading = Heading(line.title, "slice", name, term)
        rows.append((heading, list(map(cells.get, folders))))
    columns = [Heading(scores.models[folder]) for folder in folders]
    return Table(Heading("Side by side"), columns, [("", rows)], footnotes(lines)) if rows else None


def confusion_matrices(run: TaskRun) -> Iterator[Confusion]:
    """Yield a matrix for each label and prompt, and another where it was calibrated."""
    by_label: defaultdict[tuple[str, str | int], list[ScoredItem]] = defaultdict(list)
    for item in run.result.items:
        by_label[str(item.slice["label"]), item.slice.get("prompt", "")].append(item)
    has_several_labels = len({label for label, _ in by_label}) > 1
    for (label, prompt), items in by_label.items():
        metrics = [ACCURACY]
        if CALIBRATED in items[0].variants:
            metrics.append(ACCURACY.with_variant(CALIBRATED))
        counts = Counter((m, i.gold, i.answer_by(m).prediction) for m in metrics for i in items)
        classes = sorted({name for _, *pair in counts for name in pair if name})
        names = {name: run.class_name(name, label) for name in classes}
        golds: dict[Any, str] = names if items[0].gold else {None: ""}
        slice_ = {"label": label if has_several_labels else "", "prompt": prompt}
        for metric in metrics:
            rows: defaultdict[str, dict[str, tuple[int, str]]] = defaultdict(dict)
            for gold, row in golds.items():
                for predicted, column in names.items():
                    link = links.to_slice(run, metric, slice_, answer=column, gold=row)
                    rows[row or "all texts"][column] = counts[metric, gold, predicted], link
            words = [slice_["label"], prompt and f"prompt {prompt}", metric.variant or "plain"]
            yield Confusion(run.name, ", ".join(str(word) for word in words if word), rows)


def _caption(task: TaskResults, metric: Term, slicing: Slicing) -> Heading:
    sample, *others = {run.result.sample for run in task.runs}
    where = f"on a sample of {sample}" if sample else "on the whole task"
    if slicing or others:
        where = f"by {' and '.join(slicing)}" if slicing else "on each run's sample"
    return Heading(f"{capitalised(term_name(metric) or 'scores')} {where}", term=metric)


def _slice_name(task: TaskResults, slice_: SliceKey) -> str:
    values = dict(slice_)
    if "class" in values:
        values["class"] = task.runs[0].class_name(str(values["class"]), values.get("label"))
    return slice_label(tuple(values.items()))


def _model_rows(task: TaskResults, columns: Columns) -> Iterator[Row]:
    for run in task.runs:
        if any(scores := list(map(run.scores.get, columns))):
            cells = [ScoreCell(s, links.to_score(run, s)) if s else None for s in scores]
            yield Heading(run.name), cells


def _reference_rows(references: Sequence[Reference], columns: Columns) -> list[Row]:
    rows: defaultdict[Heading, dict[tuple[str, SliceKey], Reference]] = defaultdict(dict)
    for reference in sorted(references, key=lambda r: _REFERENCE_KINDS.index(r.kind)):
        name, kind = reference.name, reference.kind
        heading = Heading(name, kind, term=kind)  # a published figure's note goes under the table
        if kind == "baseline":
            heading = Heading(name, kind, reference.note, name.replace(" ", "_"))
        rows[heading][reference.metric, tuple(reference.slice.items())] = reference
    return [(heading, list(map(row.get, columns))) for heading, row in rows.items()]


def _citations(references: Sequence[Reference]) -> list[str]:
    if not (cited := [reference for reference in references if reference.source]):
        return []
    sources = "; ".join(dict.fromkeys(reference.source for reference in cited))
    notes = [f"Published in {sources}{'' if sources.endswith('?') else '.'}"]
    for note in dict.fromkeys(reference.note for reference in cited if reference.note):
        names = dict.fromkeys(reference.name for reference in cited if reference.note == note)
        is_of_all = len(names) == len({reference.name for reference in cited}) > 1
        notes.append(f"{'All' if is_of_all else ', '.join(names)}: {note}.")
    return notes
