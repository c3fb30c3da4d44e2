"""A question's place in the tables: its type, grade, set and the user's own columns."""

import re

from pagella.core.tables import Row
from pagella.exams.columns import Columns

_TEST_ID = re.compile(r"\d{4}_(\d{1,2})_.+")  # year, grade, test
_SET = re.compile(r"(?<![a-z])(?:(b)(?:iennio)?|(t)(?:riennio)?)(?![a-z])")


def slice_of(row: Row, columns: Columns, kind: str, olympiad: bool) -> dict[str, str | int]:
    test = row.text("test_id").casefold()
    in_test_id = _TEST_ID.fullmatch(test)
    found = {
        "type": kind,
        "grade": row.text(columns.grade) or (in_test_id[1] if in_test_id and not olympiad else ""),
        "set": _olympiad_set(test) if olympiad else "",
        **{column: row.text(column) or "(empty)" for column in columns.by},
    }
    place: dict[str, str | int] = {name: value for name, value in found.items() if value}
    if whole := re.fullmatch(r"(\d{1,2})(?:[.,]0)?", found["grade"]):
        place["grade"] = int(whole[1])
    return place


def _olympiad_set(test_id: str) -> str:
    """B is for grades 9 and 10, T for the rest."""
    named = {b or t for b, t in _SET.findall(test_id)} or set(test_id) & {"b", "t"}
    return named.pop().upper() if len(named) == 1 else ""
