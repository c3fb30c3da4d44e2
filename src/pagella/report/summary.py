"""What a run of several tasks ends with: one table, each warning once, and what to do next."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from rich.text import Text

from pagella.core.errors import listing
from pagella.report.formatting import number, printable, slice_name
from pagella.report.table import ScoreTable
from pagella.report.terminal import Rows, cell, console, table, warn
from pagella.results.result import Result


def summarise(scores: ScoreTable, warnings: Sequence[str]) -> None:
    out = console()
    for run, name in scores.models.items():
        out.print(Text(printable(name), "bold"))
        out.print(
            table(["task", "metric", "score [95% interval]", "n", "chance"], _rows(scores, run))
        )
    warn([*_each_once(scores.results, scores.models), *warnings])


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


def _rows(scores: ScoreTable, run: Path) -> Rows:
    rows: Rows = []
    for column in (each for each in scores.columns if run in each.results):
        result, task = column.results[run], column.title
        if not result.scores:
            rows.append([task, "no gold, so no score", "", f"{len(result.items):,}", ""])
        size = f" of {result.evaluation.manifest.data.size:,}" * bool(result.sample)
        for score in result.main_scores:
            chance = result.chance(score)
            metric = ", ".join(filter(None, [score.name, slice_name(score.slice)]))
            guessed, n = "" if chance is None else number(chance, 2), f"{score.estimate.n:,}{size}"
            rows.append([task, metric, cell(score.estimate), n, guessed])
            task = ""
    for overall in (each for each in scores.overalls if each.members[0].run.folder == run):
        for score in overall.scores:
            n = f"{score.estimate.n:,}"
            rows.append([f"{overall.name} overall", score.name, cell(score.estimate), n, ""])
    return rows


def _each_once(results: Sequence[Result], names: dict[Path, str]) -> Iterator[str]:
    """With the tasks that have it. What limits a comparison with published figures is in `show`."""
    holders: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for result in results:
        whose = f" ({names[result.run.folder]})" * (len(names) > 1)
        for text in result.warnings:
            holders[text][result.label + whose] = None
    return (f"{listing(tasks)}: {text}" for text, tasks in holders.items())
