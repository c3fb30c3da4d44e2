"""The result of a task or group of lm-eval, from the marks that it gave. Its code is not needed."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import count, takewhile
from os.path import commonprefix
from typing import Any

from pagella.core.digests import digest
from pagella.core.replies import has_thought, spoken
from pagella.core.requests import Generated, RollingScore, Scored, Verb
from pagella.core.stages import Records
from pagella.core.task import TaskPrompt
from pagella.results import diagnostics
from pagella.results.headline import with_best_evidence
from pagella.results.items import Answer, ItemScore, Mark, flag_warnings
from pagella.results.result import Result
from pagella.results.tallies import sliced_scores, tally_of, tally_of_mean
from pagella.scorers.base import Sample
from pagella.scorers.choice import gold_probability
from pagella.scorers.lm_eval.aggregations import AGGREGATIONS, JACKKNIFE
from pagella.scorers.lm_eval.summary import metrics_of, summarise
from pagella.scorers.task import ScoredPrompt, TaskScorer
from pagella.stats.metric import (
    ACCURACY,
    ACCURACY_NORM,
    ACCURACY_REVIEWED,
    GOLD_PROBABILITY,
    Metric,
)
from pagella.stats.scores import Score
from pagella.store.evaluation import Evaluation
from pagella.store.grades import current_grades
from pagella.store.marks import LmEvalMarks, SubtaskMarks
from pagella.task.items import Item, Question, render_question

# The stage in which each verb is asked, and what it gives.
STAGES: dict[Verb, tuple[str, type[Any]]] = {
    "generate": ("replies", Generated),
    "score": ("likelihoods", Scored),
    "roll": ("texts", RollingScore),
}
_STOPPED = {"stopped early": "that start with one of the task's stop strings, and so read as empty"}


class LmEvalScorer(TaskScorer):
    def result(self, evaluation: Evaluation) -> Result:
        marks = evaluation.read_marks(LmEvalMarks)
        scored = self._scored(evaluation, marks)
        result = summarise(evaluation, marks, scored.items, [s.question for s in scored.samples])
        result = self._with_usual_scores(result, has_groups=bool(marks.groups))
        if self.options.is_written:
            result = self.with_reply_scores(result, [scored])
        flagged = [
            *diagnostics.flagged(scored.items, False),
            *flag_warnings(scored.items, _STOPPED),
        ]
        signed = {"harness": marks.version, "marks": digest(marks.subtasks, marks.groups)[:8]}
        signed = {name: part for name, part in signed.items() if part}
        result = with_best_evidence(
            replace(result, warnings=[*result.warnings, *flagged], signed=signed)
        )
        return _signed_with(marks.code, result) if marks.code else result

    def score_prompt(self, evaluation: Evaluation, prompt: TaskPrompt, sample: int = 1) -> Any:
        return self._scored(evaluation, evaluation.read_marks(LmEvalMarks))

    def score(self, sample: Sample) -> ItemScore:
        return sample.earlier

    def _scored(self, evaluation: Evaluation, marks: LmEvalMarks) -> ScoredPrompt:
        items, metrics = evaluation.items(Item), metrics_of(marks)
        places = [(subtask, n) for subtask in marks.subtasks for n in range(subtask.items)]
        if len(places) != len(items):
            raise evaluation.marks_error()
        outputs, samples = stored_outputs(evaluation, evaluation.stages), []
        for item, (subtask, position) in zip(items, places, strict=True):
            question = render_question(self.task, self.task.prompts[0], item)
            output = _joined(question, outputs)
            score = _item_score(question, output, subtask, position, metrics)
            if isinstance(output, Generated) and self._stops_early(output):
                output, score = replace(output, cut_off=False), replace(score, flags=(*_STOPPED,))
            samples.append(Sample(str(item.row), question, output, earlier=score))
        grades = current_grades(evaluation.folder.parent) if self.options.is_written else {}
        return ScoredPrompt(samples, [self._scored_item(s, grades, 0) for s in samples])

    def _stops_early(self, reply: Generated) -> bool:
        read = reply_for_lm_eval(reply, self.options.stop or (), bool(self.options.chat))
        return bool(spoken(reply).strip()) and not read.strip()

    def _with_usual_scores(self, result: Result, has_groups: bool) -> Result:
        """Add people's grades, the gold's probability, and the slices of a user's task file."""
        by_item, added = [[item] for item in result.items], []
        if result.headline.metric.is_binary and any(item.is_reviewed for item in result.items):
            added.append(
                tally_of_mean(ACCURACY_REVIEWED, by_item, lambda i: i.correct_after_review)
            )
        if result.tallies and all(GOLD_PROBABILITY.name in item.marks for item in result.items):
            added.append(tally_of(GOLD_PROBABILITY, by_item))
        scores = [*result.scores, *(Score(tally.metric, tally.estimate()) for tally in added)]
        if not has_groups and result.items[0].slice:
            scores += (
                s for s in sliced_scores(result.tallies, by_item, self.options.seed) if s.slice
            )
        return replace(result, scores=scores, tallies=[*result.tallies, *added])


