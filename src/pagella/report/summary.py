"""Print what a run of several tasks ends with: one table, each warning once, and the next steps."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from pagella.core.errors import listing
from pagella.report.formatting import direction, number, printable, qualified, slice_name
from pagella.report.table import ScoreTable
from pagella.report.terminal import Row, console, plain, score_cell, table, warn
from pagella.results.conditions import describe


def summarise(scores: ScoreTable, warnings: Sequence[str]) -> None:
    out, header = console(), ["task", "metric", "score [95% interval]", "n", "chance"]
    for run, name in scores.models.items():
        out.print(plain(name, "bold"))
        out.print(table(header, _rows(scores, run)))
    tasks: defaultdict[str, dict[str, None]] = defaultdict(dict)  # by the warning that they have
    for result in scores.results:
        model = scores.models[result.run.folder] if len(scores.models) > 1 else ""
        for warning in result.warnings:
            tasks[warning][qualified(result.label, model)] = None
    warn([*(f"{listing(names)}: {warning}" for warning, names in tasks.items()), *warnings])


def next_steps(runs: Sequence[Path]) -> str:
    """Suggest commands that can be pasted."""
    folders = shlex.join(map(str, runs))
    if len(runs) > 1 and {*runs} == {file.parent for file in runs[0].parent.glob("*/run.json")}:
        folders = shlex.quote(str(runs[0].parent))
    steps = {f"pagella show {shlex.quote(str(runs[0]))}": "slices, notes and signatures"}
    if len(runs) > 1:
        steps[f"pagella rank {folders}"] = "which is best"
    steps[f"pagella report {folders}"] = "one HTML page, with every item"
    width = max(map(len, steps))
    lines = (f"  {command:{width}}  # {purpose}" for command, purpose in steps.items())
    return printable("\n".join(["Next:", *lines]))


def _rows(scores: ScoreTable, run: Path) -> Iterator[Row]:
    for column in (column for column in scores.columns if run in column.results):
        result, task = column.results[run], qualified(column.task, describe(column.differences))
        if not result.scores:
            yield [task, f"{result.why_no_score}, so no score", "", f"{len(result.items):,}", ""]
        size = f" of {result.evaluation.manifest.data.size:,}" if result.sample else ""
        for score in result.main_scores:
            metric = [score.name, slice_name(score.slice), direction(score.metric)]
            chance = "" if (value := result.chance(score)) is None else number(value, 2)
            n = f"{score.estimate.n:,}{size}"
            yield [task, ", ".join(filter(None, metric)), score_cell(score), n, chance]
            task = ""
    for overall in scores.overalls:
        for score in overall.scores if overall.members[0].run.folder == run else ():
            n = f"{score.estimate.n:,}"
            yield [f"{overall.name} overall", score.name, score_cell(score), n, ""]
