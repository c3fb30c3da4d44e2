"""MMLU-ProX in Italian: its worked examples, and lm-eval's reading of a reply beside Pagella's."""

import re
from collections.abc import Sequence
from dataclasses import replace

from pagella.core.task import Task
from pagella.data.dataset import Dataset
from pagella.data.sources import Source
from pagella.data.tables import Table
from pagella.results.items import ItemScore
from pagella.scorers.base import Sample, Scorer
from pagella.stats.metric import ACCURACY, CORRECTED
from pagella.task.items import Item
from pagella.task.layout import read_files

_SUBJECTS = {
    "biology": "biologia",
    "business": "affari",
    "chemistry": "chimica",
    "computer science": "informatica",
    "economics": "economia",
    "engineering": "ingegneria",
    "health": "salute",
    "history": "storia",
    "law": "diritto",
    "math": "matematica",
    "other": "altro",
    "philosophy": "filosofia",
    "physics": "fisica",
    "psychology": "psicologia",
}
_REASONING = "cot_content"
_OPENING = "A: Ragioniamo passo dopo passo."  # of the reasoning; the question already ends in it
_ANSWER = re.compile(r"La risposta è \(?([A-J])")


def read_mmlu_prox(task: Task, source: Source, header: Sequence[str]) -> tuple[Table, list[str]]:
    """Add the column `subject`, which is the category in Italian."""
    table, warnings = read_files(task, source, header)
    category = table.require("category", remedy='prepare = "mmlu-prox" needs it')
    rows = [
        replace(row, cells={**row.cells, "subject": _SUBJECTS.get(str(row.cell(category)), "")})
        for row in table.rows
    ]
    return Table(table.path, tuple(dict.fromkeys([*table.columns, "subject"])), rows), warnings


class MmluProxScorer(Scorer):
    kind = "choice"
    metrics = (ACCURACY, ACCURACY.with_variant(CORRECTED))
    columns = (_REASONING,)
    note = (
        "accuracy is by lm-eval's rule, which takes the capital after the first 'La risposta è', "
        "even the F of 'Firenze', and misses 'La risposta corretta è (B)'. accuracy_corrected is "
        "by Pagella's reading, as are the items' marks."
    )

    def check_items(self, dataset: Dataset[Item]) -> Dataset[Item]:
        """Have each example answer with its reasoning, where a choice task shows just a letter."""
        examples = {row: list(map(_worked, shots)) for row, shots in dataset.own_examples.items()}
        return replace(dataset, own_examples=examples)

    def score(self, sample: Sample) -> ItemScore:
        answer = _ANSWER.search(sample.reply)
        letter = answer[1] if answer else None
        marks = {
            "accuracy": float(letter in sample.golds),
            "accuracy_corrected": float(sample.earlier.prediction in sample.golds),
        }
        return ItemScore(marks, details={"prediction_script": letter})


def _worked(example: Item) -> Item:
    reasoning = example.columns.get(_REASONING, "").removeprefix(_OPENING).lstrip(" ")
    answer = reasoning or f"La risposta è ({example.gold[0]})."
    return replace(example, form="words", gold=(answer,))
