"""Lay out the diagnosis. Where a task's items stay off the page, so does every word of theirs."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from pagella.report.diagnosis import TaskDiagnosis
from pagella.report.diagnosis.failures import GUESSING, ONE_ANSWER, Failure
from pagella.report.diagnosis.suspects import DUPLICATE, Suspect
from pagella.report.diagnosis.weak_spots import WeakSpot
from pagella.report.page import links
from pagella.report.page.tasks import TaskResults, TaskRun

ALL_RIGHT, ALL_WRONG, SUSPECT = "all right", "all wrong", "suspect"  # values of the filter `only`
_MOST_SUSPECTS = 5

Line = tuple[str, str]  # some words, and the address of their items


class DiagnosisPart(NamedTuple):
    diagnosis: TaskDiagnosis
    weak_spots: Sequence[Line]
    failures: Sequence[Line]
    unanimous: Sequence[Line]
    suspects: Sequence[tuple[Suspect, str]]  # the first few, where the page has the items
    suspect_count: int
    doubted_golds: int
    to_suspects: str

    @property
    def has_findings(self) -> bool:
        of_test = self.diagnosis.unanimity or self.diagnosis.separation
        return bool(self.weak_spots or self.failures or self.suspect_count or of_test)


def by_task(
    diagnoses: Sequence[TaskDiagnosis], tasks: Sequence[TaskResults]
) -> dict[str, TaskDiagnosis]:
    """Choose the diagnosis by which each task's items are filtered: the first made on its data."""
    labels = {id(run.result): task.label for task in tasks for run in task.runs}
    return {labels[id(d.sheet.reference.result)]: d for d in reversed(diagnoses)}


def diagnosis_parts(
    diagnoses: Sequence[TaskDiagnosis], tasks: Sequence[TaskResults]
) -> list[DiagnosisPart]:
    runs = {id(run.result): run for task in tasks for run in task.runs}
    filtered = list(by_task(diagnoses, tasks).values())
    return [_part(d, runs, any(d is other for other in filtered)) for d in diagnoses]


def _part(diagnosis: TaskDiagnosis, runs: Mapping[int, TaskRun], filters: bool) -> DiagnosisPart:
    sheet = diagnosis.sheet
    shown = [runs[id(run.result)] for run in sheet.runs]
    reference, has_items = runs[id(sheet.reference.result)], all(run.has_items for run in shown)
    public = {"class", *(column for run in shown for column in run.slice_columns)}
    suspects = diagnosis.suspects.items if diagnosis.suspects else ()

    def weak_spot(spot: WeakSpot) -> Line:
        name, hidden = diagnosis.slice_name(spot.slice), spot.slice.keys() - public
        if hidden and not has_items:
            name = f"one value of {', '.join(hidden)} (pagella diagnose names it)"
        run = runs[id(spot.run.result)]
        return spot.sentence(name), links.to_members(run, spot.run.metric, spot.slice, spot.rows)

    def failure(failure: Failure) -> Line:
        run, metric = runs[id(failure.run.result)], failure.run.metric
        sentence = failure.sentence if has_items else failure.discreet or failure.sentence
        if failure.kind in (GUESSING, ONE_ANSWER):
            return sentence, ""
        wrong = 1 if metric.is_binary else ""
        return sentence, links.to_slice(run, metric, {}, flag=failure.kind, wrong=wrong)

    def to_only(only: str, **more: object) -> str:
        reading = reference.reading_of(sheet.reference.metric)
        address = links.to_items(task=reference.task, only=only, reading=reading, **more)
        return address if has_items else ""

    def unanimous() -> Iterator[Line]:
        if unanimity := diagnosis.unanimity:
            for only, rows in (ALL_RIGHT, unanimity.all_right), (ALL_WRONG, unanimity.all_wrong):
                if rows and has_items:
                    address = to_only(only) if filters else links.to_rows(reference, rows)
                    yield f"{len(rows):,} {only}", address

    listed = suspects[:_MOST_SUSPECTS] if has_items else ()
    return DiagnosisPart(
        diagnosis,
        list(map(weak_spot, diagnosis.weak_spots)),
        list(dict.fromkeys(map(failure, diagnosis.failures))),
        list(unanimous()),
        [(suspect, to_only(SUSPECT, rows=suspect.item.row)) for suspect in listed],
        len({suspect.item.row for suspect in suspects}),
        len({suspect.item.row for suspect in suspects if suspect.reason != DUPLICATE}),
        to_only(SUSPECT),
    )
