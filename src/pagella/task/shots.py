"""Choosing the examples that come before a question: by Pagella's rule, or by lm-eval's."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count, islice
from random import Random

from pagella.core.digests import draw, shuffled
from pagella.core.errors import InapplicableError, InputError, rows_warning
from pagella.core.plan import Dataset
from pagella.core.task import Task
from pagella.data.tables import Row
from pagella.stats.intervals import passage_group
from pagella.task.items import Item, render_question
from pagella.task.rows import subset_of
from pagella.task.settings import PromptSettings

_LM_EVAL_SEED = 1234


def with_shots(
    task: Task, test: Dataset[Item], pool: Dataset[Item] | None, settings: PromptSettings
) -> Dataset[Item]:
    """Without a pool, the examples come from the test data."""
    if len(task.gold) > 1:
        raise InapplicableError(
            "shots", f"{task.name} asks for several labels at once, so it takes no --shots."
        )
    if not all(render_question(task, prompt, test.items[0]).text for prompt in task.prompts):
        raise InapplicableError(
            "shots", f"{task.name} has an empty prompt, so it takes no --shots."
        )
    if pool:
        theirs = (f"Among the examples, {warning}" for warning in pool.warnings)
        test = replace(test, warnings=[*test.warnings, *theirs])
    if task.rules == "lm-eval":
        return _each_with_its_own(task, test, pool, settings)
    if pool:
        asked = {mark for item in test.items for mark in _marks(task, item)}
        free = [item for item in pool.items if not _marks(task, item) & asked]
        return replace(test, examples=_shared(task, free, settings))
    examples = _shared(task, test.items, settings)
    shown = {mark for example in examples for mark in _marks(task, example)}
    given_away = [item.row for item in test.items if _marks(task, item) & shown]
    items = [item for item in test.items if not _marks(task, item) & shown]
    if not items:
        raise InputError("The examples leave no question to score: pass --shots-from FILE.")
    warning = rows_warning("left out: an example, or on an example's passage", given_away)
    return replace(test, items=items, examples=examples, warnings=[*test.warnings, warning])


def _marks(task: Task, item: Item) -> set[str]:
    """What an example must not have in common with an item that is scored."""
    return {_content(item), item.group, passage_group(item.cells.get(task.passage, ""))} - {""}


def _content(item: Item) -> str:
    return item.key.partition("-")[0]


def _shared(task: Task, pool: Sequence[Item], settings: PromptSettings) -> list[Item]:
    """From the smallest groups first, which takes the fewest items out of the test."""
    _require(len(pool), settings)
    if task.sampler == "first":
        return list(pool[: settings.shots])
    sizes = Counter(item.group for item in pool if item.group)
    drawn = sorted(shuffled(pool, settings.seed, "examples"), key=lambda item: sizes[item.group])
    if task.kind != "label":
        return drawn[: settings.shots]
    # The classes take turns, since a model leans to the one that it was shown most.
    turns: defaultdict[object, Iterator[int]] = defaultdict(count)
    chosen = sorted(drawn, key=lambda item: next(turns[item.gold]))[: settings.shots]
    return shuffled(chosen, settings.seed, "order of examples")


def _each_with_its_own(
    task: Task, test: Dataset[Item], pool: Dataset[Item] | None, settings: PromptSettings
) -> Dataset[Item]:
    """Rows that Pagella skips still take their turn, or all later draws would be others."""
    asked, pools = _by_subset(task, test), _by_subset(task, pool or test)
    items, examples = ({item.row: item for item in own.items} for own in (test, pool or test))
    shots: dict[int, Sequence[Item]] = {}
    mended = []
    for subset, rows in asked.items():
        if not any(row.number in items for row in rows):
            continue
        among = pools.get(subset) or [row for own in pools.values() for row in own]
        _require(len(among) - (pool is None), settings)
        random = Random(_LM_EVAL_SEED + settings.seed)
        for row in rows:
            drawn = _draw(task, among, None if pool else row, settings, random)
            if item := items.get(row.number):
                shots[item.row] = _usable(item, drawn, among, examples, settings)
                if [each.row for each in shots[item.row]] != [each.number for each in drawn]:
                    mended.append(item.row)
    reason = "with another example than lm-eval draws, which is the item itself or a skipped row"
    warnings = [rows_warning(reason, sorted(mended))] if mended else []
    return replace(test, own_examples=shots, warnings=[*test.warnings, *warnings])


def _by_subset(task: Task, dataset: Dataset[Item]) -> dict[str, list[Row]]:
    assert dataset.table is not None
    rows = defaultdict(list)
    for row in dataset.table.rows_in_use:
        rows[subset_of(task, row)].append(row)
    return rows


def _draw(
    task: Task, pool: Sequence[Row], own: Row | None, settings: PromptSettings, random: Random
) -> list[Row]:
    """lm-eval leaves a question out of its shots only where it knows the pool to be the test."""
    wanted = settings.shots

    def others(rows: Sequence[Row]) -> Iterator[Row]:
        return (row for row in rows if own is None or row.cells != own.cells)

    if task.sampler == "first":
        return list(islice(others(pool), wanted))
    drawn = list(others(random.sample(pool, wanted + (own is not None))))[:wanted]
    if len(drawn) == wanted:
        return drawn
    rest = list(others(pool))
    return random.sample(rest, min(wanted, len(rest)))


def _usable(
    item: Item,
    drawn: Sequence[Row],
    pool: Sequence[Row],
    examples: Mapping[int, Item],
    settings: PromptSettings,
) -> list[Item]:
    """The draw, with another row in the place of any that is the item itself or was skipped."""

    def fits(row: Row) -> bool:
        return row.number in examples and _content(examples[row.number]) != _content(item)

    if missing := settings.shots - sum(map(fits, drawn)):
        taken = {row.number for row in drawn}
        free = [row for row in pool if row.number not in taken and fits(row)]
        _require(settings.shots - missing + len(free), settings)
        spare = Random(draw(settings.seed, "example", item.key)).sample(free, missing)
        drawn = [*(row if fits(row) else spare.pop() for row in drawn), *spare]
    return [examples[row.number] for row in drawn]


def _require(available: int, settings: PromptSettings) -> None:
    if available < settings.shots:
        raise InputError(
            f"Too few items can serve as examples ({available:,}), since none may repeat a "
            "scored item or its passage: lower --shots, or pass another file with --shots-from."
        )
