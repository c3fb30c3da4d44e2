"""Choose the examples that come before a question: by Pagella's rule, or by lm-eval's."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, count, islice
from random import Random

from pagella.core.digests import draw, shuffled
from pagella.core.errors import InputError
from pagella.core.options import Options
from pagella.core.task import Task
from pagella.data.dataset import Dataset
from pagella.data.tables import Row
from pagella.stats.intervals import passage_group
from pagella.task.items import Item
from pagella.task.rows import subset_of

_LM_EVAL_SEED = 1234


def with_shots(
    task: Task, test: Dataset[Item], pool: Dataset[Item] | None, options: Options
) -> Dataset[Item]:
    """Add few-shot examples from the pool or, without one, from the test data."""
    if pool:
        test = test.warn(*(f"Among the examples, {warning}" for warning in pool.warnings))
    if task.rules == "lm-eval":
        return _draw_as_lm_eval(task, test, pool, options)
    if pool:
        in_test = {fingerprint for item in test.items for fingerprint in _fingerprints(task, item)}
        free = [item for item in pool.items if not _fingerprints(task, item) & in_test]
        return replace(test, examples=_draw_shared(task, free, options))
    examples = _draw_shared(task, test.items, options)
    shown = {fingerprint for example in examples for fingerprint in _fingerprints(task, example)}
    leaked = [item.row for item in test.items if _fingerprints(task, item) & shown]
    items = [item for item in test.items if not _fingerprints(task, item) & shown]
    if not items:
        raise InputError("The examples leave no question to score: pass --shots-from FILE.")
    test = test.warn_of_rows(
        "left out: used as a few-shot example, or on the passage of one", leaked
    )
    return replace(test, items=items, examples=examples)


def _fingerprints(task: Task, item: Item) -> set[str]:
    """Return what an example must not share with an item that is scored."""
    return {_content_key(item), item.group, passage_group(item.cells.get(task.passage, ""))} - {""}


def _content_key(item: Item) -> str:
    return item.key.partition("-")[0]


def _draw_shared(task: Task, pool: Sequence[Item], options: Options) -> list[Item]:
    """Draw one set of examples for all items. Small groups go first, to keep most of the test."""
    _require_enough(len(pool), options)
    if task.sampler == "first":
        return list(pool[: options.shots])
    sizes = Counter(item.group for item in pool if item.group)
    drawn = sorted(shuffled(pool, options.seed, "examples"), key=lambda item: sizes[item.group])
    if not task.prompts[0].labels:
        return drawn[: options.shots]
    # The classes take turns, since a model leans to the one that it was shown most.
    turns: defaultdict[object, Iterator[int]] = defaultdict(count)
    chosen = sorted(drawn, key=lambda item: next(turns[item.gold]))[: options.shots]
    return shuffled(chosen, options.seed, "order of examples")


def _draw_as_lm_eval(
    task: Task, test: Dataset[Item], pool: Dataset[Item] | None, options: Options
) -> Dataset[Item]:
    """Draw each item's examples as lm-eval does. Skipped rows draw too, to keep in step."""
    test_rows, pools = _rows_by_subset(task, test), _rows_by_subset(task, pool or test)
    items, examples = ({item.row: item for item in part.items} for part in (test, pool or test))
    shots: dict[int, Sequence[Item]] = {}
    replaced = []
    for subset, rows in test_rows.items():
        if not any(row.number in items for row in rows):
            continue
        candidates = pools.get(subset) or list(chain.from_iterable(pools.values()))
        _require_enough(len(candidates) - (pool is None), options)
        random = Random(_LM_EVAL_SEED + options.seed)
        for row in rows:
            drawn = _draw(task, candidates, None if pool else row, options, random)
            if item := items.get(row.number):
                shots[item.row] = _replace_unusable(item, drawn, candidates, examples, options)
                if [shot.row for shot in shots[item.row]] != [shot.number for shot in drawn]:
                    replaced.append(item.row)
    reason = "with another example than lm-eval draws, which is the item itself or a skipped row"
    return replace(test, own_examples=shots).warn_of_rows(reason, sorted(replaced))


def _rows_by_subset(task: Task, dataset: Dataset[Item]) -> dict[str, list[Row]]:
    assert dataset.table is not None
    rows = defaultdict(list)
    for row in dataset.table.rows_in_use:
        rows[subset_of(task, row)].append(row)
    return rows


def _draw(
    task: Task, pool: Sequence[Row], own_row: Row | None, options: Options, random: Random
) -> list[Row]:
    """Draw one item's shots. Its own row is given, and left out, only if the pool is the test."""
    wanted = options.shots

    def others(rows: Sequence[Row]) -> Iterator[Row]:
        return (row for row in rows if own_row is None or row.cells != own_row.cells)

    if task.sampler == "first":
        return list(islice(others(pool), wanted))
    drawn = list(others(random.sample(pool, wanted + (own_row is not None))))[:wanted]
    if len(drawn) == wanted:
        return drawn
    rest = list(others(pool))
    return random.sample(rest, min(wanted, len(rest)))


def _replace_unusable(
    item: Item, drawn: list[Row], pool: list[Row], examples: Mapping[int, Item], options: Options
) -> list[Item]:
    """Replace each drawn row that is the item itself, or that was skipped."""

    def fits(row: Row) -> bool:
        return row.number in examples and _content_key(examples[row.number]) != _content_key(item)

    if missing := options.shots - sum(map(fits, drawn)):
        taken = {row.number for row in drawn}
        free = [row for row in pool if row.number not in taken and fits(row)]
        _require_enough(options.shots - missing + len(free), options)
        spare = Random(draw(options.seed, "example", item.key)).sample(free, missing)
        drawn = [*(row if fits(row) else spare.pop() for row in drawn), *spare]
    return [examples[row.number] for row in drawn]


def _require_enough(available: int, options: Options) -> None:
    if available < options.shots:
        raise InputError(
            f"Too few items can serve as examples ({available:,}), since none may repeat a "
            "scored item or its passage: lower --shots, or pass another file with --shots-from."
        )
