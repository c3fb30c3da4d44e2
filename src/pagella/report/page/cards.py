"""Each model's card: its main scores by area, beside the figures to read them against."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from pagella.core.task import Area
from pagella.report.page.entries import Entry, Place, Subject, place_of
from pagella.report.page.naming import capitalised
from pagella.results.result import Result
from pagella.stats.metric import CALIBRATED
from pagella.stats.scores import Estimate, Reference, Score

# Writing to order and knowing what one wrote are different skills, so each has its line.
_ALSO_ON_THE_CARD = ("consistency_success", "recognition_success")


@dataclass(frozen=True)
class Line:
    subject: Subject
    entry: Entry
    part: str  # the subtask, if the task has several
    metric: str
    score: Estimate | None  # None without gold
    place: Place = ()
    calibrated: Estimate | None = None
    references: Sequence[Reference] = ()

    def baseline(self, name: str) -> Reference | None:
        own = (each for each in self.references if each.kind != "published")
        return next((each for each in own if each.name == name), None)

    @property
    def published(self) -> list[Reference]:
        """The best first."""
        figures = [each for each in self.references if each.kind == "published"]
        return sorted(figures, key=lambda each: -each.value)

    @property
    def caveats(self) -> list[str]:
        """Its marks, and the notes that say how far the published figures compare."""
        shown = ("a sample", "questions with")  # these stand beside its n
        marks = [f"{capitalised(mark)}." for mark in self.entry.marks if not mark.startswith(shown)]
        if all(each.kind == "baseline" for each in self.references):
            return marks
        notes = [f"Published figure: {each.note}." for each in self.published[:1] if each.note]
        return [*marks, *self.entry.result.caveats, *notes]


@dataclass(frozen=True)
class Card:
    name: str
    model: str  # in full
    areas: dict[Area, list[Line]]

    @property
    def lines(self) -> list[Line]:
        return [line for lines in self.areas.values() for line in lines]

    @property
    def footnotes(self) -> list[str]:
        return list(dict.fromkeys(caveat for line in self.lines for caveat in line.caveats))

    def footnote_numbers(self, line: Line) -> list[int]:
        return [number for number, note in enumerate(self.footnotes, 1) if note in line.caveats]

    @property
    def baselines(self) -> list[str]:
        names = ("chance", "majority", "students")
        return [name for name in names if any(line.baseline(name) for line in self.lines)]


def cards(subjects: Sequence[Subject], runs: Iterable[Path]) -> Iterator[Card]:
    """One for each run that holds more than audits."""
    for run in runs:
        lines = [
            line
            for subject in subjects
            for entry in subject.entries
            if entry.result.run.folder == run and not subject.is_audit
            for line in _lines(subject, entry)
        ]
        areas = {
            area: own
            for area in get_args(Area)
            if (own := [line for line in lines if line.entry.result.area == area])
        }
        if lines:
            yield Card(lines[0].entry.model, lines[0].entry.result.run.model, areas)


def _lines(subject: Subject, entry: Entry) -> Iterator[Line]:
    if not entry.result.scores:
        yield Line(subject, entry, "", "", None)
    for score in _on_the_card(entry.result):
        yield Line(
            subject,
            entry,
            " ".join(map(str, score.slice.values())),
            score.name,
            score.estimate,
            place_of(score.slice),
            entry.estimates.get(
                (score.metric.with_variant(CALIBRATED).name, place_of(score.slice))
            ),
            [
                r
                for r in entry.result.references
                if (r.metric, r.slice) == (score.name, score.slice)
            ],
        )


def _on_the_card(result: Result) -> list[Score]:
    main = [score for score in result.main_scores if score.metric.variant != CALIBRATED]
    whole = [score for score in result.scores if not score.slice]
    return main + [s for s in whole if s.name in _ALSO_ON_THE_CARD and s not in main]
