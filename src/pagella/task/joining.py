"""Match a file of predictions to the data, by what the two share, and check the match."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from pagella.core.errors import InputError, listing, rows_warning
from pagella.core.task import Task
from pagella.data.dataset import Dataset
from pagella.data.tables import Row, Table
from pagella.task.columns import ID, read_id
from pagella.task.items import Item

_ID_NAME = re.compile(r"(?:.*[_.-]|custom|uu?|gu|item|doc)?id|id_.*|key|chiave|codice")
_ROLES_NOT_SHOWN = ("id", "type", "grade", "test")
_MIN_QUOTE = 10  # characters of a text, to recognise it inside another
_PROMPTS_CHECKED = 50  # each is searched for every item
Match = dict[int, Row]  # a row of the predictions, by the number of the data's row


@dataclass(frozen=True)
class _Files:
    """The two sides of a join."""

    task: Task
    dataset: Dataset[Item]
    size: int  # of the data, in rows of every split
    data: Table  # only the rows that the predictions may cover
    predictions: Table
    answers: Collection[str]  # the predictions' own columns, which play no part in the match
    noun: str  # for a prediction, in messages


@dataclass(frozen=True)
class _Link:
    """A column of the data, and the column of the predictions that repeats it."""

    data_column: str
    data_values: Mapping[int, str]  # by row
    column: str
    values: Sequence[str]  # in the order of the predictions

    @property
    def distinct(self) -> int:
        return len(set(self.data_values.values()))

    @property
    def overlap(self) -> float:
        """The share of the predictions' values that the data has."""
        in_data = set(self.data_values.values()) - {""}
        return sum(value in in_data for value in self.values) / len(self.values)

    @property
    def is_in_order(self) -> bool:
        return list(self.data_values.values()) == self.values


def join(
    task: Task, predictions: Table, dataset: Dataset[Item], answers: Collection[str], noun: str
) -> tuple[Match, list[str]]:
    """Find each item's row of predictions, and return them with warnings on how they were found."""
    assert dataset.table is not None
    data, size = dataset.table, len(dataset.table.rows)
    if len(predictions.rows) != size:
        data = Table(data.path, data.columns, data.rows_in_use)
    files = _Files(task, dataset, size, data, predictions, answers, noun)
    roles = dataset.columns.keys() - {*task.gold, *_ROLES_NOT_SHOWN}
    shown = {name for role in roles for name in dataset.columns[role].split(", ")}
    links = list(_find_links(files))
    keys = [link for link in links if link.overlap > 0.5]
    keys.sort(key=lambda link: (-link.distinct, link.data_column not in shown))

    match, warnings = _match(files, _find_id_link(files), keys)
    if missing := [item.row for item in dataset.items if item.row not in match]:
        rows = listing(missing)
        raise InputError(f"{predictions.path} has no {noun} for row {rows}: add one for each.")
    by_position = bool(warnings)
    # Other columns may differ under one name, as the gold's workings and the model's do.
    for link in (link for link in links if link.data_column in shown):
        warnings += _check_texts(files, link, match, by_position)
    return match, warnings


def _find_links(files: _Files) -> Iterator[_Link]:
    """Pair the columns that have the same name or role in both files, or the same values."""
    task, columns, data = files.task, files.dataset.columns, files.data
    aliases = {column: task.columns.get(role, ()) for role, column in columns.items()}
    excluded = {*files.answers, *task.gold, *map(columns.get, task.gold)}
    values_of = cache(lambda name: _prediction_values(files, name))
    for column in (column for column in data.columns if column not in excluded):
        data_values = _data_values(files, column)
        for name in (name for name in files.predictions.columns if name not in excluded):
            link = _Link(column, data_values, name, values_of(name))
            if name == column:
                yield link
            elif name not in data.columns and 2 * link.distinct > len(data_values):
                is_alias = name in aliases.get(column, ()) or _ID_NAME.fullmatch(name)
                if link.overlap > 0.5 if is_alias else _is_a_copy(link):
                    yield link


def _data_values(files: _Files, column: str) -> dict[int, str]:
    rows = (row for row in files.data.rows if not row.problem)
    return {row.number: " ".join(read_id(row, column).split()) for row in rows}


def _prediction_values(files: _Files, column: str) -> list[str]:
    return [" ".join(read_id(row, column).split()) for row in files.predictions.rows]


def _is_a_copy(link: _Link) -> bool:
    """Whether a column of another name has the data's values, and does not just count its rows."""
    numbers = [int(value) for value in link.values if re.fullmatch(r"\d{1,18}", value)]
    counts = bool(numbers) and numbers == list(range(numbers[0], numbers[0] + len(link.values)))
    return not counts and not Counter(link.values) - Counter(link.data_values.values())


