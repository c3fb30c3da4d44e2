"""Any task's scores as tables, with the figures to read them against underneath."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import ceil
from pathlib import Path

from pagella.benchmarks.overall import Overall
from pagella.report.page import links
from pagella.report.page.entries import Entry, Place, Subject, place_of
from pagella.report.page.naming import capitalised, metric_name, place_name
from pagella.report.table import Line, ScoreTable, key, legend, marks_of, title
from pagella.stats.scores import Estimate, Reference

_MOST_COLUMNS = 9
_METRICS_A_TABLE = 6
_ROWS_A_TABLE = 12  # of categories, where the tables are narrow enough to stand side by side
_KINDS = ("baseline", "students", "published")

Column = tuple[str, Place]  # a metric and a slice


@dataclass(frozen=True)
class Heading:
    name: str
    kind: str = "model"  # or a reference's kind, or "slice" or "metric"
    note: str = ""
    term: str = ""  # in terms.toml


@dataclass(frozen=True)
class Linked:
    estimate: Estimate
    link: str = ""  # to its items
    marks: str = ""


@dataclass(frozen=True)
class Row:
    heading: Heading
    cells: Sequence[Linked | Reference | None]

    @property
    def size(self) -> int | None:
        return _size(self.cells)


@dataclass(frozen=True)
class Table:
    caption: Heading
    columns: Sequence[Heading]
    groups: Sequence[tuple[str, Sequence[Row]]]  # rows under a heading, which may be empty
    notes: Sequence[str] = ()

    @property
    def sizes(self) -> list[int | None]:
        rows = [row for _, rows in self.groups for row in rows]
        return list(map(_size, zip(*(row.cells for row in rows), strict=True)))


def across(subject: Subject, metric: str, keys: tuple[str, ...]) -> Iterator[Table]:
    """One metric as the papers print it: a row for each model, and a column for each slice."""
    places = subject.layout[keys][metric]
    is_long = len(places) > _MOST_COLUMNS
    sliced = {each.name for place in places for each in subject.references(metric, place)}
    whole = subject.layout.get((), {}).get(metric, [])
    places = [*whole, *(subject.best_first(metric, places) if is_long else places)]
    columns = [(metric, place) for place in places]
    # A model that was published only for the whole task would add a row of blanks.
    references = [
        each
        for each in _references(subject, columns)
        if each.kind != "published" or each.name in sliced
    ]
    caption = _caption(subject, metric, keys)
    headings = [Heading(_place_name(subject, place), "slice") for place in places]
    rows = _rows(subject, columns, references)
    if is_long:
        yield from _turned(caption, headings, rows, _sources(references))
    else:
        yield Table(caption, headings, [("", rows)], _sources(references))


def down(subject: Subject, metrics: Sequence[str], keys: tuple[str, ...]) -> Iterator[Table]:
    """A column for each metric, and the models' rows under each slice in turn."""
    for start in range(0, len(metrics), _METRICS_A_TABLE):
        shown = metrics[start : start + _METRICS_A_TABLE]
        places = dict.fromkeys(place for metric in shown for place in subject.layout[keys][metric])
        groups, references = [], []
        for place in places:
            columns = [(metric, place) for metric in shown]
            own = _references(subject, columns)
            name = _place_name(subject, place) if place else ""
            groups.append((name, _rows(subject, columns, own)))
            references += own
        caption = _caption(subject, shown[0] if len(metrics) == 1 else "", keys)
        yield Table(caption, list(map(_metric, shown)), groups, _sources(references))


def of_groups(alike: Sequence[Overall], models: Mapping[Path, str]) -> Table:
    """One group's overall figures, from runs under the same conditions."""
    first, rows = alike[0], []
    columns: list[Column] = [(metric, ()) for metric in first.group.metrics]
    for each in alike:
        name = models[each.members[0].run.folder]
        cells = [Linked(score.estimate, links.to_items(model=name)) for score in each.scores]
        rows.append(Row(Heading(name), cells))
    return Table(
        Heading(capitalised(first.conditions)),
        [replace(_metric(metric), term=f"overall_{metric}") for metric in first.group.metrics],
        [("", [*rows, *_reference_rows(first.references, columns)])],
        [
            *dict.fromkeys(note for each in alike for note in each.notes),
            *_sources(first.references),
        ],
    )


