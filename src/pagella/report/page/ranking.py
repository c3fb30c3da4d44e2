"""The page's first answer: which model is best, and whether that is more than chance."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pagella.core.errors import InputError, listing
from pagella.kinds.result import Result
from pagella.report.leaderboard import Leaderboard, leaderboard
from pagella.report.overview import model_names
from pagella.report.page.entries import label_of

TaskOf = Callable[[Result], str]


@dataclass(frozen=True)
class Ranking:
    boards: Sequence[Leaderboard]  # one for each set of runs that were asked alike
    notes: Sequence[str]

    @property
    def order(self) -> list[Path]:
        return [place.run for board in self.boards for place in board.places]


def ranking(results: Sequence[Result]) -> Ranking | None:
    """Runs are ranked with those that had the same items, or else on the items that they share.

    So one run on a few of the items does not cut everyone's scores down to those.
    """
    left = [result for result in results if result.tallies and not result.audit]
    names, boards, refusals = model_names(results), list[Leaderboard](), list[str]()
    if len({result.run.folder for result in left}) < 2:
        return None
    for task_of in (_with_its_items(left), _task):
        refusals.clear()
        for family in _families(left, task_of):
            try:
                board = leaderboard(family, True, (), task_of)
            except InputError as error:
                refusals.append(str(error))
                continue
            places = [replace(place, name=names[place.run]) for place in board.places]
            places.sort(key=lambda place: (place.standing.rank, place.name))
            boards += [replace(board, places=places)] * (len(places) > 1)
        ranked = {place.run for board in boards for place in board.places}
        left = [result for result in left if result.run.folder not in ranked]
    if unranked := dict.fromkeys(names[result.run.folder] for result in left):
        reason = "a rank takes runs that had the same tasks, asked in the same way"
        refusals.insert(0, f"Not ranked, since {reason}: {listing(unranked)}.")
    return Ranking(sorted(boards, key=lambda board: -len(board.places)), refusals)


def verdict(board: Leaderboard) -> tuple[str, str]:
    """Who leads, and whether the lead is real."""
    first, *others = board.places
    guessing = " No model is clearly above chance." * all(p.standing.low <= 0 for p in board.places)
    if first.standing.rank_high == 1:
        return f"{first.name} is best.", f"Its lead is too large to be luck.{guessing}"
    rivals = [place.name for place in others if place.standing.rank_low == 1] or [others[0].name]
    leads = "ties with" if others[0].standing.rank == 1 else "leads, but may be no better than"
    return "There is no clear winner.", f"{first.name} {leads} {listing(rivals, 4)}.{guessing}"


def _task(result: Result) -> str:
    """Without a comma, since tasks are listed."""
    return label_of(result).replace(", ", " ")


def _with_its_items(results: Sequence[Result]) -> TaskOf:
    sets: defaultdict[str, set[str]] = defaultdict(set)
    for result in results:
        sets[_task(result)].add(result.data_digest)

    def task_of(result: Result) -> str:
        label = _task(result)
        items = f" on {len(result.tallies[0].keys):,} items (data {result.data_digest})"
        return label + items * (len(sets[label]) > 1)

    return task_of


def _families(results: Sequence[Result], task_of: TaskOf) -> Iterator[list[Result]]:
    """The results of two or more runs that a chain of shared tasks connects."""
    holders: defaultdict[str, set[Path]] = defaultdict(set)
    for result in results:
        holders[task_of(result)].add(result.run.folder)
    families: list[set[Path]] = []
    for runs in holders.values():
        joined = runs.union(*(family for family in families if family & runs))
        families = [*(family for family in families if not family & runs), joined]
    for family in families:
        if len(family) > 1:
            yield [result for result in results if result.run.folder in family]
