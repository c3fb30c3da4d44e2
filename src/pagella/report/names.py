"""Name runs for a table, and find those that are steps of one training."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from pagella.results.result import Result

_STEP = re.compile(r"(?<![a-z])(?:checkpoint|ckpt|step|iter|epoch)[-_=]?(\d{1,12})(?!\d)", re.I)


def training_step(*names: object) -> tuple[str, int] | None:
    """Split the first name that has a step, such as "sft/step-20", into ("sft/step-*", 20)."""
    for name in map(str, names):
        if matches := list(_STEP.finditer(name)):
            start, end = matches[-1].span(1)
            return f"{name[:start]}*{name[end:]}", int(matches[-1][1])
    return None


def shortest_names(results: Sequence[Result]) -> dict[Path, str]:
    """Cut each model's path to the ending that tells it, or its training, from the others."""
    paths = {result.run.folder: result.model_path for result in results}
    masked = {path: step[0] if (step := training_step(path)) else path for path in paths.values()}

    def ending(path: str, parts: int) -> str:
        return "/".join(path.split("/")[-parts:])

    names = {}
    for run, path in paths.items():
        others, parts = {*masked.values()} - {masked[path]}, 1
        while any(ending(other, parts) == ending(masked[path], parts) for other in others):
            parts += 1
        names[run] = ending(path, parts)
    return names


def model_names(results: Sequence[Result]) -> dict[Path, str]:
    """Give each run a unique name. Two runs of one model go by their folders."""
    names = shortest_names(results)
    uses = Counter(names.values())
    return {run: name if uses[name] == 1 else str(run) for run, name in names.items()}


def in_step_order(results: Sequence[Result]) -> list[Result]:
    """Sort a training's runs by step, at the position of its first run. Others keep their order."""
    positions: dict[str | Path, int] = {}

    def order(result: Result) -> tuple[int, int]:
        folder = result.run.folder
        training, step = training_step(result.model_path, folder) or (folder, 0)
        return positions.setdefault(training, len(positions)), step

    return sorted(results, key=order)
