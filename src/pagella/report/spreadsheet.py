"""Write CSV that is safe to open in a spreadsheet."""

import csv
import io
import json
import re
from collections.abc import Iterable, Mapping

_FORMULA = re.compile(r"[\t\r]|\s*+[=+\-@]")
_SIGNED_NUMBER = re.compile(r"[+-]\d++(?:[.,]\d++)?+")


def to_csv(rows: Iterable[Mapping[str, object]]) -> str:
    table = list(rows)
    columns = list(dict.fromkeys(name for row in table for name in row))
    return _line(columns) + "".join(_line(map(row.get, columns)) for row in table)


def _line(values: Iterable[object]) -> str:
    """Write a line with CR LF, so that a cell with either is quoted, and then end it with LF."""
    text = io.StringIO()
    csv.writer(text).writerow(map(_cell, values))
    return text.getvalue().removesuffix("\r\n") + "\n"


def _cell(value: object) -> object:
    if isinstance(value, Mapping | list | tuple):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, str) and _FORMULA.match(value) and not _SIGNED_NUMBER.fullmatch(value):
        return "'" + value  # or a spreadsheet would run it as a formula
    return value