def _signed_with(code: str, result: Result) -> Result:
    """Keep a result from being compared with one that other code marked."""
    scores = [replace(s, metric=replace(s.metric, files_checksum=code)) for s in result.scores]
    tallies = [replace(t, metric=replace(t.metric, files_checksum=code)) for t in result.tallies]
    signed = {**result.signed, "scorer_code": code}
    return replace(result, scores=scores, tallies=tallies, signed=signed)


def stored_outputs(records: Records, stages: Collection[str]) -> dict[str, Any]:
    """Return the outputs of every verb, by the names of their requests."""
    asked = (records.outputs(stage, kind) for stage, kind in STAGES.values() if stage in stages)
    return {name: output for outputs in asked for name, output in outputs.items()}


def reply_for_lm_eval(reply: Generated, stop: Sequence[str], is_chat: bool) -> str:
    """Cut a reply as lm-eval does, for which a stop string counts even before the first word."""
    text = spoken(reply) if is_chat else reply.text
    text = text.lstrip() if is_chat and has_thought(reply) else text
    for string in stop:
        text = text.partition(string)[0]
    return text


def _joined(question: Question, outputs: Mapping[str, Any]) -> Scored | Generated:
    """Make one output of an item's, whose choices may each have had a context of their own."""
    row = question.item.row
    first: Scored | Generated | RollingScore = outputs[str(row)]
    if isinstance(first, RollingScore):
        return Scored(question.text, (first.logprob,))
    if isinstance(first, Generated):
        return first
    parts = [first]
    for name in takewhile(outputs.__contains__, (f"{row}.{n}" for n in count(2))):
        if sum(len(part.logprobs) for part in parts) < len(question.choices):
            parts.append(outputs[name])
    logprobs = tuple(logprob for part in parts for logprob in part.logprobs)
    prompt = shared_start([part.prompt for part in parts])
    return replace(
        first, prompt=prompt, logprobs=logprobs, truncated=any(p.truncated for p in parts)
    )


def shared_start(texts: Sequence[str]) -> str:
    """Find what the texts all start with, up to the word in which they part."""
    start = commonprefix(list(texts))  # noqa: RUF071
    while start[-1:].isalnum() and len({*texts}) > 1:
        start = start[:-1]
    return start


def _item_score(
    question: Question,
    output: Scored | Generated,
    subtask: SubtaskMarks,
    position: int,
    metrics: Mapping[str, Metric],
) -> ItemScore:
    marks: dict[str, Mark] = {}
    for name, figure in subtask.figures.items():
        if figure.marks and figure.aggregation != JACKKNIFE:
            row = figure.marks[position]
            marks[name] = row if AGGREGATIONS[figure.aggregation].from_counts else row[0]
    verdicts = {name: mark == 1 for name, mark in marks.items() if metrics[name].is_binary}
    if isinstance(output, Generated):
        correct = verdicts.get(next(iter(subtask.figures), ""))
        return ItemScore(marks, correct, subtask.answers[position], doubtful=correct is False)
    correct = verdicts.get(ACCURACY.name, next(iter(verdicts.values()), None))
    if len(question.choices) < 2:
        return ItemScore(marks, correct, details={"logprob": output.logprobs[0]})
    pairs = list(zip(question.choices, output.logprobs, strict=False))
    logprobs = {choice: max(p for other, p in pairs if other == choice) for choice, _ in pairs}
    if output.undecided or output.blocked:
        return ItemScore(marks, False, logprobs=logprobs)
    prediction, variants = max(logprobs, key=logprobs.__getitem__), {}
    if ACCURACY_NORM.name in verdicts:
        longest = max(logprobs, key=lambda choice: logprobs[choice] / max(len(choice), 1))
        variants[ACCURACY_NORM.variant] = Answer(longest, verdicts[ACCURACY_NORM.name])
    is_by_class = any(
        f.marks and AGGREGATIONS[f.aggregation].is_of_classes for f in subtask.figures.values()
    )
    if question.gold and (is_by_class or verdicts.keys() & {ACCURACY.name, ACCURACY_NORM.name}):
        correct = verdicts.get(ACCURACY.name, prediction in question.accepted)
        marks[GOLD_PROBABILITY.name] = sum(
            gold_probability(g, logprobs) for g in {*question.accepted}
        )
    return ItemScore(marks, correct, prediction, variants=variants, logprobs=logprobs)
