"""Scoring a whole task: each item by all its scorers, and then the items by each metric."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, groupby
from typing import Any

from pagella.core.errors import PagellaError
from pagella.core.options import Options
from pagella.core.requests import Capabilities, Generated, Prompt, Request, Scored
from pagella.core.stages import Records, Stage
from pagella.core.task import JUDGE, Task, TaskPrompt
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
from pagella.scorers.base import FollowUp, Sample, Scorer
from pagella.scorers.user import UserScorer
from pagella.stats.metric import ACCURACY_REVIEWED, GOLD_BITS_PER_BYTE, GOLD_PROBABILITY
from pagella.stats.scores import Score
from pagella.stats.tally import Tally
from pagella.store.evaluation import Evaluation
from pagella.store.grades import Graded, Verdicts, current_grades, graded
from pagella.task.items import Item, Question, render_question
from pagella.task.plan import replies_of, sample_numbers, scored_questions, turn_stages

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
        doubt_judge: Scorer | None = None,
    ) -> None:
        super().__init__(task, options)
        self.scorers, self.user, self.doubt_judge = scorers, user, doubt_judge
        self.parts = [*scorers, *filter(None, [doubt_judge, user])]
        self.samples = sample_numbers(options)
        self.reads_answers = any(scorer.reads_answers for scorer in scorers)
        by_name = {metric.name: metric for scorer in self.parts for metric in scorer.metrics}
        # A user's metrics come first, and replace any of the same name.
        self.user_metrics = {metric.name: metric for metric in user.metrics} if user else {}
        self.metrics = [by_name[name] for name in dict.fromkeys([*self.user_metrics, *metrics])]

    def check_items(self, dataset: Dataset[Item]) -> Dataset[Item]:
        for scorer in self.scorers:
            dataset = scorer.check_items(dataset)
        return dataset

    def extra_scores(self, by_item: ByItem) -> Iterator[Score]:
        return (score for scorer in self.scorers for score in scorer.extra_scores(by_item))

    def stages(self, replies: Replies, backends: Mapping[str, Capabilities]) -> list[Stage]:
        """Plan the scorers' own requests, each stage of which may build on those before it."""
        planned = [(scorer, later) for scorer in self.parts for later in scorer.follow_ups]

        def requests(position: int, records: Records) -> dict[str, Request]:
            scorer, (stage, _, role) = planned[position]
            prompts, samples, by_name = [], [], {}
            for name, question, prompt, reply in replies(records):
                prompts.append(prompt)
                samples.append(Sample(name, question, reply))
            samples = _with_follow_ups(samples, records, [later for _, later in planned[:position]])
            for sample, prompt in zip(samples, prompts, strict=True):
                if scorer is self.doubt_judge:
                    sample = replace(sample, earlier=self._score_by_rules(sample))
                if request := scorer.requests(sample, prompt, backends[role]).get(stage):
                    by_name[sample.name] = request
            return by_name

        return [
            Stage(later.stage, later.verb, partial(requests, position), later.role)
            for position, (_, later) in enumerate(planned)
        ]

    def result(self, evaluation: Evaluation) -> Result:
        mean, by_prompt = self.results_by_prompt(evaluation)
        result = over_prompts(mean, by_prompt) if self.task.prompts[0].number else mean
        if self.options.method in ("likelihood", "mask") and result.scores:
            metrics = [GOLD_PROBABILITY]
            if all(GOLD_BITS_PER_BYTE.name in item.marks for item in result.items):
                metrics.append(GOLD_BITS_PER_BYTE)
            tallies = [tally_of(metric, result.by_item) for metric in metrics]
            scores = [*result.scores, *(Score(t.metric, t.estimate()) for t in tallies)]
            result = replace(result, scores=scores, tallies=[*result.tallies, *tallies])
        result = with_published(result, self.options)
        for scorer in self.parts:
            result = scorer.complete(result)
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
        replies = _outputs(evaluation, self.options.is_written) if prompt.turns else {}
        turns = (scored_questions(self.task, prompt, q, sample, replies) for q in questions)
        by_name = {name: question for by_turn in turns for name, question in by_turn.items()}
        return self.score_questions(evaluation, by_name, sample if self.options.samples else 0)

    def score_questions(
        self, evaluation: Evaluation, questions: Mapping[str, Question], number: int = 0
    ) -> ScoredPrompt:
        """Score the outputs to these questions, which go by the names of their requests."""
        samples = self._samples(evaluation, questions)
        grades = current_grades(evaluation.folder.parent) if self.options.is_written else {}
        return ScoredPrompt(samples, [self._scored_item(s, grades, number) for s in samples])

    def score(self, sample: Sample) -> ItemScore:
        score = self._score_by_rules(sample)
        if self.doubt_judge:
            score = self.doubt_judge.score(replace(sample, earlier=score))
        if self.options.is_written and self._is_in_another_language(sample):
            score = replace(score, flags=(*score.flags, "wrong language"))
        return score

    def _score_by_rules(self, sample: Sample) -> ItemScore:
        score = self.scorers[0].score(sample) if self.scorers else ItemScore({})
        for scorer in self.scorers[1:]:
            score = score.merged(scorer.score(replace(sample, earlier=score)))
        if self.user:
            marked = self.user.score(sample)
            score = replace(marked.merged(score), marks={**score.marks, **marked.marks})
        if score.correct is None and self.metrics and self.metrics[0].is_binary:
            score = replace(score, correct=score.marks.get(self.metrics[0].name) == 1)
        if score.prediction is None and not self.reads_answers:
            # The whole reply was judged, and a person may accept one that the scorer did not.
            score = replace(score, prediction=sample.reply.strip(), doubtful=score.correct is False)
        return score

    def summarise(self, evaluation: Evaluation, prompts: Sequence[Any]) -> Result:
        """Score one prompt by each metric, or several by the mean over them."""
        by_item = _by_item(prompts)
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
            notes=[
                scorer.note
                for scorer in self.scorers
                if scorer.note and scorer.metric_names().isdisjoint(self.user_metrics)
            ],
            tallies=tallies,
        )
        return self.with_reply_scores(result, prompts) if self.options.is_written else result

    def tallies(self, by_item: ByItem) -> list[Tally]:
        tallies = [
            tally_of(metric, by_item, self.task.subsets, len(self.samples))
            for metric in self.metrics
        ]
        is_graded = any(item.is_reviewed for items in by_item for item in items)
        if is_graded and (self.task.scorer != JUDGE or any(t.metric.is_binary for t in tallies)):
            metric = tallies[0].metric.reviewed() if tallies else ACCURACY_REVIEWED
            tallies.insert(1, tally_of_mean(metric, by_item, lambda i: i.correct_after_review))
        return tallies

    def with_reply_scores(self, result: Result, prompts: Sequence[ScoredPrompt]) -> Result:
        """Add how much of a written result hangs on the reading of its replies."""
        by_item = _by_item(prompts)
        replies = [s.output for p in prompts for s in p.samples if isinstance(s.output, Generated)]
        questions = [prompt.samples[0].question for prompt in prompts]
        is_read = self.reads_answers and not self.user
        if len(self.samples) > 1 and result.scores:
            result = with_samples(result, by_item, len(self.samples), is_read)
        return diagnostics.with_reading(result, self.options, by_item, replies, questions, is_read)

    def _is_in_another_language(self, sample: Sample) -> bool:
        language = self.scorers[0].language_of(sample) if self.scorers else self.task.language
        return bool(language and is_wrong_language(sample.reply, language))

    def _samples(self, evaluation: Evaluation, questions: Mapping[str, Question]) -> list[Sample]:
        outputs = _outputs(evaluation, self.options.is_written)
        if not self.options.is_written:
            _check_choices(evaluation, questions)
        samples = (Sample(name, question, outputs[name]) for name, question in questions.items())
        stages = [later for scorer in self.parts for later in scorer.follow_ups]
        return _with_follow_ups(samples, evaluation, stages)

    def _scored_item(
        self, sample: Sample, grades: Mapping[Graded, Verdicts], number: int
    ) -> ScoredItem:
        score, question, output = self.score(sample), sample.question, sample.output
        flags, response, key, verdicts = score.flags + output_flags(output), None, None, None
        if isinstance(output, Generated):
            against = self.scorers[0].graded_as(sample) if self.scorers else question.gold
            response, key = output.text, graded(question.key, against, output.text)
            verdicts = grades.get(key) or Verdicts()
            if verdicts.differ and not verdicts.settlement and verdicts.mark is None:
                flags += ("disputed",)
        fields: dict[str, Any] = vars(score) | {"flags": flags}
        return ScoredItem(
            **fields,
            row=question.item.row,
            key=question.key,
            group=question.item.group or f"alone {question.key}",
            prompt=output.prompt,
            gold=question.bare_gold if question.item.gold else None,
            slice=question.item.slice,
            response=response,
            pictures=question.item.pictures,
            sample=number,
            turn=question.turn,
            graded=key,
            verdicts=verdicts,
        )


