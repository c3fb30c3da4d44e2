"""Any suite's scores as tables, with the figures to read them against underneath."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pagella.core.scores import Estimate, Reference
from pagella.report.page.entries import Place, Subject
from pagella.report.page.naming import capitalised, metric_name, place_name

MOST_COLUMNS = 9
_METRICS_A_TABLE = 6
_KINDS = ("baseline", "students", "published")

Column = tuple[str, Place]  # a metric and a slice


@dataclass(frozen=True)
class Row:
    name: str
    kind: str  # "model", or a reference's kind
    cells: Sequence[Estimate | float | None]
    series: int | None = None
    note: str = ""


@dataclass(frozen=True)
class Table:
    caption: str
    columns: Sequence[str]
    groups: Sequence[tuple[str, Sequence[Row]]]  # rows under a heading, which may be empty
    notes: Sequence[str] = ()

    @property
    def sizes(self) -> list[int | None]:
        """Each column's n, if all its scores have the same."""
        rows = [row for _, rows in self.groups for row in rows]
        sizes = [
            {cell.n for cell in column if isinstance(cell, Estimate)}
            for column in zip(*(row.cells for row in rows), strict=True)
        ]
        return [found.pop() if len(found) == 1 else None for found in sizes]


def across(subject: Subject, metric: str, keys: tuple[str, ...]) -> Table:
    """One metric as the papers print it: a row for each model, and a column for each slice."""
    places = subject.layout[keys][metric]
    if len(places) > MOST_COLUMNS:
        return next(down(subject, [metric], keys))
    places = [*subject.layout.get((), {}).get(metric, []), *places]
    columns = [(metric, place) for place in places]
    return Table(
        _caption(metric_name(metric), keys),
        [place_name(place) for place in places],
        [("", _rows(subject, columns))],
        _sources(subject, columns),
    )


def down(subject: Subject, metrics: Sequence[str], keys: tuple[str, ...]) -> Iterator[Table]:
    """A column for each metric, and the models' rows under each slice in turn."""
    for start in range(0, len(metrics), _METRICS_A_TABLE):
        shown = metrics[start : start + _METRICS_A_TABLE]
        places = dict.fromkeys(place for metric in shown for place in subject.layout[keys][metric])
        groups = [
            (place_name(place) if place else "", _rows(subject, [(m, place) for m in shown]))
            for place in places
        ]
        yield Table(
            _caption(metric_name(shown[0]) if len(metrics) == 1 else "scores", keys),
            list(map(metric_name, shown)),
            groups,
            _sources(subject, [(metric, place) for metric in shown for place in places]),
        )


def _caption(what: str, keys: Sequence[str]) -> str:
    return capitalised(f"{what} by {' and '.join(keys)}" if keys else f"{what} on the whole task")


def _rows(subject: Subject, columns: Sequence[Column]) -> list[Row]:
    rows = [
        Row(entry.name, "model", [entry.estimates.get(column) for column in columns], entry.series)
        for entry in subject.entries
    ]
    return [
        row
        for row in [*rows, *_reference_rows(subject, columns)]
        if row.cells.count(None) < len(columns)
    ]


def _reference_rows(subject: Subject, columns: Sequence[Column]) -> Iterator[Row]:
    found: defaultdict[tuple[str, str, str], dict[Column, Reference]] = defaultdict(dict)
    for column in columns:
        for each in subject.references(*column):
            # A baseline's note says whose it is; a published figure's goes under the table.
            found[each.kind, each.name, each.note * (each.kind == "baseline")][column] = each
    for (kind, name, note), own in sorted(found.items(), key=lambda row: _KINDS.index(row[0][0])):
        cells = [own[column].value if column in own else None for column in columns]
        yield Row(name, kind, cells, note=note)


def _sources(subject: Subject, columns: Sequence[Column]) -> list[str]:
    cited = [each for column in columns for each in subject.references(*column) if each.source]
    if not cited:
        return []
    names = {each.name for each in cited}
    noted: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for each in cited:
        if each.note:
            noted[each.note][each.name] = None
    notes = [
        f"{'All' if len(own) == len(names) > 1 else ', '.join(own)}: {note}."
        for note, own in noted.items()
    ]
    return [f"Published in {'; '.join(dict.fromkeys(each.source for each in cited))}.", *notes]
