"""The scorer of classification. Calibration needs all the texts, so it scores them together."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar

from pagella.core.task import TaskPrompt
from pagella.results.result import Result
from pagella.results.tallies import sliced_scores
from pagella.scorers.label import summary
from pagella.scorers.label.decisions import Classified, classify
from pagella.scorers.task import TaskScorer
from pagella.stats.metric import CALIBRATED
from pagella.stats.scores import Score
from pagella.stats.tally import Tally
from pagella.store.evaluation import Evaluation

T = TypeVar("T", bound=Score | Tally)


class LabelScorer(TaskScorer):
    """Its `scorers` read written replies, and add their `metrics` to those of the classes."""

    kind = "label"
    metrics = (*summary.METRICS, *(metric.with_variant(CALIBRATED) for metric in summary.METRICS))
    needs_reply = False

    def score_prompt(
        self, evaluation: Evaluation, prompt: TaskPrompt, sample: int = 1
    ) -> Classified:
        replies = (
            super().score_prompt(evaluation, prompt, sample) if self.options.is_written else None
        )
        return classify(evaluation, self.task, self.options, prompt, replies)

    def summarise(self, evaluation: Evaluation, prompts: Sequence[Any]) -> Result:
        result = summary.summarise(evaluation, self.options, prompts)
        replies = [prompt.replies for prompt in prompts if prompt.replies]
        if not (replies and (result.scores or self.user)):
            return result
        by_item = list(zip(*(prompt.items for prompt in replies), strict=True))
        tallies = self.tallies(by_item)
        scores = sliced_scores(tallies, by_item, self.options.seed)
        result = replace(
            result,
            scores=self._after_the_users(scores, result.scores),
            tallies=self._after_the_users(tallies, result.tallies),
        )
        return self.with_reply_scores(result, replies)

    def _after_the_users(self, of_replies: Sequence[T], of_classes: Sequence[T]) -> list[T]:
        first = [score for score in of_replies if score.name in self.user_metrics]
        others: list[T] = [*of_classes, *of_replies]
        return first + [score for score in others if score.name not in self.user_metrics]
