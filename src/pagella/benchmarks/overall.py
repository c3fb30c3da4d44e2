"""A group's overall figure, such as a leaderboard's, where a run holds all of the group's tasks."""

import tomllib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from typing import Any

from pagella import benchmarks
from pagella.core.digests import digest
from pagella.core.task import Keys, Published
from pagella.results.result import Result
from pagella.stats.intervals import mean_of
from pagella.stats.metric import Metric
from pagella.stats.scores import Estimate, Reference, Score

# Results are averaged only if these are the same.
_SHARED = ("seed", "system")


class Group(Keys):
    title: str
    metrics: dict[str, str]
    note: str
    published: tuple[Published, ...] = ()


@dataclass(frozen=True)
class Overall:
    name: str
    group: Group
    members: Sequence[Result]
    shots: int | None  # None where the tasks have different numbers, each its default

    @property
    def asked(self) -> str:
        first = self.members[0].settings
        parts = [f"{self.shots} shots" if self.shots is not None else "each task's own shots"]
        parts += [f"seed {first['seed']}"] if first["seed"] else []
        return ", ".join([*parts, *(name for name in ("chat", "system") if first.get(name))])

    @property
    def conditions(self) -> str:
        limits = [r.settings["limit"] for r in self.members if "limit" in r.settings]
        return f"{self.asked}, limit {min(limits)}" if limits else self.asked

    @property
    def scores(self) -> list[Score]:
        return [Score(Metric(metric), self.estimate(metric)) for metric in self.group.metrics]

    def estimate(self, metric: str) -> Estimate:
        return mean_of([score.estimate for _, score in self.sources(metric)])

    def sources(self, metric: str) -> list[tuple[Result, Score]]:
        ending = self.group.metrics[metric]
        return [(r, r.find(r.official.name + ending, {}) or r.official) for r in self.members]

    @property
    def references(self) -> list[Reference]:
        as_usual = all(r.kind == "text" or r.method == "likelihood" for r in self.members)
        return [
            Reference(name, "published", table.metric, float(values[0]), source=table.source)
            for table in self.group.published
            if table.shots == self.shots and as_usual
            for name, values in table.rows.items()
        ]

    @property
    def notes(self) -> list[str]:
        unlike = [result.task for result in self.members if result.caveats]
        caveat = f"It is comparable with published figures only as far as {', '.join(unlike)} are."
        if len(unlike) == len(self.members):
            caveat = "Published figures are context, not a comparison: see the notes on each task."
        return [self.group.note, caveat] if unlike and self.references else [self.group.note]

    def rows(self) -> Iterator[dict[str, Any]]:
        first = self.members[0]
        context = {"run": str(first.run.folder), "model": first.model, "group": self.name}
        context |= {"conditions": self.conditions}
        members = {"evaluations": [result.evaluation.name for result in self.members]}
        for score in self.scores:
            yield context | {"metric": score.name} | asdict(score.estimate) | members


@cache
def _groups() -> Mapping[str, Group]:
    stored = tomllib.loads((benchmarks.FOLDER / "groups.toml").read_text("utf-8"))
    return {name: Group(**keys) for name, keys in stored.items()}


def overalls(results: Sequence[Result]) -> list[Overall]:
    """Make an overall figure for each run, group and conditions under which it has every task.

    Of two results of a task, the earlier in `results` is taken.
    """
    alike: defaultdict[str, list[Result]] = defaultdict(list)
    for result in filter(_is_as_bundled, results):
        settings, model = result.settings, result.evaluation.manifest.backends["model"]
        shared = [bool(settings.get("chat")), *map(settings.get, _SHARED)]
        alike[digest(str(result.run.folder), model, shared)].append(result)
    return [
        overall
        for members in alike.values()
        for name, group in _groups().items()
        for overall in _if_complete(
            name, group, [r for r in members if name in r.definition.groups]
        )
    ]


def _is_as_bundled(result: Result) -> bool:
    reworded = result.settings.keys() & {"template", "label", "prompt", "shots_from"}
    return bool(result.scores) and not (result.audit or result.definition.checksum or reworded)


def _if_complete(name: str, group: Group, results: Sequence[Result]) -> Iterator[Overall]:
    if not results:
        return
    defaults = {
        task: benchmarks.bundled()[task].keys.get("shots", 0) for task in benchmarks.groups()[name]
    }
    counts = sorted({result.settings["shots"] for result in results})
    for shots in [None, *counts] if len({*defaults.values()}) > 1 else counts:
        wanted = defaults if shots is None else dict.fromkeys(defaults, shots)
        usable = {r.task: r for r in reversed(results) if r.settings["shots"] == wanted.get(r.task)}
        if usable.keys() == wanted.keys():
            yield Overall(name, group, [usable[task] for task in wanted], shots)
