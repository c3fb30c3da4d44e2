"""People's grades. Each belongs to an item and a reply, and follows them into any evaluation."""

from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from statistics import fmean
from typing import Literal, TypeVar

from pydantic import TypeAdapter, ValidationError

from pagella.core.digests import digest
from pagella.core.errors import InputError, PagellaError
from pagella.store import format1
from pagella.store.journal import Journal
from pagella.store.runs import open_run

T = TypeVar("T")
Graded = tuple[str, str, str]  # an item's key, its gold as asked, and the reply's checksum
Value = bool | float  # right or wrong; or a rating, or 1, 0.5 or 0 for a preference
Act = Literal["grade", "settle", "undo"]
_LOCK_TIMEOUT = 2  # seconds


class AlreadySettledError(InputError):
    """Someone has settled a reply since this grader last saw it."""


@dataclass(frozen=True)
class Grade:
    item: str
    gold: str  # prompts may letter the same item's options differently
    reply: str
    correct: bool | None  # None takes back this grader's grade, or anyone's settlement
    grader: str
    time: str
    act: Act = "grade"  # an undo cancels this grader's last change to this reply
    mark: float | None = None  # in place of `correct`, where the grade is a number

    @property
    def value(self) -> Value | None:
        return self.correct if self.mark is None else self.mark

    @property
    def of(self) -> Graded:
        return self.item, self.gold, self.reply


@dataclass
class Verdicts:
    """The grades in force on one reply."""

    grades: dict[str, Grade] = field(default_factory=dict)  # by grader, the latest last
    settlement: Grade | None = None
    since: str = ""  # when it was first graded

    @property
    def mark(self) -> float | None:
        """Of a rating or a preference: the settlement, or else the mean of the graders' marks."""
        grades = [self.settlement] if self.settlement else self.grades.values()
        marks = [grade.mark for grade in grades if grade.mark is not None]
        return fmean(marks) if marks else None

    @property
    def counted(self) -> Grade | None:
        """The settlement, or else the majority's latest grade. A tie decides nothing."""
        lead = sum(1 if grade.correct else -1 for grade in self.grades.values())
        majority = (g for g in reversed(self.grades.values()) if lead and g.correct == (lead > 0))
        return self.settlement or next(majority, None)

    @property
    def by_grader(self) -> dict[str, Value | None]:
        return {grader: grade.value for grader, grade in sorted(self.grades.items())}

    @property
    def differ(self) -> bool:
        return len({grade.value for grade in self.grades.values()}) > 1


@dataclass(frozen=True)
class _GradeOfFormat1:
    row: int
    reply: str
    correct: bool | None
    grader: str
    time: str


def graded(key: str, gold: str, reply: str) -> Graded:
    return key, gold, digest(reply)[:12]


def add_grade(run: Path, to: Graded, value: Value | None, grader: str, act: Act = "grade") -> None:
    """Append a grade. Another grader locks the file for one line only, so this waits its turn."""
    with _journal(run).appending(_LOCK_TIMEOUT, shared=True) as append:
        append(_new_grade(to, value, grader, act))


def save_grade(
    run: Path, to: Graded, value: Value | None, grader: str, act: Act, replaces: str | None
) -> None:
    """Append a grade from a page, which may send it twice or be out of date.

    One that only repeats the grader's last change is not written, and nor is any after a damaged
    line. `replaces` is the time of the settlement that the page showed, or "" if it showed none.
    """
    with _journal(run).appending(_LOCK_TIMEOUT, shared=True) as append:
        changes = _changes(run)
        verdicts = _verdicts(change for change in changes if change.of == to).get(to, Verdicts())
        standing = verdicts.settlement if act == "settle" else verdicts.grades.get(grader)
        if standing is None and value is None:
            return
        if standing and standing is _last_by(grader, changes) and standing.value == value:
            return
        if standing and standing.grader != grader and replaces not in (None, standing.time):
            raise AlreadySettledError(f"{standing.grader} has settled this answer meanwhile.")
        append(_new_grade(to, value, grader, act))


def undo_last_change(run: Path, grader: str, among: Container[Graded]) -> Grade:
    """Cancel a grader's last change, and return it."""
    with _journal(run).appending(_LOCK_TIMEOUT, shared=True) as append:
        last = last_change(run, grader)
        if last is None:
            raise InputError("There is nothing to undo.")
        if last.of not in among:
            raise InputError("Your last change is to an answer that is not under review now.")
        append(replace(last, correct=None, mark=None, time=_now(), act="undo"))
    return last


def last_change(run: Path, grader: str) -> Grade | None:
    return _last_by(grader, _changes(run))


def current_grades(run: Path) -> dict[Graded, Verdicts]:
    """Read each grader's latest grade of each reply, and any settlement."""
    return _verdicts(_changes(run))


def _new_grade(to: Graded, value: Value | None, grader: str, act: Act) -> Grade:
    correct, mark = (value, None) if isinstance(value, bool) else (None, value)
    return Grade(*to, correct, grader, _now(), act, mark)


def _last_by(grader: str, changes: list[Grade]) -> Grade | None:
    return next((change for change in reversed(changes) if change.grader == grader), None)


def _verdicts(changes: Iterable[Grade]) -> dict[Graded, Verdicts]:
    by_reply: dict[Graded, Verdicts] = {}
    for change in changes:
        verdicts = by_reply.setdefault(change.of, Verdicts(since=change.time))
        if change.act == "settle":
            verdicts.settlement = None if change.value is None else change
            continue
        verdicts.grades.pop(change.grader, None)
        if change.value is not None:
            verdicts.grades[change.grader] = change
    return by_reply


def _changes(run: Path) -> list[Grade]:
    """List the changes that were not undone, oldest first."""
    in_force: dict[int, Grade] = {}
    stacks: dict[tuple[str, Graded], list[int]] = {}
    for number, line in enumerate(
        [*_read_format_1(run), *_read_strictly(_journal(run).path, Grade)]
    ):
        stack = stacks.setdefault((line.grader, line.of), [])
        if line.act != "undo":
            in_force[number] = line
            stack.append(number)
        elif stack:
            del in_force[stack.pop()]
    return list(in_force.values())


def _journal(run: Path) -> Journal:
    return Journal(run / "grades.jsonl")


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


def _read_format_1(run: Path) -> Iterator[Grade]:
    """Read the grades of format 1, which lie beside the replies and name an item by its row."""
    files = set(run.glob("records/*.grades.jsonl"))
    for old in open_run(run).evaluations() if files else ():
        if old.manifest.format != 1 or not old.stages:
            continue
        if (path := old.journal(old.stages[0]).path.with_suffix(".grades.jsonl")) in files:
            files.remove(path)
            items = {item["row"]: item for item in format1.read_items(old.folder, old.manifest)}
            for g in _read_strictly(path, _GradeOfFormat1):
                if item := items.get(g.row):
                    yield Grade(item["key"], item["gold"][0], g.reply, g.correct, g.grader, g.time)


def _read_strictly(path: Path, line_type: type[T]) -> Iterator[T]:
    """Parse every line but one that a crash cut short, since a grade cannot be asked again."""
    parse = TypeAdapter(line_type).validate_json
    for number, line in enumerate(Journal(path).lines(), 1):
        try:
            yield parse(line)
        except ValidationError:
            if line.rstrip().endswith(b"}"):
                message = f"Line {number} of {path} is damaged: mend it, or delete that line."
                raise PagellaError(message) from None