def _by_item(prompts: Sequence[ScoredPrompt]) -> ByItem:
    """Gather each item's scores: turn by turn, then prompt by prompt, then sample by sample."""
    by_turn = zip(*(prompt.items for prompt in prompts), strict=True)
    if not prompts[0].items[0].turn:
        return list(by_turn)
    return [list(chain(*turns)) for _, turns in groupby(by_turn, key=lambda items: items[0].row)]


def _with_follow_ups(
    samples: Iterable[Sample], records: Records, stages: Sequence[FollowUp]
) -> list[Sample]:
    """Give each sample its outputs of these stages, and its previous turn."""
    if not stages:
        return list(samples)
    outputs: dict[str, dict[str, Any]] = {
        stage: records.outputs(stage, Generated if verb == "generate" else Scored)
        for stage, verb, _ in stages
    }
    whole: list[Sample] = []
    for sample in samples:
        name, question = sample.name, sample.question
        later = {stage: by_name[name] for stage, by_name in outputs.items() if name in by_name}
        follows = whole and whole[-1].question.turn == question.turn - 1
        whole.append(replace(sample, follow_ups=later, previous=whole[-1] if follows else None))
    return whole


def _outputs(evaluation: Evaluation, written: bool) -> Mapping[str, Any]:
    if evaluation.task.has_turns:
        return replies_of(evaluation, turn_stages(evaluation.task, evaluation.items(Item)))
    return evaluation.outputs(evaluation.stages[0], Generated if written else Scored)


def _check_choices(evaluation: Evaluation, questions: Mapping[str, Question]) -> None:
    """Scores go with choices by position, so a record must be of the choices that it is read as."""
    for name, record in evaluation.records(evaluation.stages[0], Scored).items():
        if record.choices and name in questions and record.choices != questions[name].continuations:
            raise PagellaError(
                f"The record of item {name} in {evaluation.folder} has other choices than the "
                "item: delete that folder, and run its command again."
            )
