"""Matching a file of predictions to the data, by what the two share, and checking the match."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from pagella.core.errors import InputError, listing, rows_warning
from pagella.core.plan import Dataset
from pagella.core.task import Task
from pagella.data.tables import Row, Table
from pagella.task.columns import ID, read_id
from pagella.task.items import Item

_ID_NAME = re.compile(r"(?:.*[_.-]|custom|uu?|gu|item|doc)?id|id_.*|key|chiave|codice")
_NUMBERED = re.compile(r"(\D*)(\d{1,18})")
_NOT_SHOWN = ("id", "type", "grade", "test")  # roles
_TELLING = 10  # characters of a text, to know it inside another
_PROMPTS_CHECKED = 50  # each is searched for every item


@dataclass(frozen=True)
class _Link:
    """A column of the data, and the column of the predictions that repeats it."""

    name: str  # in the predictions
    column: str  # in the data
    ours: Mapping[int, str]  # by the number of the data's row
    theirs: Sequence[str]  # in the order of the predictions

    @property
    def distinct(self) -> int:
        return len(set(self.ours.values()))

    @property
    def overlap(self) -> float:
        """The share of the predictions' values that the data has."""
        known = set(self.ours.values()) - {""}
        return sum(value in known for value in self.theirs) / len(self.theirs)


def join(
    task: Task, table: Table, dataset: Dataset[Item], answers: Collection[str], noun: str
) -> tuple[dict[int, Row], list[str]]:
    """Each item's row of predictions, and warnings on how it was found.

    Rows are matched by their number, an id, other columns that both files have, or position.
    `answers` are the columns that hold the predictions, which play no part in the match.
    """
    assert dataset.table is not None
    whole = len(table.rows) == len(dataset.table.rows)
    data = dataset.table.rows if whole else dataset.table.rows_in_use
    links = list(_links(task, table, dataset, data, answers))
    by_id = _id_link(table, dataset, data, answers, noun)
    shown = _shown_columns(task, dataset)
    keys = sorted(
        (link for link in links if link.overlap > 0.5),
        key=lambda link: (-link.distinct, link.column not in shown),
    )
    has_a_key = bool(keys) and 2 * keys[0].distinct > len(data)
    # An official layout has no room for a second key, and its scorer follows the file's order.
    is_official = bool(task.submission and task.layouts)
    ignores_ids = bool(task.submission and task.submission.by_position)

    how, by_position = [], False
    if table.find("row") and not dataset.table.find("row"):
        rows = _by_number(table, len(dataset.table.rows), noun)
    elif by_id and by_id.overlap:
        rows = _by_value(table, dataset, [by_id, *keys], answers, is_official)
    elif keys and not (len(table.rows) == len(data) and _only_confirm_the_order(keys)):
        rows = _by_value(table, dataset, keys, answers, is_official)
    elif by_id and by_id.column and not ignores_ids and not has_a_key:
        rows = _by_value(table, dataset, [by_id], answers, is_official)  # which names the strangers
    else:
        rows, by_position = _by_position(table, dataset, data, has_a_key or ignores_ids), True
        _check_prompts(table, dataset, rows, answers)
        lacks = "has none of the data's ids" if by_id else "shares no id with the data"
        how.append(f"{table.path.name} {lacks}, so it was matched by position.")
    if missing := [item.row for item in dataset.items if item.row not in rows]:
        raise InputError(
            f"{table.path} has no {noun} for row {listing(missing)}: add one for each."
        )
    # Other columns may differ under one name, as the gold's workings and the model's do.
    for link in (link for link in links if link.column in shown):
        how += _check(table, dataset, link, rows, by_position)
    return rows, how


def _values(rows: Sequence[Row], column: str) -> dict[int, str]:
    return {row.number: " ".join(read_id(row, column).split()) for row in rows}


def _shown_columns(task: Task, dataset: Dataset[Item]) -> set[str]:
    roles = dataset.columns.keys() - {*task.gold, *_NOT_SHOWN}
    return {name for role in roles for name in dataset.columns[role].split(", ")}


def _links(
    task: Task, table: Table, dataset: Dataset[Item], data: Sequence[Row], answers: Collection[str]
) -> Iterator[_Link]:
    """Columns that have the same name or role in both files, or that hold the same values."""
    assert dataset.table is not None
    sound = [row for row in data if not row.problem]
    theirs = cache(lambda name: list(_values(table.rows, name).values()))
    names = {column: task.columns.get(role, ()) for role, column in dataset.columns.items()}
    apart = {*answers, *task.gold, *map(dataset.columns.get, task.gold)}
    free = [name for name in table.columns if name not in apart]
    for column in (name for name in dataset.table.columns if name not in apart):
        ours = _values(sound, column)
        for name in free:
            link = _Link(name, column, ours, theirs(name))
            if name == column:
                yield link
            elif 2 * link.distinct > len(sound) and name not in dataset.table.columns:
                is_alias = name in names.get(column, ()) or _ID_NAME.fullmatch(name)
                if link.overlap > 0.5 if is_alias else _is_a_copy(link):
                    yield link


