"""The models' main scores as a booktabs table."""

import re
from collections.abc import Sequence

from pagella.kinds.result import Result
from pagella.metrics.scores import Estimate
from pagella.report.formatting import agreement_note, interval, number, one_line
from pagella.report.overview import Line, overview

_ESCAPES = str.maketrans(
    {
        **{character: "\\" + character for character in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",  # Italian babel makes it a command
        # At the start of a row, these would be read as arguments of the \\ before it.
        "[": "{[}",
        "*": "{*}",
        "\ufffd": "?",
    }
)


def latex_table(results: Sequence[Result]) -> str:
    grid = overview(results)
    rows = [
        [
            escape(line.task),
            escape(line.metric.replace("_", " ")),
            _sizes(line),
            *(cell(line.cells.get(run)) for run in grid.models),
        ]
        for line in grid.lines
    ]
    header = ["Task", "Metric", "$n$", *map(escape, grid.models.values())]
    notes = [*grid.notes, *(note for result in results for note in agreement_note(result))]
    return tabular("llr" + "c" * len(grid.models), [[header], rows], notes, results)


def tabular(
    columns: str,
    blocks: Sequence[Sequence[Sequence[str]]],
    notes: Sequence[str],
    results: Sequence[Result],
) -> str:
    """Blocks of rows between rules, under comments that say where the figures come from."""
    comments = [
        r"Needs \usepackage{booktabs}. In brackets: 95% intervals.",
        *notes,
        *(f"{r.evaluation.name}: {r.signature}" for r in results),
        *(f"Warning: {r.evaluation.name}: {text}" for r in results for text in r.warnings),
    ]
    lines = [
        *(f"% {one_line(comment)}" for comment in comments),
        rf"\begin{{tabular}}{{{columns}}}",
        r"\toprule",
        "\n\\midrule\n".join("\n".join(map(_row, rows)) for rows in blocks if rows),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def escape(text: str) -> str:
    """Two hyphens are kept apart, or they would be set as a dash."""
    return re.sub("-(?=-)", "-{}", one_line(text).translate(_ESCAPES))


def _row(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _sizes(line: Line) -> str:
    """One n, or each model's if they differ."""
    sizes = [f"{estimate.n:,}" for estimate in line.cells.values()]
    return " / ".join(sizes if len(set(sizes)) > 1 else sizes[:1])


def cell(estimate: Estimate | None) -> str:
    if estimate is None or estimate.value is None:
        return "--"
    ends = interval(estimate)
    text = number(estimate.value) + (rf" {{\scriptsize {ends}}}" if ends else "")
    return text.replace("-", "$-$")
