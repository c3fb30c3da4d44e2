"""What the scorers of written lists share: golds that are pairs, written as `Roma$LOC`."""

from collections.abc import Iterator

from pagella.core.task import Task
from pagella.scorers.base import Problem, Sample, Scorer

NO_ENTITY, NO_RELATION, NO_SYNONYM = "&&NOENT&&", "&&NOREL&&", "&&NOSYN&&"


class PairScorer(Scorer):
    @classmethod
    def problems(cls, task: Task) -> Iterator[Problem]:
        if (task.prepare, task.gold) != (task.scorer, ("wanted",)):
            remedy = f'set prepare = "{task.scorer}" and gold = "wanted"'
            yield "scorer", f"it has its own gold, so {remedy}"


def gold_pairs(sample: Sample) -> list[str]:
    return [gold for gold in sample.golds if "$" in gold]
