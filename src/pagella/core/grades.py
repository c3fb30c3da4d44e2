"""People's grades of written answers, kept beside the records."""

from collections.abc import Mapping
from dataclasses import dataclass

from pagella.core.digests import digest
from pagella.core.journal import Journal
from pagella.core.requests import Generated

_PATIENCE = 2  # seconds


@dataclass(frozen=True)
class Grade:
    row: int
    reply: str  # its checksum: a lost record may be answered anew, and differently
    correct: bool | None  # None takes back this grader's grade of the row
    grader: str
    time: str


def reply_checksum(reply: Generated) -> str:
    return digest(reply.text)[:12]


def add_grade(journal: Journal, grade: Grade) -> None:
    """Another grader holds the file for one line only, so the lock is worth waiting for."""
    with journal.appending(_PATIENCE) as append:
        append(grade)


def current_grades(journal: Journal, replies: Mapping[str, Generated]) -> list[Grade]:
    """Each grader's last word on each reply, unless it was taken back. Oldest first."""
    grades: dict[tuple[int, str], Grade] = {}
    for grade in journal.read(Grade):
        reply = replies.get(str(grade.row))
        if reply is None or reply_checksum(reply) != grade.reply:
            continue
        grades.pop((grade.row, grade.grader), None)
        if grade.correct is not None:
            grades[grade.row, grade.grader] = grade
    return list(grades.values())


def standing_grades(journal: Journal, replies: Mapping[str, Generated]) -> dict[int, Grade]:
    """The grade that counts for each row: the latest, whoever gave it."""
    return {grade.row: grade for grade in current_grades(journal, replies)}
