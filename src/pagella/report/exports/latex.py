"""Write a grid as a booktabs table."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from pagella.report.exports.grid import Grid, GridCell, GridColumn, footer_rows
from pagella.report.formatting import one_line
from pagella.results.result import Result

_SYMBOLS = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum", "`": "asciigrave"}
_SYMBOLS |= {"<": "less", ">": "greater", "|": "bar"}
_ESCAPES = {
    **{ord(char): rf"\{char}" for char in "&%$#_{}"},
    **{ord(char): rf"\text{name}{{}}" for char, name in _SYMBOLS.items()},
    # At the start of a row, these would be read as arguments of the \\ before it.
    **{ord(char): f"{{{char}}}" for char in "[*"},
    ord('"'): r"\texttt{\char34}",  # Italian babel makes it a command
    ord("\ufffd"): "?",
}


def as_latex(grid: Grid, results: Sequence[Result]) -> str:
    """Write the table, under comments that say where the figures come from."""
    comments = [
        r"Needs \usepackage{booktabs}.",
        *(f"{r.evaluation.name}: {r.signature}" for r in results),
        *(f"Warning: {r.evaluation.name}: {text}" for r in results for text in r.warnings),
    ]
    width = max(map(len, grid.blocks))
    blocks = ("\n".join(_block(grid, block)) for block in grid.blocks)
    lines = [
        *(f"% {one_line(comment)}" for comment in comments),
        r"{\footnotesize\setlength{\tabcolsep}{3pt}\renewcommand{\arraystretch}{0.95}",
        rf"\begin{{tabular}}{{l{'c' * width}}}",
        r"\toprule",
        "\n\\midrule[\\heavyrulewidth]\n".join(blocks),
        r"\bottomrule",
        r"\end{tabular}\par",
        rf"\smallskip{{\scriptsize {' '.join(map(escape, grid.notes))}\par}}}}",
    ]
    return "\n".join(lines) + "\n"


def _block(grid: Grid, block: Sequence[GridColumn]) -> Iterator[str]:
    spans = [(name, len(list(run))) for name, run in groupby(column.group for column in block)]
    if any(name for name, _ in spans):
        yield _row("", (rf"\multicolumn{{{n}}}{{c}}{{{escape(name)}}}" for name, n in spans))
        start = 2
        for name, n in spans:
            if name:
                yield rf"\cmidrule(lr){{{start}-{start + n - 1}}}"
            start += n
    # A group's name stands above its tasks, which need not repeat it.
    names = (c.name.removeprefix(c.group).lstrip(" -") or c.name for c in block)
    yield _row("Model", map(_heading, names))
    for part in slice(1), slice(1, None):  # the metric, and under it how the task was asked
        if any(details := [", ".join(column.details[part]) for column in block]):
            yield _row("", (_small(escape(text.replace("_", " "))) for text in details))
    yield r"\midrule"
    for run, model in grid.models.items():
        cells = [column.cells.get(run, GridCell()) for column in block]
        yield _row(escape(model), map(_value, cells))
        if any(cell.interval for cell in cells):
            yield _row("", (_small(cell.interval.replace("-", "--")) for cell in cells))
    if footer := footer_rows(block):
        yield r"\midrule"
        yield from (_row(escape(name), map(_signed, texts)) for name, texts in footer.items())


def _row(name: str, cells: Iterable[str]) -> str:
    return " & ".join([name, *cells]) + r" \\"


def _heading(name: str) -> str:
    """Put a long heading's last word on a line of its own."""
    start, _, last = escape(name).rpartition(" ")
    return rf"\shortstack{{{start}\\{last}}}" if start and len(name) > 16 else escape(name)


def _value(cell: GridCell) -> str:
    value = _signed(cell.value or "-")
    value = rf"\textbf{{{value}}}" if cell.is_bold else value
    return value + (rf"\textsuperscript{{{cell.marks}}}" if cell.marks else "")


def _small(text: str) -> str:
    return rf"{{\tiny {text}}}" if text else ""


def _signed(number: str) -> str:
    return "--" if number == "-" else number.replace("-", "$-$").replace("–", "--")


def escape(text: str) -> str:
    """Escape text for LaTeX. Two hyphens are kept apart, or they would be set as a dash."""
    return re.sub("-(?=-)", "-{}", one_line(text).translate(_ESCAPES)).replace("–", "--")
