"""Prepare the rows of lm-eval's benchmarks, so that a template can show them.

Each function takes a row and gives the columns that it adds. A task file names one as `prepare`.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from pagella.benchmarks.evalita_llm.extraction import TYPES
from pagella.benchmarks.evalita_llm.pairs import NO_ENTITY, NO_SYNONYM
from pagella.benchmarks.evalita_llm.sentiment import SENTIMENTS
from pagella.core.task import Task
from pagella.data.sources import Source
from pagella.data.tables import Cell, Row, RowError, Table, as_written, cell_text, usable_rows
from pagella.task.layout import Reader, read_files

Added = Mapping[str, Cell]
_CONNECTIVES = {"cause": "perché", "effect": "quindi"}
_MARKUP = re.compile(r"\[[^\]\n]{0,1000}\]")


def _text(row: Row, column: str) -> str:
    return as_written(row.text(column))


def _texts(cell: Cell, column: str) -> list[str]:
    if cell and not isinstance(cell, list):
        raise RowError(f"{column} holds no list")
    return [as_written(cell_text(part, column)) for part in cell] if isinstance(cell, list) else []


def _pairs(row: Row, column: str, first: str, second: str) -> list[tuple[str, str]]:
    """Read two fields of each object in a list."""
    one, other = (_texts(row.cell(f"{column}.{field}"), column) for field in (first, second))
    if len(one) != len(other) or (row.cell(column) and not one):
        raise RowError(f"{column} is no list of objects with {first} and {second}")
    return list(zip(one, other, strict=True))


def _without_markup(query: str, choices: Sequence[str]) -> Added:
    """Remove WikiHow's markup. The spaces that this leaves at the ends stay."""
    texts = (text.strip().replace(" [title]", ". ") for text in (query, *choices))
    query, *choices = (_MARKUP.sub("", text).replace("  ", " ") for text in texts)
    return {"query": query, "choices": [*choices]}


def _arc(row: Row) -> Added:
    options = [_text(row, f"option_{letter}") for letter in "abcde"]
    while options and not options[-1]:
        options.pop()
    return _without_markup(_text(row, "instruction"), options)


def _hellaswag(row: Row) -> Added:
    activity, first, second = (_text(row, name) for name in ("activity_label", "ctx_a", "ctx_b"))
    endings = _texts(row.cell("endings"), "endings")
    return _without_markup(f"{activity}: {first} {second.capitalize()}", endings)


def _xcopa(row: Row) -> Added:
    if (connective := _CONNECTIVES.get(row.text("question").lower())) is None:
        raise RowError("question is neither cause nor effect")
    choices = (_text(row, name) for name in ("choice1", "choice2"))
    return {
        "query": f"{_text(row, 'premise').strip()[:-1]} {connective}",
        "choices": [choice[:1].lower() + choice[1:] for choice in choices],
    }


def _squad(row: Row) -> Added:
    return {"all_answers": " ||| ".join(_texts(row.cell("answers.text"), "answers"))}


def _sentiment(row: Row) -> Added:
    flags = row.text("opos"), row.text("oneg")
    if not {*flags} <= {"0", "1"}:
        raise RowError("opos or oneg is neither 0 nor 1")
    return {"sentiment": str(list(SENTIMENTS).index((int(flags[0]), int(flags[1]))))}


def _word_in_context(row: Row) -> Added:
    words = {}
    for n in "12":
        start, end = row.text(f"start{n}"), row.text(f"end{n}")
        if not re.fullmatch(r"\d{1,9} \d{1,9}", f"{start} {end}"):
            raise RowError(f"start{n} or end{n} is no whole number")
        words[f"word{n}"] = _text(row, f"sentence{n}")[int(start) : int(end)]
    return words


def _substitutes(row: Row) -> Added:
    votes = _pairs(row, "answers", "word", "count")
    if not all(re.fullmatch(r"\d{1,9}", count) for _, count in votes):
        raise RowError("a count in answers is no whole number")
    listed = ", ".join(word for word, _ in votes)
    return {"wanted": _join_pairs(votes, NO_SYNONYM), "reply": listed or NO_SYNONYM}


def _entities(row: Row) -> Added:
    entities = _pairs(row, "entities", "entity_text", "type")
    if not all(type_ in TYPES for _, type_ in entities):
        raise RowError(f"an entity's type is none of {', '.join(TYPES)}")
    wanted = _join_pairs(entities, NO_ENTITY)
    return {"wanted": wanted, "reply": ",".join(map(str, wanted))}


def _relations(row: Row) -> Added:
    cell = row.cell("relations") or []
    pairs = [_texts(pair, "relations") for pair in (cell if isinstance(cell, list) else [cell])]
    if not all(len(pair) == 2 for pair in pairs):
        raise RowError("a relation is no pair of a result and a test")
    wanted = _join_pairs(pairs, NO_ENTITY)  # as in lm-eval's shots; its prompt says &&NOREL&&
    return {"wanted": wanted, "reply": "%".join(map(str, wanted))}


def _join_pairs(pairs: Sequence[Sequence[str]], nothing: str) -> list[Cell]:
    return ["$".join(pair) for pair in pairs] or [nothing]


def _reader(prepare: Callable[[Row], Added], needs: str, optional: str = "") -> Reader:
    """Make a reader that adds the columns of `prepare` to a table with the columns it `needs`."""
    names = needs.split()

    def read_table(task: Task, source: Source, header: Sequence[str]) -> tuple[Table, list[str]]:
        table, warnings = read_files(task, source, header)
        for column in names:
            table.require(column, remedy=f'prepare = "{task.prepare}" needs it')
        rows, added = [], dict[str, Cell]()
        for row in table.rows:
            try:
                added |= (cells := prepare(row))
                rows.append(replace(row, cells={**row.cells, **cells}))
            except RowError as error:
                rows.append(replace(row, problem=str(error)))
        if not added:
            usable_rows(table, prepare)  # raises, and says why no row can be used
        return Table(table.path, tuple(dict.fromkeys([*table.columns, *added])), rows), warnings

    def sources(table: Table) -> dict[str, list[str]]:
        return {"made from": [*names, *filter(table.find, optional.split())]}

    return Reader(read_table, extra_columns=sources, header=names)


PREPARING_READERS = {
    "arc": _reader(_arc, "instruction option_a option_b option_c option_d", "option_e"),
    "hellaswag": _reader(_hellaswag, "activity_label ctx_a ctx_b endings"),
    "xcopa": _reader(_xcopa, "premise question choice1 choice2"),
    "squad": _reader(_squad, "answers"),
    "sentiment": _reader(_sentiment, "opos oneg"),
    "word-in-context": _reader(_word_in_context, "sentence1 start1 end1 sentence2 start2 end2"),
    "substitutes": _reader(_substitutes, "answers"),
    "entities": _reader(_entities, "entities"),
    "relations": _reader(_relations, "relations"),
}
