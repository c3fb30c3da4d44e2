"""Which evaluations of two runs go together, and which of their items."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from pagella.core.digests import digest
from pagella.core.errors import listing
from pagella.core.task import LOGGED
from pagella.kinds.result import Result
from pagella.report.formatting import differences

Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True)
class Side:
    """A run, or some of its evaluations, under the path by which the user knows it."""

    name: str
    results: Sequence[Result]

    def by_task(self) -> dict[str, list[Result]]:
        """Audits are left out: each is a comparison of its own."""
        tasks = defaultdict(list)
        for result in self.results:
            if not result.audit:
                tasks[result.task].append(result)
        return dict(tasks)


def paired_results(a: Side, b: Side) -> tuple[list[tuple[Result, Result]], list[str]]:
    """The evaluations to compare, and warnings about those that have no partner."""
    tasks_a, tasks_b = a.by_task(), b.by_task()
    pairs, warnings = [], []
    for task in (task for task in tasks_a if task in tasks_b):
        found = _like_with_like(tasks_a[task], tasks_b[task])
        found = found or _only_overlap(tasks_a[task], tasks_b[task])
        pairs += found
        if len(found) < min(len(tasks_a[task]), len(tasks_b[task])):
            warnings.append(_ambiguity(task, [*tasks_a[task], *tasks_b[task]], found))
    for side, own, others in (a, tasks_a, tasks_b), (b, tasks_b, tasks_a):
        if lacking := [task for task in others if task not in own]:
            warnings.append(f"Not compared, since {side.name} has none: {listing(lacking)}.")
    if not pairs and any(each.definition.scorer == LOGGED for each in (*a.results, *b.results)):
        warnings.append("To pair lm-eval's logs with a task of yours, import them with --task.")
    return pairs, warnings


def shared_positions(a: Iterable[Key], b: Iterable[Key]) -> tuple[list[int], list[int]]:
    """Where the keys that both hold are in each. A key's second copy pairs with its second."""
    in_a, in_b = common_positions([list(a), list(b)])
    return in_a, in_b


def common_positions(several: Sequence[Sequence[Key]]) -> list[list[int]]:
    if all(keys == several[0] for keys in several):
        return [list(range(len(several[0])))] * len(several)
    places = list(map(_positions, several))
    shared = [copy for copy in places[0] if all(copy in own for own in places)]
    return [[own[copy] for copy in shared] for own in places]


def _positions(keys: Iterable[Key]) -> dict[tuple[Key, int], int]:
    seen: Counter[Key] = Counter()
    positions = {}
    for position, key in enumerate(keys):
        seen[key] += 1
        positions[key, seen[key]] = position
    return positions


def _like_with_like(a: Sequence[Result], b: Sequence[Result]) -> list[tuple[Result, Result]]:
    if len(a) == len(b) == 1:
        return [(a[0], b[0])]
    in_a, in_b = list(map(_conditions, a)), list(map(_conditions, b))
    return [
        (result, b[in_b.index(conditions)])
        for result, conditions in zip(a, in_a, strict=True)
        if in_a.count(conditions) == in_b.count(conditions) == 1
    ]


def _only_overlap(a: Sequence[Result], b: Sequence[Result]) -> list[tuple[Result, Result]]:
    """Where just two evaluations have any item in common, there is no choice to make."""
    in_a, in_b = ([(r, {each.key for each in r.outcomes}) for r in side] for side in (a, b))
    found = [(x, y) for x, keys in in_a for y, others in in_b if not keys.isdisjoint(others)]
    return found if len(found) == 1 else []


def _conditions(result: Result) -> str:
    manifest = result.evaluation.manifest
    chosen = sorted((name, manifest.settings[name]) for name in manifest.chosen)
    return digest(chosen, result.definition.checksum, result.data_digest)


def _ambiguity(task: str, results: Sequence[Result], pairs: Sequence[tuple[Result, Result]]) -> str:
    paired = {result.evaluation.folder for pair in pairs for result in pair}
    left = [result for result in results if result.evaluation.folder not in paired]
    told = (
        f"{result.evaluation.folder}" + (f" ({variant})" if variant else "")
        for result, variant in zip(left, differences(left), strict=True)
    )
    return (
        f"It is not clear which evaluations of {task} to compare: choose one with --evaluation, "
        f"or pass two of these folders in place of the runs: {listing(told)}."
    )
