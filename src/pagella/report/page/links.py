"""Make addresses in the item browser. address.js reads them, and docs/report.md lists the parts."""

import re
from collections import defaultdict
from collections.abc import Iterable
from urllib.parse import urlencode

from pagella.core.errors import listing
from pagella.report.comparison import Difference
from pagella.report.formatting import metric_label
from pagella.report.page.tasks import TaskRun
from pagella.stats.metric import Metric
from pagella.stats.scores import Score, Slice

_FLAGS = {"unreadable": "unreadable", "cut_off": "cut off", "copied_share": "copied"}
_FLAGS |= {"wrong_language": "wrong language", "judge_unreadable": "no verdict"}
_CITED_ROWS = re.compile(r"\(rows? (\d+(?:, \d+)*(?: and [\d,]+ more)?)\)\.$")


def to_items(**filters: object) -> str:
    return "#items?" + urlencode({name: value for name, value in filters.items() if value != ""})


def to_score(run: TaskRun, score: Score) -> str:
    """Link to a score's items, unless no filter chooses them, as for a family of instructions."""
    is_of_all = score.estimate.n == len(run.result.by_item)
    is_listable = is_of_all or _can_filter(run, score.slice)
    return to_slice(run, score.metric, score.slice) if is_listable else ""


def to_slice(run: TaskRun, metric: Metric, slice_: Slice, **more: object) -> str:
    filters: dict[str, object] = {"reading": run.reading_of(metric)}
    filters["flag"] = "" if metric.is_users else _FLAGS.get(metric.name, "")
    for key, value in slice_.items():
        if key == "class" and run.result.kind == "label":
            name = run.class_name(str(value), slice_.get("label"))
            filters["answer" if metric.base == "precision" else "gold"] = name
        elif key in run.slice_columns or key in (run.result.categories or ()):
            filters[f"by.{key}"] = value
    return _to_run(run, **filters | more)


def to_members(run: TaskRun, metric: Metric, slice_: Slice, rows: Iterable[int]) -> str:
    """Link to a slice, or to its rows if only another run knows of its column."""
    return to_slice(run, metric, slice_) if _can_filter(run, slice_) else to_rows(run, rows)


def to_differing(run: TaskRun, baseline: TaskRun, test: Difference) -> str:
    """Link to the items that count differently in a paired test."""
    # A task in writing is listed apart from the same by likelihood. And the page cannot count
    # two runs again in one form.
    tallies = test.pair.tallies(test.metric, test.slice)
    is_recounted = any(tally.basis and tally.metric.from_counts for tally in tallies)
    if run.task != baseline.task or is_recounted:
        return to_rows(baseline, test.rows)
    metric = metric_label(test.metric, test.slice)
    address = _to_run(run, versus=baseline.name, metric=metric, reading=run.reading_of(test.metric))
    return address if test.rows else ""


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
    return to_rows(run, named & {item.row for item in run.result.items})


def to_rows(run: TaskRun, rows: Iterable[int]) -> str:
    listed = ",".join(map(str, sorted(rows)))
    return _to_run(run, rows=listed) if listed else ""


def _can_filter(run: TaskRun, slice_: Slice) -> bool:
    """A subtask has all the items, and so needs no filter."""
    known = {"class", "subtask", *run.slice_columns, *(run.result.categories or ())}
    return slice_.keys() <= known


def _to_run(run: TaskRun, **filters: object) -> str:
    return to_items(task=run.task, model=run.name, **filters) if run.has_items else ""
