"""What a run of several tasks ends with: one table, each warning once, and what to do next."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from rich.text import Text

from pagella.core.errors import listing
from pagella.kinds.result import Result
from pagella.report.formatting import differences, number, printable, slice_name
from pagella.report.overall import overalls
from pagella.report.overview import main_scores, model_names
from pagella.report.terminal import Rows, cell, console, table, warn


def summarise(results: Sequence[Result], warnings: Sequence[str]) -> None:
    out, names = console(), model_names(results)
    for run, name in names.items():
        own = [result for result in results if result.run.folder == run]
        out.print(Text(printable(name), "bold"))
        out.print(table(["task", "metric", "score [95% interval]", "n", "chance"], _rows(own)))
    warn([*_each_once(results, names), *warnings])


def next_steps(runs: Sequence[Path]) -> str:
    """As commands that can be pasted."""
    folders = shlex.join(map(str, runs))
    if len(runs) > 1 and {*runs} == {each.parent for each in runs[0].parent.glob("*/run.json")}:
        folders = shlex.quote(str(runs[0].parent))
    steps = {
        f"pagella show {shlex.quote(str(runs[0]))}": "slices, notes and signatures",
        **({f"pagella rank {folders}": "which is best"} if len(runs) > 1 else {}),
        f"pagella report {folders}": "one HTML page, with every item",
    }
    width = max(map(len, steps))
    lines = (f"  {command:{width}}  # {gives}" for command, gives in steps.items())
    return printable("\n".join(["Next:", *lines]))


def _rows(results: Sequence[Result]) -> Rows:
    rows: Rows = []
    for result in results:
        alike = [each for each in results if each.label == result.label]
        variant = differences(alike)[[each is result for each in alike].index(True)]
        task = f"{result.label} ({variant})" if variant else result.label
        if not result.scores:
            rows.append([task, "no gold, so no score", "", f"{len(result.outcomes):,}", ""])
        size = f" of {result.evaluation.manifest.data.size:,}" * bool(result.sample)
        for score in main_scores(result):
            place = "chance", score.metric.removesuffix("_calibrated"), score.slice
            chance = [r.value for r in result.references if (r.name, r.metric, r.slice) == place]
            metric = ", ".join(filter(None, [score.metric, slice_name(score.slice)]))
            guessed, n = number(chance[0], 2) if chance else "", f"{score.estimate.n:,}{size}"
            rows.append([task, metric, cell(score.estimate), n, guessed])
            task = ""
    for overall in overalls(results):
        for score in overall.scores:
            n = f"{score.estimate.n:,}"
            rows.append([f"{overall.name} overall", score.metric, cell(score.estimate), n, ""])
    return rows


def _each_once(results: Sequence[Result], names: dict[Path, str]) -> Iterator[str]:
    """With the tasks that have it. What limits a comparison with published figures is in `show`."""
    holders: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for result in results:
        whose = f" ({names[result.run.folder]})" * (len(names) > 1)
        for text in result.warnings:
            holders[text][result.label + whose] = None
    return (f"{listing(tasks)}: {text}" for text, tasks in holders.items())
