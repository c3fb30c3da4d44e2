"""People's grades of written answers, kept beside the records."""

import time
from dataclasses import dataclass

from pagella.core.errors import PagellaError
from pagella.core.journal import Journal

_PATIENCE, _PAUSE = 2, 0.02  # seconds


@dataclass(frozen=True)
class Grade:
    row: int
    correct: bool | None  # None takes back this grader's grade of the row
    grader: str
    time: str


def add_grade(journal: Journal, grade: Grade) -> None:
    """Another grader holds the file for one line only, so the lock is worth waiting for."""
    deadline = time.monotonic() + _PATIENCE
    while True:
        try:
            with journal.appending() as append:
                return append(grade)
        except PagellaError:
            if time.monotonic() > deadline:
                raise
            time.sleep(_PAUSE)


def current_grades(journal: Journal) -> list[Grade]:
    """Each grader's last word on each row, unless it was taken back. Oldest first."""
    grades: dict[tuple[int, str], Grade] = {}
    for grade in journal.read(Grade):
        grades.pop((grade.row, grade.grader), None)
        if grade.correct is not None:
            grades[grade.row, grade.grader] = grade
    return list(grades.values())


def standing_grades(journal: Journal) -> dict[int, Grade]:
    """The grade that counts for each row: the latest, whoever gave it."""
    return {grade.row: grade for grade in current_grades(journal)}
