"""Make addresses in the item browser. address.js reads them, and docs/report.md lists the parts."""

import re
from collections import defaultdict
from urllib.parse import urlencode

from pagella.core.errors import listing
from pagella.report.page.tasks import TaskRun
from pagella.stats.metric import ACCURACY, Metric
from pagella.stats.scores import Score, Slice

# The other ways of deciding an answer, by the variant of their metrics.
READINGS = {
    "calibrated": "calibrated",
    "norm": "per character",
    "reviewed": "reviewed",
    "asked_again": "asked again",
    "paper_matcher": "paper's matcher",
}
_FLAGS = {"unreadable": "unreadable", "cut_off": "cut off", "copied_share": "copied"}
_FLAGS |= {"wrong_language": "wrong language", "judge_unreadable": "no verdict"}
_CITED_ROWS = re.compile(r"\(rows? (\d+(?:, \d+)*(?: and [\d,]+ more)?)\)\.$")


def to_items(**filters: object) -> str:
    return "#items?" + urlencode({name: value for name, value in filters.items() if value != ""})


def to_score(run: TaskRun, score: Score) -> str:
    return to_slice(run, score.metric, score.slice)


def to_slice(run: TaskRun, metric: Metric, slice_: Slice, **more: object) -> str:
    filters: dict[str, object] = {"reading": READINGS.get(metric.variant, "")}
    filters["flag"] = "" if metric.is_users else _FLAGS.get(metric.name, "")
    for key, value in slice_.items():
        if key == "class" and run.result.kind == "label":
            name = run.class_name(str(value), slice_.get("label"))
            filters["answer" if metric.base == "precision" else "gold"] = name
        elif key in run.slice_columns:
            filters[f"by.{key}"] = value
    return _to_run(run, **filters, **more)


def to_differing(run: TaskRun, other: TaskRun, metric: Metric) -> str:
    """Link to the items on which two runs differ, where the browser can tell which those are."""
    # A task in writing is listed apart from the same by likelihood. A user's number is no answer.
    if run.task != other.task or (metric.is_users and not metric.is_binary):
        return to_slice(run, metric, {})
    # To accuracy all wrong answers are alike, and to the other metrics they are not.
    disagree = "" if metric.base == ACCURACY.name or metric.is_users else 1
    reading = READINGS.get(metric.variant, "")
    return _to_run(run, versus=other.name, disagree=disagree, reading=reading)


def to_warned(run: TaskRun, warning: str) -> str:
    """Link to the items with the flag that a warning counts, or else to the rows that it names."""
    if not (cited := _CITED_ROWS.search(warning)):
        return _to_run(run)
    flagged: defaultdict[tuple[str, str | int], dict[int, None]] = defaultdict(dict)
    for item in run.result.items:
        for flag in item.flags:
            for prompt in ("", item.slice.get("prompt", "")):
                flagged[flag, prompt][item.row] = None
    for flag, prompt in sorted(flagged, key=lambda key: key[1] != ""):  # under any prompt first
        if listing(flagged[flag, prompt]) == cited[1]:
            return _to_run(run, **{"flag": flag, "by.prompt": prompt})
    named = {*map(int, cited[1].partition(" and ")[0].split(", "))}
    rows = sorted(named & {item.row for item in run.result.items})
    return _to_run(run, rows=",".join(map(str, rows))) if rows else ""


def _to_run(run: TaskRun, **filters: object) -> str:
    return to_items(task=run.task, model=run.name, **filters) if run.has_items else ""
