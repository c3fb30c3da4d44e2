"""Several runs' main scores in one grid of tasks and models."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pagella import catalog
from pagella.core.errors import listing
from pagella.kinds.result import Result
from pagella.metrics.scores import Estimate, Score
from pagella.report.formatting import differences, differences_in_asking, slice_name
from pagella.report.overall import overalls

_TWINS = ("", "_calibrated", "_reviewed", "_corrected", "_cps")


@dataclass(frozen=True)
class Line:
    """Scores of the same items, asked in the same way."""

    task: str  # with its slice, and what sets it apart from the task's other lines
    metric: str
    cells: dict[Path, Estimate] = field(default_factory=dict)  # by run
    sources: dict[Path, tuple[Result, Score]] = field(default_factory=dict)  # unless a group's


@dataclass(frozen=True)
class Overview:
    models: dict[Path, str]
    lines: list[Line]
    notes: list[str]


def model_names(results: Sequence[Result]) -> dict[Path, str]:
    """A short name for each run: its model's, unless another run has the same."""
    names = {result.run.folder: result.run.model for result in results}
    short = {folder: name.rpartition("/")[2] for folder, name in names.items()}
    uses, full_uses = Counter(short.values()), Counter(names.values())
    return {
        folder: short[folder]
        if uses[short[folder]] == 1
        else name
        if full_uses[name] == 1
        else str(folder)
        for folder, name in names.items()
    }


def in_task_order(results: Sequence[Result]) -> list[Result]:
    """As in `pagella tasks`, then users' own, then audits. Those of one task keep their order."""
    order = {name: place for place, name in enumerate(catalog.bundled())}
    return sorted(results, key=lambda r: (bool(r.audit), order.get(r.task, len(order)), r.task))


def main_scores(result: Result) -> list[Score]:
    """The headline, each subtask's where it is one subtask's, and their twins."""
    if not result.scores:
        return []
    first = result.headline
    return [
        score
        for score in result.scores
        if score.metric in (first.metric + ending for ending in _TWINS)
        and score.slice.keys() == first.slice.keys()
    ]


def overview(results: Sequence[Result]) -> Overview:
    models = model_names(results)
    by_task: defaultdict[str, list[Result]] = defaultdict(list)
    for result in in_task_order(results):
        by_task[result.label].append(result)

    lines: dict[tuple[str, str], Line] = {}
    notes: list[str] = []
    for task, alike in by_task.items():
        notes += _conditions_note(task, alike, models)
        variants = _variants(alike)
        for result, variant in zip(alike, variants, strict=True):
            for score in main_scores(result):
                name = " ".join(filter(None, [task, slice_name(score.slice)]))
                name += f" ({variant})" if variant else ""
                line = lines.setdefault((name, score.metric), Line(name, score.metric))
                line.cells[result.run.folder] = score.estimate
                line.sources[result.run.folder] = result, score
    for overall in overalls(results):
        name = f"{overall.name} overall ({overall.conditions})"
        for score in overall.scores:
            line = lines.setdefault((name, score.metric), Line(name, score.metric))
            line.cells[overall.members[0].run.folder] = score.estimate
    return Overview(models, list(lines.values()), notes)


def _variants(alike: Sequence[Result]) -> list[str]:
    """Equal for the results that may share a line, of which no two are one run's."""
    folders = [result.run.folder for result in alike]
    variants = differences_in_asking(alike)
    if len({*zip(folders, variants, strict=True)}) < len(alike):  # in two precisions, say
        variants = differences(alike)
    seen: Counter[tuple[Path, str]] = Counter()
    for position, own in enumerate(zip(folders, variants.copy(), strict=True)):
        seen[own] += 1
        if seen[own] > 1:  # other weights or predictions, or a difference cut short
            variants[position] = f"{own[1]} {alike[position].evaluation.name}".strip()
    return variants


def _conditions_note(
    task: str, alike: Sequence[Result], models: Mapping[Path, str]
) -> Iterator[str]:
    variants = differences(alike)
    if any(variants) and len({result.run.folder for result in alike}) == len(alike):
        holders = defaultdict(list)
        for result, variant in zip(alike, variants, strict=True):
            holders[variant or "defaults"].append(models[result.run.folder])
        told = (f"{listing(names, 3)}: {variant}" for variant, names in holders.items())
        yield f"The conditions of {task} differ ({'; '.join(told)})."