def side_by_side(scores: ScoreTable, subjects: Sequence[Subject]) -> Table | None:
    entries = {id(entry.result): entry for subject in subjects for entry in subject.entries}
    lines = [line for line in scores.lines() if len(line.cells) > 1]
    lines = [n for n in lines if not any(r.audit for c in n.cells.values() for r, _ in c.sources)]
    models = {
        run: name for run, name in scores.models.items() if any(run in n.cells for n in lines)
    }
    letters = legend(lines)

    def cell(line: Line, run: Path) -> Linked | None:
        if not (found := line.cells.get(run)):
            return None
        result, score = found.sources[0]
        link = links.to_score(entries[id(result)], score.name, place_of(score.slice))
        link = links.to_items(model=models[run]) if line.is_overall else link
        return Linked(found.estimate, link, marks_of(found, letters))

    def row(line: Line) -> Row:
        term = f"overall_{line.metric}" if line.is_overall else line.metric
        heading = Heading(title(line), "slice", metric_name(line.metric), term)
        return Row(heading, [cell(line, run) for run in models])

    columns, rows = list(map(Heading, models.values())), list(map(row, lines))
    return Table(Heading("Side by side"), columns, [("", rows)], key(lines)) if rows else None


def _turned(
    caption: Heading, slices: Sequence[Heading], models: Sequence[Row], notes: Sequence[str]
) -> Iterator[Table]:
    """Many slices are the rows, and the models the columns."""
    cells = zip(*(row.cells for row in models), strict=True)
    rows = [Row(*each) for each in zip(slices, cells, strict=True)]
    length = ceil(len(rows) / ceil(len(rows) / _ROWS_A_TABLE)) if len(models) <= 4 else len(rows)
    for start in range(0, len(rows), length):
        yield Table(
            replace(caption, note="continued") if start else caption,
            [row.heading for row in models],
            [("", rows[start : start + length])],
            () if start else notes,
        )


def _size(cells: Sequence[Linked | Reference | None]) -> int | None:
    """Their n, if all have the same."""
    sizes = {cell.estimate.n for cell in cells if isinstance(cell, Linked)}
    return sizes.pop() if len(sizes) == 1 else None


def _metric(metric: str) -> Heading:
    return Heading(metric_name(metric), "metric", term=metric)


def _caption(subject: Subject, metric: str, keys: Sequence[str]) -> Heading:
    what = capitalised(metric_name(metric) or "scores")
    where = f"by {' and '.join(keys)}" if keys else f"on {subject.scope}"
    return Heading(f"{what} {where}", term=metric)


def _place_name(subject: Subject, place: Place) -> str:
    name = partial(subject.entries[0].class_name, label=dict(place).get("label"))
    return place_name(tuple((k, name(str(v)) if k == "class" else v) for k, v in place))


def _references(subject: Subject, columns: Sequence[Column]) -> list[Reference]:
    return [each for column in columns for each in subject.references(*column)]


def _rows(
    subject: Subject, columns: Sequence[Column], references: Sequence[Reference]
) -> list[Row]:
    def cell(entry: Entry, column: Column) -> Linked | None:
        estimate = entry.estimates.get(column)
        return Linked(estimate, links.to_score(entry, *column)) if estimate else None

    rows = [
        Row(Heading(entry.name), [cell(entry, column) for column in columns])
        for entry in subject.entries
    ]
    scored = [row for row in rows if any(row.cells)]
    return [*scored, *_reference_rows(references, columns)]


def _reference_rows(references: Sequence[Reference], columns: Sequence[Column]) -> Iterator[Row]:
    found: defaultdict[Heading, dict[Column, Reference]] = defaultdict(dict)
    for each in sorted(references, key=lambda each: _KINDS.index(each.kind)):
        # A baseline's note says whose it is; a published figure's goes under the table.
        is_computed = each.kind == "baseline"
        term = each.name.replace(" ", "_") if is_computed else each.kind
        heading = Heading(each.name, each.kind, each.note * is_computed, term)
        found[heading][each.metric, place_of(each.slice)] = each
    for heading, values in found.items():
        yield Row(heading, [values.get(column) for column in columns])


def _sources(references: Sequence[Reference]) -> list[str]:
    cited = [each for each in references if each.source]
    if not cited:
        return []
    sources = "; ".join(dict.fromkeys(each.source for each in cited))
    names = {each.name for each in cited}
    noted: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for each in cited:
        if each.note:
            noted[each.note][each.name] = None
    notes = [
        f"{'All' if len(own) == len(names) > 1 else ', '.join(own)}: {note}."
        for note, own in noted.items()
    ]
    return [f"Published in {sources}{'' if sources.endswith('?') else '.'}", *notes]
