"""Addresses in the item browser. address.js reads them, and docs/report.md lists their parts."""

import re
from collections import defaultdict
from collections.abc import Iterator
from urllib.parse import urlencode

from pagella.core.errors import listing
from pagella.report.page.entries import Entry, Place
from pagella.results.result import Result

# The other ways of deciding an answer, by the variant of their metrics.
READINGS = {
    "calibrated": "calibrated",
    "norm": "per character",
    "reviewed": "reviewed",
    "asked_again": "asked again",
    "paper_matcher": "paper's matcher",
}
_FLAGS = {"unreadable": "unreadable", "cut_off": "cut off", "copied_share": "copied"}
_CITED = re.compile(r"\(rows? (\d+(?:, \d+)*(?: and [\d,]+ more)?)\)\.$")

Filters = dict[str, object]


def to_items(shown: object = True, **filters: object) -> str:
    if not shown:
        return ""
    return "#items?" + urlencode({name: value for name, value in filters.items() if value != ""})


def to_score(entry: Entry, metric: str = "", place: Place = ()) -> str:
    filters = _of(entry) | {"reading": _reading(metric), "flag": _FLAGS.get(metric, "")}
    for key, value in place:
        if key == "class":
            name = entry.class_name(str(value), dict(place).get("label"))
            filters["answer" if metric.startswith("precision") else "gold"] = name
        elif key in entry.slice_keys:
            filters[f"by.{key}"] = value
    return to_items(**filters)


def to_differing(one: Entry, other: Entry, metric: str) -> str:
    """Items of a task in writing and by likelihood are listed apart, and have no common view."""
    versus = other.name if one.task == other.task else ""
    # To accuracy all wrong answers are alike, and to the other metrics they are not.
    in_answers = "" if metric.startswith("accuracy") or not versus else 1
    return to_items(**_of(one), versus=versus, disagree=in_answers, reading=_reading(metric))


def to_warned(entry: Entry, warning: str) -> str:
    """The items with the flag that a warning counts, or else those of the rows that it names."""
    if not (cited := _CITED.search(warning)):
        return to_items(**_of(entry))
    for filters, rows in _flagged(entry.result):
        if listing(rows) == cited[1]:
            return to_items(**_of(entry), **filters)
    named = {*map(int, cited[1].partition(" and ")[0].split(", "))}
    scored = sorted(named & {outcome.row for outcome in entry.result.items})
    return to_items(**_of(entry), rows=",".join(map(str, scored))) if scored else ""


def _of(entry: Entry) -> Filters:
    return {"shown": entry.has_items, "task": entry.task, "model": entry.name}


def _reading(metric: str) -> str:
    return next((name for variant, name in READINGS.items() if f"_{variant}" in metric), "")


def _flagged(result: Result) -> Iterator[tuple[Filters, list[int]]]:
    """Each flag's rows: all of them, and then those under each prompt."""
    rows: defaultdict[tuple[str, str | int], dict[int, None]] = defaultdict(dict)
    for outcome in result.items:
        for flag in outcome.flags:
            for prompt in ("", outcome.slice.get("prompt", "")):
                rows[flag, prompt][outcome.row] = None
    for (flag, prompt), own in sorted(rows.items(), key=lambda pair: pair[0][1] != ""):
        yield {"flag": flag, "by.prompt": prompt}, list(own)
