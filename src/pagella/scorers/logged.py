"""Opening the logs that earlier releases imported, whose items hold lm-eval's marks as columns."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from pagella.core.options import Options
from pagella.core.task import Task
from pagella.results.items import ItemScore
from pagella.scorers.base import Sample
from pagella.scorers.choice import ChoiceScorer
from pagella.scorers.overlap import EXACT_MATCH
from pagella.stats.metric import Metric
from pagella.stats.scores import Reference
from pagella.task.items import Question


class LoggedScorer(ChoiceScorer):
    note = "Each item has the marks that lm-eval gave it."

    def __init__(self, task: Task, options: Options) -> None:
        super().__init__(task, options)
        known = {metric.name: metric for metric in (*ChoiceScorer.metrics, EXACT_MATCH)}
        self.metrics = [known.get(name, Metric(name)) for name in task.metrics]
        self.reads_answers = not options.is_written

    def score(self, sample: Sample) -> ItemScore:
        columns = sample.question.item.columns
        marks = {name: float(columns[name]) for name in self.task.metrics}
        correct = marks[self.task.metrics[0]] == 1
        if self.options.is_written:
            return ItemScore(marks, correct, columns["answer"])
        score = super().score(sample)
        return replace(score, marks={**score.marks, **marks}, correct=correct)

    def language_of(self, sample: Sample) -> None:
        """lm-eval's logs do not say."""

    def baselines(self, questions: Sequence[Question]) -> Iterator[Reference]:
        if not self.options.is_written:
            yield from super().baselines(questions)
