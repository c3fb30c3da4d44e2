"""Scoring a whole task: each item by all its scorers, and then the items by each metric."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

from pagella.core.errors import PagellaError
from pagella.core.options import Options
from pagella.core.requests import Capabilities, Generated, Prompt, Request, Scored
from pagella.core.stages import Records, Stage
from pagella.core.task import Task, TaskPrompt
from pagella.data.dataset import Dataset
from pagella.linguistics.language import is_wrong_language
from pagella.results import diagnostics
from pagella.results.headline import with_best_evidence
from pagella.results.items import ItemScore, ScoredItem, output_flags
from pagella.results.prompts import over_prompts
from pagella.results.published import with_published
from pagella.results.result import Result
from pagella.results.samples import with_samples
from pagella.results.tallies import ByItem, sliced_scores, tally_of, tally_of_mean
from pagella.scorers.base import Sample, Scorer
from pagella.scorers.user import UserScorer
from pagella.stats.metric import ACCURACY_REVIEWED, GOLD_PROBABILITY
from pagella.stats.scores import Score
from pagella.stats.tally import Tally
from pagella.store.evaluation import Evaluation
from pagella.store.grades import Graded, Verdicts, current_grades, graded
from pagella.task.items import Item, Question, render_question
from pagella.task.plan import request_name, sample_numbers

# Each written reply with its request's name, its question and its prompt.
Replies = Callable[[Records], Iterator[tuple[str, Question, Prompt, Generated]]]


@dataclass(frozen=True)
class ScoredPrompt:
    """The samples of one prompt, and their scores in the same order."""

    samples: Sequence[Sample]
    items: Sequence[ScoredItem]


class TaskScorer(Scorer):
    """A task's scorers as one, with the way from its records to its result."""

    def __init__(
        self,
        task: Task,
        options: Options,
        scorers: Sequence[Scorer] = (),
        metrics: Sequence[str] = (),
        user: UserScorer | None = None,
    ) -> None:
        super().__init__(task, options)
        self.scorers, self.user, self.samples = scorers, user, sample_numbers(options)
        self.reads_answers = any(scorer.reads_answers for scorer in scorers)
        by_name = {metric.name: metric for scorer in scorers for metric in scorer.metrics}
        # A user's metrics come first, and replace any of the same name.
        self.user_metrics = {metric.name: metric for metric in user.metrics} if user else {}
        by_name |= self.user_metrics
        self.metrics = [by_name[name] for name in dict.fromkeys([*self.user_metrics, *metrics])]

    def check_items(self, dataset: Dataset[Item]) -> Dataset[Item]:
        for scorer in self.scorers:
            for column in scorer.columns:
                assert dataset.table is not None
                dataset.table.require(column, remedy=f"the scorer of {self.task.name} needs it")
            dataset = scorer.check_items(dataset)
        return dataset

    def extra_scores(self, by_item: ByItem) -> Iterator[Score]:
        return (score for scorer in self.scorers for score in scorer.extra_scores(by_item))

    def stages(self, replies: Replies, backend: Capabilities) -> list[Stage]:
        """Plan the scorers' own requests, which `backend` will answer."""

        def requests(scorer: Scorer, stage: str, records: Records) -> dict[str, Request]:
            by_name = {
                name: scorer.requests(Sample(name, question, reply), prompt, backend)
                for name, question, prompt, reply in replies(records)
            }
            return {name: stages[stage] for name, stages in by_name.items() if stage in stages}

        return [
            Stage(later.stage, later.verb, partial(requests, scorer, later.stage), later.role)
            for scorer in self.scorers
            for later in scorer.follow_ups
        ]

    def result(self, evaluation: Evaluation) -> Result:
        mean, by_prompt = self.results_by_prompt(evaluation)
        result = over_prompts(mean, by_prompt) if self.task.prompts[0].number else mean
        if self.options.method in ("likelihood", "mask") and result.scores:
            tally = tally_of(GOLD_PROBABILITY, result.by_item)
            scores = [*result.scores, Score(tally.metric, tally.estimate())]
            result = replace(result, scores=scores, tallies=[*result.tallies, tally])
        result = with_published(result, self.options)
        if self.user:
            result = self.user.lead(result)
        return with_best_evidence(result) if result.scores else result

    def results_by_prompt(self, evaluation: Evaluation) -> tuple[Result, dict[int, Result]]:
        """Return the mean over the task's prompts, and each prompt's result by its number."""
        scored = {
            prompt.number: [self.score_prompt(evaluation, prompt, n) for n in self.samples]
            for prompt in self.task.prompts
        }
        results = {
            number: self.summarise(evaluation, samples) for number, samples in scored.items()
        }
        if len(results) == 1:
            return next(iter(results.values())), results
        return self.summarise(evaluation, list(chain(*scored.values()))), results

    def score_prompt(self, evaluation: Evaluation, prompt: TaskPrompt, sample: int = 1) -> Any:
        """Score every item under one prompt, in the form that `summarise` takes."""
        written = self.options.is_written

        def render() -> list[Question]:
            return [render_question(self.task, prompt, i, written) for i in evaluation.items(Item)]

        questions = evaluation.pooled(
            f"{written} {prompt.number} {self.task.model_dump_json()}", render
        )
        by_name = {request_name(prompt, q.item.row, sample): q for q in questions}
        return self.score_questions(evaluation, by_name, sample if self.options.samples else 0)

    def score_questions(
        self, evaluation: Evaluation, questions: Mapping[str, Question], number: int = 0
    ) -> ScoredPrompt:
        """Score the outputs to these questions, which go by the names of their requests."""
        samples = list(self._samples(evaluation, questions))
        grades = current_grades(evaluation.folder.parent) if self.options.is_written else {}
        return ScoredPrompt(
            samples, [_with_item(self.score(s), s, grades, number) for s in samples]
        )

    def score(self, sample: Sample) -> ItemScore:
        score = self.scorers[0].score(sample) if self.scorers else ItemScore({})
        for scorer in self.scorers[1:]:
            score = score.merged(scorer.score(replace(sample, earlier=score)))
        if self.user:
            marked = self.user.score(sample)
            score = replace(marked.merged(score), marks={**score.marks, **marked.marks})
        if score.correct is None and (headline := self.metrics[0]).is_binary:
            score = replace(score, correct=score.marks[headline.name] == 1)
        if score.prediction is None and not self.reads_answers:
            # The whole reply was judged, and a person may accept one that the scorer did not.
            score = replace(score, prediction=sample.reply.strip(), doubtful=score.correct is False)
        if self.options.is_written and self._is_in_another_language(sample):
            score = replace(score, flags=(*score.flags, "wrong language"))
        return score

    def summarise(self, evaluation: Evaluation, prompts: Sequence[Any]) -> Result:
        """Score one prompt by each metric, or several by the mean over them."""
        by_item = list(zip(*(prompt.items for prompt in prompts), strict=True))
        items = [item for items in by_item for item in items]
        questions = [sample.question for sample in prompts[0].samples]
        tallies = self.tallies(by_item)
        samples = [sample for prompt in prompts for sample in prompt.samples]
        in_order = [item for prompt in prompts for item in prompt.items]
        result = Result(
            evaluation,
            [*sliced_scores(tallies, by_item, self.options.seed), *self.extra_scores(by_item)],
            items,
            references=[r for scorer in self.scorers for r in scorer.baselines(questions)],
            warnings=[
                *diagnostics.flagged(items, self.reads_answers),
                *diagnostics.biases(self.task, [s.question for s in samples], in_order),
            ],
            notes=[scorer.note for scorer in self.scorers if scorer.note],
            tallies=tallies,
        )
        return self.with_reply_scores(result, prompts) if self.options.is_written else result

    def tallies(self, by_item: ByItem) -> list[Tally]:
        tallies = [
            tally_of(metric, by_item, self.task.subsets, len(self.samples))
            for metric in self.metrics
        ]
        if any(item.is_reviewed for items in by_item for item in items):
            checksum = tallies[0].metric.checksum if tallies else ""
            metric = replace(ACCURACY_REVIEWED, checksum=checksum)
            tallies.insert(1, tally_of_mean(metric, by_item, lambda i: i.correct_after_review))
        return tallies

    def with_reply_scores(self, result: Result, prompts: Sequence[ScoredPrompt]) -> Result:
        """Add how much of a written result hangs on the reading of its replies."""
        by_item = list(zip(*(prompt.items for prompt in prompts), strict=True))
        replies = [s.output for p in prompts for s in p.samples if isinstance(s.output, Generated)]
        questions = [prompt.samples[0].question for prompt in prompts]
        is_read = self.reads_answers and not self.user
        if len(self.samples) > 1:
            result = with_samples(result, by_item, len(self.samples), is_read)
        return diagnostics.with_reading(result, self.options, by_item, replies, questions, is_read)

    def _is_in_another_language(self, sample: Sample) -> bool:
        language = self.scorers[0].language_of(sample) if self.scorers else self.task.language
        return bool(language and is_wrong_language(sample.reply, language))

    def _samples(
        self, evaluation: Evaluation, questions: Mapping[str, Question]
    ) -> Iterator[Sample]:
        stage = evaluation.stages[0]
        outputs = _outputs(evaluation, stage, self.options.is_written)
        follow_ups = {
            later.stage: _outputs(evaluation, later.stage, later.verb == "generate")
            for scorer in self.scorers
            for later in scorer.follow_ups
        }
        if not self.options.is_written:
            _check_choices(evaluation, questions)
        for name, question in questions.items():
            later = {
                stage: by_name[name] for stage, by_name in follow_ups.items() if name in by_name
            }
            yield Sample(name, question, outputs[name], later)