def _is_a_copy(link: _Link) -> bool:
    """Whether a column of another name has the data's values, and does not just count its rows."""
    numbers = [int(value) for value in link.theirs if re.fullmatch(r"\d{1,18}", value)]
    counts = bool(numbers) and numbers == list(range(numbers[0], numbers[0] + len(link.theirs)))
    return not counts and not Counter(link.theirs) - Counter(link.ours.values())


def _id_link(
    table: Table, dataset: Dataset[Item], data: Sequence[Row], answers: Collection[str], noun: str
) -> _Link | None:
    """The column that holds most of the data's ids. For classes, row numbers stand in for ids."""
    own = dataset.columns.get("id", "")
    if not own and noun == "reply":
        return None
    sound = [row for row in data if not row.problem]
    ids = {number: id or str(number) for number, id in _values(sound, own).items()}
    assert dataset.table is not None
    others = set(dataset.table.columns) - {own}  # such as the id of a passage
    names = [name for name in _id_columns(table, own) if name not in {*answers, *others}]
    links = [_Link(name, own, ids, list(_values(table.rows, name).values())) for name in names]
    if not links:
        return None
    best = max(links, key=lambda link: len(set(link.theirs) & set(ids.values())))
    for rival in links:
        if rival.theirs != best.theirs and sorted(rival.theirs) == sorted(best.theirs):
            raise InputError(
                f"In {table.path}, both {best.name} and {rival.name} could hold the data's ids, "
                "and they differ: drop the one that does not."
            )
    return best


def _id_columns(table: Table, own: str = "") -> list[str]:
    likely = filter(_ID_NAME.fullmatch, table.columns)
    return list(dict.fromkeys(filter(None, map(table.find, [own, *ID, *likely]))))


def _only_confirm_the_order(keys: Sequence[_Link]) -> bool:
    """Whether columns that cannot tell all rows apart are the same in both files, row by row."""
    together = list(zip(*(link.ours.values() for link in keys), strict=True))
    in_order = all(list(link.ours.values()) == link.theirs for link in keys)
    return in_order and len(set(together)) < len(together)


def _by_position(
    table: Table, dataset: Dataset[Item], data: Sequence[Row], is_confirmed: bool
) -> dict[int, Row]:
    if len(table.rows) != len(data):
        raise InputError(
            f"{dataset.source.name} has {len(data):,} rows and {table.path} has "
            f"{len(table.rows):,}, so they cannot be matched by position: add a column called row."
        )
    for name in () if is_confirmed else _id_columns(table):
        found = [_NUMBERED.fullmatch(value) for value in _values(table.rows, name).values()]
        numbered = [(match[1], int(match[2])) for match in found if match]
        is_series = len(set(numbered)) == len(found) and len({word for word, _ in numbered}) == 1
        if is_series and numbered != sorted(numbered):
            raise InputError(
                f"{table.path} is not in the order of its {name}, which the data lacks, so it "
                "cannot be matched by position: add those ids to the data, or a column called row."
            )
    return {ours.number: theirs for ours, theirs in zip(data, table.rows, strict=True)}


def _by_number(table: Table, rows: int, noun: str) -> dict[int, Row]:
    numbers = []
    for each in table.rows:
        whole = re.fullmatch(r"(\d{1,9})(?:[.,]0)?", each.text("row"))
        if not whole or not 1 <= int(whole[1]) <= rows:
            raise InputError(
                f"The {noun} on line {each.number} of {table.path} is for row "
                f"{each.text('row')[:20]!r}, but the data's rows go from 1 to {rows:,}."
            )
        numbers.append(int(whole[1]))
    if repeated := [number for number, times in Counter(numbers).items() if times > 1]:
        raise InputError(f"{table.path} has several lines for row {listing(repeated)}: keep one.")
    return dict(zip(numbers, table.rows, strict=True))


