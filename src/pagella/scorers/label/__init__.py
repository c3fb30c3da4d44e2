"""The scorer of classification. Calibration needs all the texts, so it scores them together."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pagella.core.task import TaskPrompt
from pagella.results.result import Result
from pagella.results.tallies import sliced_scores
from pagella.scorers.label import summary
from pagella.scorers.label.decisions import Classified, classify
from pagella.scorers.task import TaskScorer
from pagella.stats.metric import CALIBRATED
from pagella.store.evaluation import Evaluation


class LabelScorer(TaskScorer):
    """Its `scorers` read written replies, and add their `metrics` to those of the classes."""

    kind = "label"
    metrics = (*summary.METRICS, *(metric.with_variant(CALIBRATED) for metric in summary.METRICS))
    needs_reply = False

    def score_prompt(self, evaluation: Evaluation, prompt: TaskPrompt) -> Classified:
        replies = super().score_prompt(evaluation, prompt) if self.settings.is_written else None
        return classify(evaluation, self.task, self.settings, prompt, replies)

    def summarise(self, evaluation: Evaluation, prompts: Sequence[Any]) -> Result:
        result = summary.summarise(evaluation, self.settings, prompts)
        replies = [prompt.replies for prompt in prompts if prompt.replies]
        if not (replies and result.scores):
            return result
        by_item = list(zip(*(prompt.items for prompt in replies), strict=True))
        scores = sliced_scores(self.tallies(by_item), by_item, self.settings.seed)
        return self.with_reply_scores(replace(result, scores=[*result.scores, *scores]), replies)
