"""MT-Bench keeps the reference answers that its judge sees in a file apart from the questions."""

from collections.abc import Sequence
from dataclasses import replace

from pagella.core.task import Task
from pagella.data.sources import Source
from pagella.data.tables import Table, read_table
from pagella.task.layout import read_files

_BESIDE = ("reference_answer/it/gpt-4.jsonl", "reference_answer_it.jsonl", "gpt-4.jsonl")
_ID, _ANSWERS = "question_id", "choices[0].turns"


def read_mt_bench(task: Task, source: Source, header: Sequence[str]) -> tuple[Table, list[str]]:
    """Put the answers of that file in the column `reference`, in place of the short ones."""
    table, warnings = read_files(task, replace(source, files=source.files[:1]), header)
    paths = (source.files[0].parent / name for name in _BESIDE)
    if not (path := next((path for path in paths if path.is_file()), None)):
        warning = f"There is no {_BESIDE[0]} beside the questions, so the judge sees only their "
        return table, [*warnings, warning + "short references, where they have any."]
    answers = {row.text(_ID): row.cell(_ANSWERS) for row in read_table(path, [_ID]).rows}
    rows = [
        replace(row, cells={**row.cells, "reference": answers.get(str(row.cells.get(_ID)), "")})
        for row in table.rows
    ]
    return Table(table.path, tuple(dict.fromkeys([*table.columns, "reference"])), rows), warnings
