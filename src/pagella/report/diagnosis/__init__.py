"""Diagnose stored runs: what each model is bad at, and what is wrong with the test."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pagella.core.errors import listing
from pagella.report.diagnosis.answers import AnswerSheet, RunAnswers, answer_sheet
from pagella.report.diagnosis.failures import Failure, find_failures
from pagella.report.diagnosis.resolution import (
    Separation,
    Unanimity,
    find_separation,
    find_unanimity,
)
from pagella.report.diagnosis.suspects import Suspects, find_suspects
from pagella.report.diagnosis.weak_spots import WeakSpot, clear_ones, try_slices
from pagella.report.formatting import qualified
from pagella.report.questions import class_words
from pagella.report.table import ScoreTable
from pagella.stats.scores import Slice


@dataclass(frozen=True)
class TaskDiagnosis:
    sheet: AnswerSheet
    weak_spots: Sequence[WeakSpot]
    slices_tried: int  # the most, for any run
    failures: Sequence[Failure]
    suspects: Suspects | None  # a task has them once, under its main setup
    unanimity: Unanimity | None
    separation: Separation | None

    @property
    def title(self) -> str:
        return self.sheet.column.title

    @property
    def notes(self) -> list[str]:
        return [*self.slice_notes, *(self.suspects.notes if self.suspects else ())]

    @property
    def slice_notes(self) -> list[str]:
        """Say which runs have no weak spot, and what could not be looked at."""
        runs, notes = self.sheet.runs, []
        if others := self.sheet.left_out:
            notes.append(
                f"{listing(others)} {'are' if others[1:] else 'is'} left out, having another "
                "scorer or metric than the rest: score the runs alike, or diagnose them apart."
            )
        weak = {spot.run for spot in self.weak_spots}
        if not self.slices_tried:
            notes.append("The items have no categories that are large enough to compare.")
        elif even := [run.name for run in runs if run not in weak]:
            who = f"{listing(even, 5)} {'has' if len(even) == 1 else 'have'} no"
            who = "No model has a" if len(even) == len(runs) > 1 else who
            notes.append(f"{who} clear weak spot among the {self.slices_tried:,} slices.")
        unused = self.sheet.reference.result.evaluation.manifest.data.unused
        if unused and all(run.result.categories is None for run in runs):
            notes.append(
                f"An earlier release stored these runs without {listing(unused)}: give one's "
                "command again, which asks the model nothing, to look for weak spots there too."
            )
        return notes

    def slice_name(self, slice_: Slice) -> str:
        """Name a slice for a sentence. A class that is only a digit or a letter gets its word."""
        result = self.sheet.reference.result
        if result.kind != "label" or "class" not in slice_:
            return " and ".join(f"{name} “{value}”" for name, value in slice_.items())
        name, label = str(slice_["class"]), str(slice_.get("label", result.definition.gold[0]))
        word = class_words(result)[label].get(name, name)
        shown = qualified(name, word if len(name) <= 2 and word != name else "")
        of_label = f" of {slice_['label']}" if "label" in slice_ else ""
        return f"the class “{shown}”{of_label}"

    def weak_spot_rows(self) -> Iterator[dict[str, Any]]:
        for spot in self.weak_spots:
            sentence = spot.sentence(self.slice_name(spot.slice))
            yield self._context(spot.run) | spot.as_row() | {"sentence": sentence}

    def failure_rows(self) -> Iterator[dict[str, Any]]:
        return (self._context(failure.run) | failure.as_row() for failure in self.failures)

    def suspect_rows(self) -> Iterator[dict[str, Any]]:
        suspects = self.suspects.items if self.suspects else ()
        return ({"task": self.sheet.column.task} | suspect.as_row() for suspect in suspects)

    def as_row(self) -> dict[str, Any]:
        row = {"task": self.title, "runs": [run.name for run in self.sheet.runs]}
        for part in self.unanimity, self.separation:
            row |= part.as_row() if part else {}
        voters = list(self.suspects.voters) if self.suspects else []
        return row | {"checked_against": voters, "notes": self.notes}

    def _context(self, run: RunAnswers) -> dict[str, Any]:
        return {"task": self.title, "run": str(run.result.run.folder), "name": run.name}


def diagnose_tasks(scores: ScoreTable) -> list[TaskDiagnosis]:
    """Diagnose each task that has scores, under each of its setups."""
    sheets = list(filter(None, (answer_sheet(column, scores.models) for column in scores.columns)))
    tried = [try_slices(sheet) for sheet in sheets]
    weak_spots = clear_ones([spot for spots in tried for spot in spots])
    return [
        TaskDiagnosis(
            sheet,
            [spot for run in sheet.runs for spot in weak_spots if spot.run is run],
            max(sum(spot.run is run for spot in spots) for run in sheet.runs),
            find_failures(sheet.runs),
            find_suspects(sheet) if sheet.column.is_main else None,
            find_unanimity(sheet),
            find_separation(sheet),
        )
        for sheet, spots in zip(sheets, tried, strict=True)
    ]