def _with_item(
    score: ItemScore, sample: Sample, grades: Mapping[Graded, Verdicts], number: int
) -> ScoredItem:
    question, output = sample.question, sample.output
    flags, response, verdicts = score.flags + output_flags(output), None, None
    if isinstance(output, Generated):
        response = output.text
        verdicts = grades.get(graded(question.key, question.gold, response)) or Verdicts()
        if verdicts.differ and not verdicts.settlement:
            flags += ("disputed",)
    fields: dict[str, Any] = vars(score) | {"flags": flags}
    return ScoredItem(
        **fields,
        row=question.item.row,
        key=question.key,
        group=question.item.group or f"alone {question.key}",
        prompt=output.prompt,
        gold=question.gold if question.item.gold else None,
        slice=question.item.slice,
        response=response,
        pictures=question.item.pictures,
        verdicts=verdicts,
        sample=number,
    )


def _outputs(evaluation: Evaluation, stage: str, written: bool) -> Mapping[str, Scored | Generated]:
    return evaluation.outputs(stage, Generated) if written else evaluation.outputs(stage, Scored)


def _check_choices(evaluation: Evaluation, questions: Mapping[str, Question]) -> None:
    """Scores go with choices by position, so a record must be of the choices that it is read as."""
    for name, record in evaluation.records(evaluation.stages[0], Scored).items():
        if record.choices and name in questions and record.choices != questions[name].continuations:
            raise PagellaError(
                f"The record of item {name} in {evaluation.folder} has other choices than the "
                "item: delete that folder, and run its command again."
            )
