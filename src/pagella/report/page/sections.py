"""Which tables and figures each kind of task shows, and which it folds away."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from pagella.benchmarks.overall import Overall
from pagella.core.errors import listing
from pagella.core.task import KindName
from pagella.report.page import charts
from pagella.report.page.canvas import Chart
from pagella.report.page.confusion import Confusion, confusions
from pagella.report.page.curves import curves
from pagella.report.page.entries import Subject
from pagella.report.page.tables import Table, across, down, of_groups
from pagella.report.table import ScoreTable
from pagella.results.conditions import conditions_note
from pagella.stats.metric import ACCURACY_REVIEWED

_CONTROL_CHARTS = ("generation_success", "consistency_success", "recognition_success")
_CONTROL_TABLES = ("generation", "consistency", "recognition")

Keys = tuple[str, ...]


@dataclass(frozen=True)
class Part:
    """One task's share of a section."""

    subject: Subject
    tables: Sequence[Table]
    folded: Sequence[Table] = ()
    charts: Sequence[Chart] = ()
    confusions: Sequence[Confusion] = ()

    @property
    def notes(self) -> list[str]:
        """A note that is not about every model comes first, and names those it is about."""
        entries = self.subject.entries
        about = defaultdict(list)
        for entry in entries:
            for note in (*entry.result.caveats, *entry.result.notes):
                about[note].append(entry.name)
        notes = [
            note if len(names) == len(entries) else f"{listing(names)}: {note}"
            for note, names in sorted(about.items(), key=lambda pair: len(pair[1]) == len(entries))
        ]
        if len({entry.model for entry in entries}) > 1:
            notes[:0] = conditions_note(self.subject.label, [(e.model, e.result) for e in entries])
        return notes


@dataclass(frozen=True)
class GroupPart:
    name: str
    title: str
    tables: Sequence[Table]


@dataclass(frozen=True)
class Section:
    anchor: str
    title: str
    lead: str
    parts: Sequence[Part]
    charts: Sequence[Chart] = ()  # of all its tasks together


def sections(subjects: Sequence[Subject]) -> list[Section]:
    def of(kind: KindName) -> list[Subject]:
        return [each for each in subjects if each.first.kind == kind and not each.is_audit]

    every = [
        Section(
            "curves",
            "Training curves",
            "The probability of the right answer, among the choices, moves while accuracy is "
            "still at chance. The steps share their items, so a difference between two is surer "
            "than their bands suggest.",
            [],
            list(curves(subjects)),
        ),
        Section(
            "exams",
            "Exams and choices",
            "Questions on one passage count as a group, so the intervals are not too narrow.",
            [_questions(subject) for subject in of("choice")],
        ),
        Section(
            "classification",
            "Classification",
            "Each task's official metric, plain and calibrated for a bias towards some words.",
            [_classification(subject) for subject in of("label")],
            list(charts.against_baselines(of("label"))),
        ),
        Section(
            "texts",
            "Written answers",
            "Each reply is held against the gold answers, as its task's scorer does.",
            [_questions(subject) for subject in of("text")],
        ),
        Section(
            "control",
            "Linguistic control",
            "The model writes a sentence with a requested count, then counts for itself. "
            "Generation compares the parser's count with the request; consistency, the model's "
            "count with the request; recognition, the model's count with the parser's. Cons.+ is "
            "consistency on the sentences that met the request.",
            [_control(subject) for subject in of("constraints")],
        ),
        Section(
            "audits",
            "Audits",
            "An audit tests how far a score can be trusted. Its figures are not a model's scores.",
            [_audit(subject) for subject in subjects if subject.is_audit],
        ),
    ]
    return [section for section in every if section.parts or section.charts]


def group_parts(scores: ScoreTable) -> list[GroupPart]:
    found: defaultdict[tuple[str, str], dict[str, list[Overall]]] = defaultdict(dict)
    for each in scores.overalls:
        found[each.name, each.group.title].setdefault(each.conditions, []).append(each)
    models = scores.models
    return [
        GroupPart(name, title, [of_groups(alike, models) for alike in by_conditions.values()])
        for (name, title), by_conditions in found.items()
    ]


def _questions(subject: Subject) -> Part:
    headline = subject.first.headline.name
    slicings = [keys for keys in subject.layout if keys]
    metrics = [
        m
        for m in dict.fromkeys([headline, ACCURACY_REVIEWED.name, subject.first.official.name])
        if m in subject.layout[()]
    ]
    featured = [(m, keys) for keys in slicings for m in metrics if m in subject.layout[keys]]
    figures = [chart for keys in slicings for chart in charts.by_slice(subject, headline, keys[0])]
    # Where the tables by slice lack a main score, that of the whole task is not folded away.
    is_covered = all(s.name in metrics for s in subject.first.main_scores)
    shown = (
        [] if featured and is_covered and subject.first.kind == "choice" else [*subject.layout[()]]
    )
    return Part(
        subject,
        [*down(subject, shown, ()), *(t for each in featured for t in across(subject, *each))],
        list(
            _remaining(subject, lambda *each: each not in featured and bool(each[1] or not shown))
        ),
        [*figures, *charts.question_counts(subject)],
    )


def _classification(subject: Subject) -> Part:
    main = {
        (score.name, tuple(score.slice))
        for entry in subject.entries
        for score in entry.result.scores
        if not score.detail and not score.slice.keys() & {"label", "class"}
    }
    return Part(
        subject,
        list(_remaining(subject, lambda *each: each in main)),
        list(_remaining(subject, lambda *each: each not in main)),
        confusions=[matrix for entry in subject.entries for matrix in confusions(entry)],
    )


def _control(subject: Subject) -> Part:
    keys = ("property",)
    metrics = [m for m in subject.layout[keys] if m.rpartition("_")[0] in _CONTROL_TABLES]
    metrics.sort(key=lambda metric: _CONTROL_TABLES.index(metric.rpartition("_")[0]))
    validation = [m for m in subject.layout[()] if m.startswith(_CONTROL_TABLES[1:])]
    by_property = {metric: list(across(subject, metric, keys)) for metric in metrics}
    tables = [t for m in metrics if m.startswith("generation") for t in by_property.pop(m)]
    tables += [*down(subject, validation, ()), *(t for own in by_property.values() for t in own)]
    shown = {(m, keys) for m in metrics} | {(m, ()) for m in [*metrics, *validation]}
    headline = next(metric for metric in _CONTROL_CHARTS if metric in subject.layout[()])
    figures = [*charts.by_slice(subject, headline, "property")]
    figures += [chart for metric in _CONTROL_CHARTS for chart in charts.by_value(subject, metric)]
    return Part(
        subject, tables, list(_remaining(subject, lambda *each: each not in shown)), figures
    )


def _audit(subject: Subject) -> Part:
    return Part(subject, list(_remaining(subject, lambda *each: True)))


def _remaining(subject: Subject, wanted: Callable[[str, Keys], bool]) -> Iterator[Table]:
    for keys, metrics in subject.layout.items():
        chosen = [metric for metric in metrics if wanted(metric, keys)]
        if keys and len(chosen) == 1:
            yield from across(subject, chosen[0], keys)
        else:
            yield from down(subject, chosen, keys)