def _by_value(
    table: Table,
    dataset: Dataset[Item],
    keys: Sequence[_Link],
    answers: Collection[str],
    is_official: bool,
) -> dict[int, Row]:
    """Match by the first key. Where the data repeats its value, the other keys decide."""
    first = keys[0]
    _refuse_misfits(table, dataset, first)
    if is_official and list(first.ours.values()) == first.theirs:
        return dict(zip(first.ours, table.rows, strict=True))
    times = Counter(first.ours.values())
    ours: defaultdict[tuple[str, ...], list[int]] = defaultdict(list)
    theirs: defaultdict[tuple[str, ...], list[Row]] = defaultdict(list)
    for number, value in first.ours.items():
        ours[tuple(key.ours[number] for key in (keys if times[value] > 1 else [first]))] += [number]
    for place, (value, row) in enumerate(zip(first.theirs, table.rows, strict=True)):
        theirs[tuple(key.theirs[place] for key in (keys if times[value] > 1 else [first]))] += [row]

    items = {item.row: item.key.partition("-")[0] for item in dataset.items}
    rows: dict[int, Row] = {}
    for values, numbers in ours.items():
        given, asked = theirs[values], [number for number in numbers if number in items]
        # A file may cover the whole data, or only the sample that was asked.
        numbers = numbers if len(given) == len(numbers) else asked
        said = {repr([row.cell(name) for name in answers]) for row in given}
        if asked and len(said) > 1 and len({items.get(number) for number in numbers}) > 1:
            raise InputError(
                f"Rows {listing(numbers)} of {dataset.source.name} have the same {first.column}, "
                f"{values[0][:30]!r}, and nothing in {table.path} tells them apart: give each "
                "row an id of its own, or add the question or a column called row to that file."
            )
        rows |= zip(numbers, given, strict=False)
    return rows


def _refuse_misfits(table: Table, dataset: Dataset[Item], link: _Link) -> None:
    known, given = Counter(link.ours.values()), Counter(link.theirs)
    wanted = Counter(link.ours[item.row] for item in dataset.items)
    assert dataset.table is not None
    unread = len(dataset.table.rows) - len(link.ours)  # broken, or of another split
    unknown = [each for each in given if each not in known]
    faults = {
        "missing": list(wanted - given),
        "repeated": [each for each, count in given.items() if count > max(known[each], 1)],
        "unknown": unknown if len(unknown) > unread else [],
    }
    name = "id" if link.column == dataset.columns.get("id", "") else link.column
    found = [
        f"{len(values):,} {fault} {name}{'s' * (len(values) > 1)} "
        f"({listing((each[:30] for each in values), 5)})"
        for fault, values in faults.items()
        if values
    ]
    if found:
        raise InputError(f"{table.path} has {' and '.join(found)}: {_remedy(faults, name)}.")


def _remedy(faults: Mapping[str, Sequence[str]], name: str) -> str:
    if faults["unknown"] and all(len(id) > 15 and id.endswith("00") for id in faults["unknown"]):
        return "a spreadsheet has rounded its long ids, so write it again with the ids as text"
    if faults["unknown"] or faults["repeated"]:
        return f"give one row for each item of the data, under that item's {name}"
    return "give a row for each item or, for a sample, pass the run's --limit and --seed"


def _check(
    table: Table, dataset: Dataset[Item], link: _Link, rows: Mapping[int, Row], by_position: bool
) -> list[str]:
    """Refuse a match that a shared text contradicts, and warn of texts that merely differ."""
    pairs = {
        item.row: (link.ours[item.row], link.theirs[rows[item.row].number - 1])
        for item in dataset.items
    }
    times = Counter(link.ours.values())
    swapped = [
        row for row, (ours, theirs) in pairs.items() if ours != theirs and times[theirs] == 1
    ]
    unlike = [row for row, pair in pairs.items() if not _is_alike(*pair)]
    if swapped or (unlike and (by_position or 2 * len(unlike) > len(pairs) > 2)):
        raise InputError(
            f"{table.path} has another {link.name} than the data in row "
            f"{listing(swapped or unlike)}, so the two do not match: check that it was made from "
            "this data, or rename that column if it holds something else."
        )
    what = f"of the data had another {link.column} in {table.path.name}"
    return [rows_warning(what, unlike)] if unlike else []


def _check_prompts(
    table: Table, dataset: Dataset[Item], rows: Mapping[int, Row], answers: Collection[str]
) -> None:
    """Refuse a match by position where a logged prompt quotes another item, and not its own."""
    assert dataset.table is not None
    texts = {
        item.row: item.cells.get("question", max(item.cells.values(), key=len, default=""))
        for item in dataset.items
    }
    starts = {row: " ".join(text.partition("\n")[0].split()) for row, text in texts.items()}
    telling = {row: start for row, start in starts.items() if len(start) >= _TELLING}
    checked = list(telling)[:: len(telling) // _PROMPTS_CHECKED + 1]
    for name in (name for name in table.columns if name not in {*answers, *dataset.table.columns}):
        logged = {row: " ".join(str(rows[row].cell(name)).split()) for row in checked}
        quoting = [row for row in checked if any(text in logged[row] for text in telling.values())]
        misplaced = [row for row in quoting if telling[row] not in logged[row]]
        if misplaced and 2 * len(quoting) > len(checked):
            raise InputError(
                f"In {table.path}, {name} has another item's text in row {listing(misplaced)}, so "
                "it cannot be matched by position: add the data's id, or a column called row."
            )


def _is_alike(ours: str, theirs: str) -> bool:
    """Texts get anonymised, cut and cleaned, so half of the shorter one's words are enough."""
    one, other = (set(re.findall(r"\w+", text.casefold())) for text in (ours, theirs))
    return 2 * len(one & other) >= min(len(one), len(other))