def _find_id_link(files: _Files) -> _Link | None:
    """Find the column with most of the data's ids. For classes, row numbers stand in for ids."""
    column = files.dataset.columns.get("id", "")
    if not column and files.noun == "reply":
        return None
    ids = {number: id or str(number) for number, id in _data_values(files, column).items()}
    excluded = {*files.answers} | {*files.data.columns} - {column}  # such as a passage's id
    names = [name for name in _id_columns(files.predictions, column) if name not in excluded]
    if not (links := [_Link(column, ids, name, _prediction_values(files, name)) for name in names]):
        return None
    best = max(links, key=lambda link: len(set(link.values) & set(ids.values())))
    for rival in links:
        if rival.values != best.values and sorted(rival.values) == sorted(best.values):
            raise InputError(
                f"In {files.predictions.path}, both {best.column} and {rival.column} could hold "
                "the data's ids, and they differ: drop the one that does not."
            )
    return best


def _id_columns(table: Table, preferred: str = "") -> list[str]:
    names = [preferred, *ID, *filter(_ID_NAME.fullmatch, table.columns)]
    return list(dict.fromkeys(filter(None, map(table.find, names))))


def _match(files: _Files, ids: _Link | None, keys: Sequence[_Link]) -> tuple[Match, list[str]]:
    """Match by row number, by id, by other shared columns or, with a warning, by position."""
    if files.predictions.find("row") and not files.data.find("row"):
        return _match_by_number(files), []
    if ids and ids.overlap:
        return _match_by_value(files, [ids, *keys]), []
    if keys and not _only_confirm_the_order(files, keys):
        return _match_by_value(files, keys), []
    is_order_trusted = bool(keys) and 2 * keys[0].distinct > len(files.data.rows)
    is_order_trusted |= bool(files.task.submission and files.task.submission.by_position)
    if ids and ids.data_column and not is_order_trusted:
        return _match_by_value(files, [ids]), []  # which refuses, and names the unknown ids
    match = _match_by_position(files, is_order_trusted)
    _check_prompts(files, match)
    reason = "has none of the data's ids" if ids else "shares no id with the data"
    return match, [f"{files.predictions.path.name} {reason}, so it was matched by position."]


def _match_by_number(files: _Files) -> Match:
    table, size, numbers = files.predictions, files.size, []
    for row in table.rows:
        number = re.fullmatch(r"(\d{1,9})(?:[.,]0)?", row.text("row"))
        if not number or not 1 <= int(number[1]) <= size:
            raise InputError(
                f"The {files.noun} on line {row.number} of {table.path} is for row "
                f"{row.text('row')[:20]!r}, but the data's rows go from 1 to {size:,}."
            )
        numbers.append(int(number[1]))
    if repeated := [number for number, count in Counter(numbers).items() if count > 1]:
        raise InputError(f"{table.path} has several lines for row {listing(repeated)}: keep one.")
    return dict(zip(numbers, table.rows, strict=True))


def _match_by_value(files: _Files, keys: Sequence[_Link]) -> Match:
    """Match by the first key. Where the data repeats its value, the other keys decide."""
    first, table = keys[0], files.predictions
    _refuse_unmatched_values(files, first)
    # An official layout has no room for a second key, and its scorer follows the file's order.
    if files.task.submission and files.task.layouts and first.is_in_order:
        return dict(zip(first.data_values, table.rows, strict=True))
    counts = Counter(first.data_values.values())
    data_rows, predicted = defaultdict(list), defaultdict(list)
    for number, value in first.data_values.items():
        deciding = keys if counts[value] > 1 else [first]
        data_rows[tuple(key.data_values[number] for key in deciding)].append(number)
    for index, value in enumerate(first.values):
        deciding = keys if counts[value] > 1 else [first]
        predicted[tuple(key.values[index] for key in deciding)].append(table.rows[index])

    contents = {item.row: item.key.partition("-")[0] for item in files.dataset.items}
    match: Match = {}
    for values, numbers in data_rows.items():
        rows, sampled = predicted[values], [number for number in numbers if number in contents]
        # A file may cover the whole data, or only the sample.
        numbers = numbers if len(rows) == len(numbers) else sampled
        answers = {repr([row.cell(name) for name in files.answers]) for row in rows}
        if sampled and len(answers) > 1 and len(set(map(contents.get, numbers))) > 1:
            raise InputError(
                f"Rows {listing(numbers)} of {files.dataset.source.name} have the same "
                f"{first.data_column}, {values[0][:30]!r}, and nothing in {table.path} tells them "
                "apart: give each row an id of its own, or add the question or a column called "
                "row to that file."
            )
        match |= zip(numbers, rows, strict=False)
    return match


