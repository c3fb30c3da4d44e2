"""People's grades of written answers, kept beside the records."""

from dataclasses import dataclass

from pagella.core.journal import Journal


@dataclass(frozen=True)
class Grade:
    row: int
    correct: bool | None  # None takes back the row's earlier grade
    grader: str
    time: str


def standing_grades(journal: Journal) -> dict[int, Grade]:
    """Each row's latest grade that was not taken back."""
    history: dict[int, list[Grade]] = {}
    for grade in journal.read(Grade):
        earlier = history.setdefault(grade.row, [])
        if grade.correct is not None:
            earlier.append(grade)
        elif earlier:
            earlier.pop()
    return {row: grades[-1] for row, grades in history.items() if grades}
