"""What the contamination test may shuffle: a benchmark's units, in shards of neighbours."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise, permutations
from math import ceil, factorial

from pagella.core.digests import shuffled
from pagella.task.items import Item

# A remembered order shows where one unit ends and the next begins. The middle of a long unit
# costs much and tells little, so only this many characters are kept at each end.
_EDGE = 150
_FEWEST_UNITS = 3  # that shards are cut down to, in order to have more of them
_NUMBER = re.compile(
    r"(?:(?i:domanda|quesito|esercizio|problema) (?:n\. ?)?(?=\d)|(?=[A-Z]\d)|(?=\d+[.)]\s))"
    r"([A-Z]?)(\d{1,4})(?:[._]?[a-z]\b)?[.):]?\s+"
)


@dataclass(frozen=True)
class Entry:
    """A row of the benchmark, and what ties it to its neighbours."""

    row: int
    text: str
    passage: str = ""
    group: str = ""
    number: tuple[str, int] | None = None  # ("C", 3) for C3
    stratum: tuple[object, ...] = ()  # such as its grade

    def continues(self, previous: "Entry") -> bool:
        if self.group and self.group == previous.group:
            return True
        if not self.number or not previous.number:
            return False
        return self.number[0] == previous.number[0] and self.number >= previous.number


Unit = Sequence[Entry]  # rows that move as one


@dataclass(frozen=True)
class Shard:
    row: int  # its first
    units: tuple[str, ...]  # in the published order
    sealed: bool  # that order is known to be random

    def texts(self, shuffles: int, seed: int) -> tuple[str, ...]:
        """Join the units in the published order, and then in up to `shuffles` others."""
        published = tuple(range(len(self.units)))
        if factorial(len(published)) <= 2 * shuffles:
            others = shuffled(list(permutations(published))[1:], seed, "orders", self.row)
            orders = [published, *others[:shuffles]]
        else:
            drawn, attempt = {published: None}, 0
            while len(drawn) <= shuffles:
                drawn[tuple(shuffled(published, seed, "order", self.row, attempt))] = None
                attempt += 1
            orders = list(drawn)
        return tuple("".join(self.units[position] for position in order) for order in orders)


def entry_of(item: Item) -> Entry:
    if not item.form:
        text = "\n".join(filter(None, [*item.cells.values(), *item.choices])) + "\n"
        return Entry(item.row, text, group=item.group, stratum=tuple(item.slice.values()))
    # A question's number would give its place away, so it is not shown.
    passage, question = item.cells["passage"], item.cells["question"]
    number = _NUMBER.match(question)
    return Entry(
        row=item.row,
        text=f"{question[number.end() if number else 0 :]}\n{item.gold[0]}\n",
        passage=passage and passage + "\n",
        group=item.group,
        number=(number[1], int(number[2])) if number else None,
        stratum=tuple(value for name, value in item.slice.items() if name != "type"),
    )


def exchangeable(entries: Sequence[Entry]) -> list[list[Unit]]:
    """Split the rows into stretches of units whose order is plausibly arbitrary.

    Neighbours on one passage, or numbered in sequence, are one unit, and no stretch crosses
    from one grade (or value of --by) to another.
    """
    units = [[entries[0]]]
    for previous, entry in pairwise(entries):
        if entry.continues(previous):
            units[-1].append(entry)
        else:
            units.append([entry])
    return [list(stretch) for _, stretch in groupby(units, lambda unit: unit[0].stratum)]


def cut(stretches: Sequence[Sequence[Unit]], wanted: int, most: int, sealed: bool) -> list[Shard]:
    """Cut shards of at most `most` units, or smaller ones if that gives nearer `wanted` shards."""
    size = min(most, max(_FEWEST_UNITS, sum(map(len, stretches)) // wanted))
    return [
        Shard(part[0][0].row, tuple(map(_abridged, part)), sealed)
        for stretch in stretches
        for part in _even_parts(stretch, size)
        if len(part) > 1
    ]


def _even_parts(units: Sequence[Unit], most: int) -> Iterator[Sequence[Unit]]:
    parts = ceil(len(units) / most)
    for start, end in pairwise(len(units) * part // parts for part in range(parts + 1)):
        yield units[start:end]


def _abridged(unit: Unit) -> str:
    text = unit[0].passage + "".join(entry.text for entry in unit)
    return text if len(text) <= 2 * _EDGE else f"{text[:_EDGE]} {text[-_EDGE:]}"
