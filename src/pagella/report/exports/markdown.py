"""A grid as Markdown tables, as GitHub and the Hugging Face Hub show them."""

import re
from collections.abc import Iterable, Sequence

from pagella.report.exports.grid import Grid, GridColumn, Text, cited_names
from pagella.report.formatting import one_line, qualified

_RAISED = str.maketrans("abcdefghijklmnoprstuvwxyz", "ᵃᵇᶜᵈᵉᶠᵍʰⁱʲᵏˡᵐⁿᵒᵖʳˢᵗᵘᵛʷˣʸᶻ", ",")


def as_markdown(grid: Grid) -> str:
    parts = []
    for block in grid.blocks:
        groups = ", ".join(dict.fromkeys(column.group for column in block if column.group))
        if groups and grid.blocks[1:]:
            parts.append(f"**{_escaped(groups)}**")
        parts.append(_table(grid, block))
    return "\n\n".join([*parts, " ".join(map(_escaped, grid.notes))]) + "\n"


def _table(grid: Grid, block: Sequence[GridColumn]) -> str:
    def row(name: str, cells: Iterable[str]) -> str:
        return f"| {' | '.join([name, *cells])} |"

    rows = [
        row("Model", (_escaped(qualified(c.name, ", ".join(c.details))) for c in block)),
        row("---", ["---:"] * len(block)),
        *(row(_escaped(m), (_cell(c.cells[n]) for c in block)) for n, m in enumerate(grid.models)),
    ]
    if any(column.count for column in block):
        rows.append(row(f"*{_escaped(grid.count_name)}*", (column.count for column in block)))
    for name in cited_names(block):
        rows.append(row(f"*{_escaped(name)}*", (column.cited.get(name, "") for column in block)))
    return "\n".join(rows)


def _cell(text: Text) -> str:
    value = f"**{text.value}**" if text.is_bold else text.value
    return " ".join(filter(None, [value, text.interval, text.marks.translate(_RAISED)]))


def _escaped(text: str) -> str:
    """Also against what GitHub would turn into a link, a mention, an emoji or a formula."""
    return re.sub(
        r"[\\`*_\[\]<>|&~$@#!]|:(?=\S)|(?<=www)\.", lambda found: "\\" + found[0], one_line(text)
    )
