"""What runs are called in a table, and which of them are steps of one training."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pagella.results.result import Result

_STEP = re.compile(r"(?<![a-z])(?:checkpoint|ckpt|step|iter|epoch)[-_=]?(\d{1,12})(?!\d)", re.I)


@dataclass(frozen=True)
class Step:
    training: str  # the name, with * in the place of the number
    number: int


def step_of(*names: object) -> Step | None:
    """From the first name that has one: a model's, or else its run's, for a model in memory."""
    for name in map(str, names):
        if found := list(_STEP.finditer(name)):
            start, end = found[-1].span(1)
            return Step(f"{name[:start]}*{name[end:]}", int(found[-1][1]))
    return None


def shortest_names(results: Sequence[Result]) -> dict[Path, str]:
    """As much of the end of each model's path as tells it, and its training, from the others."""
    paths = {result.run.folder: result.model_path for result in results}
    masked = {
        run: step.training if (step := step_of(path)) else path for run, path in paths.items()
    }

    def ending(path: str, parts: int) -> str:
        return "/".join(path.split("/")[-parts:])

    names = {}
    for run, path in paths.items():
        others, parts = {*masked.values()} - {masked[run]}, 1
        while any(ending(other, parts) == ending(masked[run], parts) for other in others):
            parts += 1
        names[run] = ending(path, parts)
    return names


def model_names(results: Sequence[Result]) -> dict[Path, str]:
    """A name for each run that no other has. Two runs of one model go by their folders."""
    names = shortest_names(results)
    uses = Counter(names.values())
    return {run: name if uses[name] == 1 else str(run) for run, name in names.items()}


def in_step_order(results: Sequence[Result]) -> list[Result]:
    """A training's runs stand together, where the first of them stood. Others stay as given."""
    first: dict[str | Path, int] = {}

    def place(result: Result) -> tuple[int, int]:
        step = step_of(result.model_path, result.run.folder)
        position = first.setdefault(step.training if step else result.run.folder, len(first))
        return position, step.number if step else 0

    return sorted(results, key=place)