def _refuse_unmatched_values(files: _Files, link: _Link) -> None:
    """Refuse a key of which the predictions lack a value, repeat one, or have one of their own."""
    dataset = files.dataset
    in_data, predicted = Counter(link.data_values.values()), Counter(link.values)
    missing = list(Counter(link.data_values[item.row] for item in dataset.items) - predicted)
    repeated = [value for value, count in predicted.items() if count > max(in_data[value], 1)]
    unknown = [value for value in predicted if value not in in_data]
    if len(unknown) <= files.size - len(link.data_values):
        unknown = []  # they may be those of broken rows, or of another split
    name = "id" if link.data_column == dataset.columns.get("id", "") else link.data_column
    faults = [
        f"{len(values):,} {fault} {name}{'s' if len(values) > 1 else ''} "
        f"({listing((value[:30] for value in values), 5)})"
        for fault, values in {"missing": missing, "repeated": repeated, "unknown": unknown}.items()
        if values
    ]
    remedy = "give a row for each item or, for a sample, pass the run's --limit and --seed"
    if unknown and all(len(id) > 15 and id.endswith("00") for id in unknown):
        remedy = "a spreadsheet has rounded its long ids, so write it again with the ids as text"
    elif unknown or repeated:
        remedy = f"give one row for each item of the data, under that item's {name}"
    if faults:
        raise InputError(f"{files.predictions.path} has {' and '.join(faults)}: {remedy}.")


def _only_confirm_the_order(files: _Files, keys: Sequence[_Link]) -> bool:
    """Whether columns that cannot tell all rows apart are the same in both files, row by row."""
    combined = list(zip(*(link.data_values.values() for link in keys), strict=True))
    is_whole = len(files.predictions.rows) == len(files.data.rows)
    return is_whole and all(link.is_in_order for link in keys) and len({*combined}) < len(combined)


def _match_by_position(files: _Files, is_order_trusted: bool) -> Match:
    """Pair the rows in order, unless the predictions' own numbering shows them to be shuffled."""
    table, data = files.predictions, files.data
    if len(table.rows) != len(data.rows):
        raise InputError(
            f"{files.dataset.source.name} has {len(data.rows):,} rows and {table.path} has "
            f"{len(table.rows):,}, so they cannot be matched by position: add a column called row."
        )
    for name in () if is_order_trusted else _id_columns(table):
        ids = [re.fullmatch(r"(\D*)(\d{1,18})", value) for value in _prediction_values(files, name)]
        numbers = [int(id[2]) for id in ids if id]
        is_series = len(set(numbers)) == len(ids) and len({id[1] for id in ids if id}) == 1
        if is_series and numbers != sorted(numbers):
            raise InputError(
                f"{table.path} is not in the order of its {name}, which the data lacks, so it "
                "cannot be matched by position: add those ids to the data, or a column called row."
            )
    return dict(zip((row.number for row in data.rows), table.rows, strict=True))


def _check_prompts(files: _Files, match: Match) -> None:
    """Refuse a match by position where a logged prompt quotes another item, and not its own."""
    table, quotes = files.predictions, {}
    for item in files.dataset.items:
        text = item.cells.get("question", max(item.cells.values(), key=len, default=""))
        if len(first_line := " ".join(text.partition("\n")[0].split())) >= _MIN_QUOTE:
            quotes[item.row] = first_line
    checked = list(quotes)[:: len(quotes) // _PROMPTS_CHECKED + 1]
    for name in (n for n in table.columns if n not in {*files.answers, *files.data.columns}):
        logged = {row: " ".join(str(match[row].cell(name)).split()) for row in checked}
        quoting = [row for row in checked if any(text in logged[row] for text in quotes.values())]
        misplaced = [row for row in quoting if quotes[row] not in logged[row]]
        if misplaced and 2 * len(quoting) > len(checked):
            raise InputError(
                f"In {table.path}, {name} has another item's text in row {listing(misplaced)}, so "
                "it cannot be matched by position: add the data's id, or a column called row."
            )


def _check_texts(files: _Files, link: _Link, match: Match, by_position: bool) -> list[str]:
    """Refuse a match that a shared text contradicts, and warn of texts that merely differ."""
    path, rows = files.predictions.path, [item.row for item in files.dataset.items]
    counts = Counter(link.data_values.values())
    texts = {row: link.values[match[row].number - 1] for row in rows}
    swapped = [r for r in rows if texts[r] != link.data_values[r] and counts[texts[r]] == 1]
    unlike = [row for row in rows if not _is_alike(link.data_values[row], texts[row])]
    if swapped or (unlike and (by_position or 2 * len(unlike) > len(rows) > 2)):
        raise InputError(
            f"{path} has another {link.column} than the data in row "
            f"{listing(swapped or unlike)}, so the two do not match: check that it was made from "
            "this data, or rename that column if it holds something else."
        )
    reason = f"of the data had another {link.data_column} in {path.name}"
    return [rows_warning(reason, unlike)] if unlike else []


def _is_alike(text: str, other: str) -> bool:
    """Whether they share half of the shorter one's words, since texts get anonymised and cut."""
    words, other_words = (set(re.findall(r"\w+", one.casefold())) for one in (text, other))
    return 2 * len(words & other_words) >= min(len(words), len(other_words))
