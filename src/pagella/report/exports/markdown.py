"""Write a grid as Markdown tables, as GitHub and the Hugging Face Hub show them."""

import re
from collections.abc import Sequence

from pagella.report.exports.grid import Grid, GridCell, GridColumn, footer_rows
from pagella.report.formatting import one_line, qualified

_RAISED = str.maketrans("abcdefghijklmnoprstuvwxyz", "ᵃᵇᶜᵈᵉᶠᵍʰⁱʲᵏˡᵐⁿᵒᵖʳˢᵗᵘᵛʷˣʸᶻ", ",")


def as_markdown(grid: Grid) -> str:
    parts = []
    for block in grid.blocks:
        groups = ", ".join(dict.fromkeys(column.group or "other tasks" for column in block))
        if any(column.group for column in block) and len(grid.blocks) > 1:
            parts.append(f"**{_escape(groups)}**")
        parts.append(_table(grid, block))
    return "\n\n".join([*parts, " ".join(map(_escape, grid.notes))]) + "\n"


def _table(grid: Grid, block: Sequence[GridColumn]) -> str:
    headings = (_escape(qualified(column.name, ", ".join(column.details))) for column in block)
    rows = [["Model", *headings], ["---", *["---:"] * len(block)]]
    for run, model in grid.models.items():
        cells = (column.cells.get(run, GridCell()) for column in block)
        rows.append([_escape(model), *map(_cell, cells)])
    rows += [[f"*{_escape(name)}*", *texts] for name, texts in footer_rows(block).items()]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _cell(cell: GridCell) -> str:
    value = f"**{cell.value}**" if cell.is_bold else cell.value
    return " ".join(filter(None, [value, cell.interval, cell.marks.translate(_RAISED)]))


def _escape(text: str) -> str:
    """Escape markup, and what GitHub would turn into a link, a mention, an emoji or a formula."""
    return re.sub(r"[\\`*_\[\]<>|&~$@#!]|:(?=\S)|(?<=www)\.", r"\\\g<0>", one_line(text))
