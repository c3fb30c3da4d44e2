"""Which column of a file holds what."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from string import ascii_lowercase

from pagella.core.settings import column_roles
from pagella.core.tables import Table, read_table
from pagella.exams.settings import ExamSettings

# For each role, the names it goes by, the Invalsi benchmarks' first.
_NAMES = {
    "question": ("domanda", "question", "quesito", "text"),
    "passage": ("testo", "passage", "context", "contesto", "brano", "text"),
    "gold": (
        *("risposta", "risposta corretta", "risposta esatta", "soluzione", "corretta"),
        *("answer", "correct answer", "answer key", "answerkey", "gold", "label", "target"),
    ),
    "options": ("options", "choices", "answers", "opzioni", "scelte", "risposte"),
    "type": ("tipo", "type"),
    "grade": ("grade", "grado"),
}
_OPTION_PREFIXES = ("", "option ", "opzione ", "choice ", "scelta ", "answer ", "risposta ")
_ALTERNATIVES = ("alt1", "alt2", "alt3")


@dataclass(frozen=True)
class Columns:
    question: str
    gold: str
    passage: str | None
    options: str | None  # all in one cell
    lettered: tuple[str, ...]  # one option in each
    alternatives: tuple[str, ...]
    type: str | None
    grade: str | None
    by: tuple[str, ...]
    group: str | None


def read_exam_table(files: Sequence[Path], settings: ExamSettings) -> Table:
    named = column_roles(settings.column, _NAMES).values()
    known = [name for names in _NAMES.values() for name in names]
    return read_table(files, [*known, *named, *_ALTERNATIVES, *"abcde"])


def find_columns(table: Table, settings: ExamSettings) -> Columns:
    named = column_roles(settings.column, _NAMES)
    found: dict[str, str | None] = {
        role: table.require(name, remedy="check --column") for role, name in named.items()
    }
    for role, names in _NAMES.items():
        free = [name for name in names if table.find(name) not in found.values()]
        found.setdefault(role, table.find(*free))

    def required(role: str) -> str:
        remedy = f"pass --column {role}=NAME"
        return found[role] or table.require(_NAMES[role][0], remedy=remedy)

    group = settings.group
    return Columns(
        question=required("question"),
        gold=required("gold"),
        passage=found["passage"],
        options=found["options"],
        lettered=_lettered(table),
        alternatives=tuple(name for name in _ALTERNATIVES if table.find(name)),
        type=found["type"],
        grade=found["grade"],
        by=tuple(table.require(name, remedy="check --by") for name in settings.by),
        group=table.require(group, remedy="check --group") if group else None,
    )


def _lettered(table: Table) -> tuple[str, ...]:
    for prefix in _OPTION_PREFIXES:
        for labels in (ascii_lowercase, "123456789") if prefix else (ascii_lowercase,):
            names = [table.find(prefix + label, prefix.strip() + label) for label in labels]
            found = names[: [*names, None].index(None)]
            if len(found) > 1:
                return tuple(filter(None, found))
    return ()
