"""Ask a judge about each reply, and turn its verdicts into marks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from scipy.special import softmax

from pagella.core.digests import digest
from pagella.core.errors import InputError
from pagella.core.options import Options
from pagella.core.replies import spoken
from pagella.core.requests import (
    Capabilities,
    Decoding,
    Generated,
    GenerateRequest,
    Identity,
    Prompt,
    Request,
    Scored,
    ScoreRequest,
)
from pagella.core.task import Task
from pagella.data.dataset import Dataset
from pagella.data.tables import RowError, column_name
from pagella.results.items import ItemScore
from pagella.results.judging import with_judge_card
from pagella.results.result import Result
from pagella.scorers.base import FollowUp, Problem, Sample, Scorer
from pagella.scorers.judge import prompts
from pagella.scorers.judge.prompts import Side, judge_prompt
from pagella.scorers.judge.verdicts import (
    RATING,
    WIN_RATE,
    Preference,
    Rating,
    VerdictForm,
    YesOrNo,
)
from pagella.stats.metric import ACCURACY, JUDGED, Metric
from pagella.task.items import Item, render_question
from pagella.task.templates import cells_in_prompts, part_templates, placeholders

AGAINST = "against"  # the stage that copies the other run's replies
_ORDERS = ("judge", "judge-swapped")  # the stages, with this model's reply first and second
_EXPLANATION_TOKENS, _VERDICT_TOKENS = 2048, 32
_VERDICT_START = "Verdict: [["
_WIDEST_SCALE, _LARGEST_RATING = 100, 999  # a verdict is read to three digits
# What tells one judge from another. A server's address or its answers to probes may vary.
_JUDGE_FIELDS = ("name", "revision", "digest", "file", "quantize")


@dataclass(frozen=True)
class _Verdict:
    mark: float | None  # None if it is unreadable
    words: str  # what the judge wrote, or its probabilities
    truncated: bool = False


class JudgeScorer(Scorer):
    metrics: Sequence[Metric] = (ACCURACY, RATING, WIN_RATE)  # a task gets one of them
    needs_gold = False

    def __init__(
        self,
        task: Task,
        options: Options,
        backends: Mapping[str, Identity] | None = None,
        files: str = "",
    ) -> None:
        """A stored evaluation gives the `backends` that answered, and its `files`' checksum."""
        super().__init__(task, options)
        self.form: VerdictForm = Rating(*task.scale) if task.scale else YesOrNo()
        self.orders = _ORDERS if options.against else _ORDERS[:1]
        follow_ups = []
        if options.against:
            self.form, follow_ups = Preference(), [FollowUp(AGAINST, "generate", "against")]
        if options.judge_method == "likelihood":
            follow_ups += [FollowUp(order, "score", "judge") for order in self.orders]
        else:
            stages = [*self.orders, *map(_again, self.orders)]
            follow_ups += [FollowUp(stage, "generate", "judge") for stage in stages]
        self.follow_ups = follow_ups
        self.rubric_checksum = digest(task.rubric, task.scale)[:8]
        judge, rival = ((backends or {}).get(role, {}) for role in ("judge", "against"))
        who = [*map(judge.get, _JUDGE_FIELDS), rival.get("setup")]
        checksum = digest(who, options.judge_method, self.rubric_checksum)
        shown = files if self.columns_for(task) else ""
        self.metrics = [replace(self.form.metric, checksum=checksum[:8], files_checksum=shown)]

    @classmethod
    def columns_for(cls, task: Task) -> Sequence[str]:
        others = {*prompts.BUILT_IN, *cells_in_prompts(task), *task.gold}
        return [
            column_name(name) for name in prompts.rubric_placeholders(task) if name not in others
        ]

    @classmethod
    def problems(cls, task: Task) -> Iterator[Problem]:
        if task.scale and not 0 < task.scale[1] - task.scale[0] <= _WIDEST_SCALE:
            yield "scale", f"give the lowest and the highest rating, at most {_WIDEST_SCALE} apart"
        if task.scale and max(map(abs, task.scale)) > _LARGEST_RATING:
            yield "scale", f"give ratings from -{_LARGEST_RATING} to {_LARGEST_RATING}"
        if not (task.rubric or task.gold or task.scale):
            yield "rubric", "it is missing, so say what to judge, or add a gold or a scale"
        rubrics = part_templates(task.rubric)[0 if isinstance(task.rubric, str) else 1 :]
        if any(text and "reply" not in placeholders(text) for text in rubrics):
            yield "rubric", "the judge would not see the reply, so add {reply}"
        if "gold" in prompts.rubric_placeholders(task) and not task.gold:
            yield "rubric", "it shows {gold}, so name that column with the key gold"

    def check_items(self, dataset: Dataset[Item]) -> Dataset[Item]:
        for item in dataset.items:
            try:
                prompts.rubric_of(self.task, render_question(self.task, self.task.prompts[0], item))
            except RowError as error:
                raise InputError(f"Row {item.row} cannot be judged: {error}.") from None
        return dataset

    def requests(
        self, sample: Sample, prompt: Prompt, backend: Capabilities
    ) -> Mapping[str, Request]:
        if self.options.against and AGAINST not in sample.follow_ups:
            return {AGAINST: GenerateRequest(Prompt(sample.question.key), Decoding(1))}
        requests: dict[str, Request] = {}
        for order, sides in self._sides_by_order(sample).items():
            verdict_only = judge_prompt(self.task, sample.question, sides, self.form, False)
            if self.options.judge_method == "likelihood":
                endings = tuple(f"{choice}]]" for choice in self.form.choices)
                started = replace(verdict_only, reply_start=_VERDICT_START)
                requests[order] = ScoreRequest(started, endings)
            elif order not in sample.follow_ups:
                explained = judge_prompt(self.task, sample.question, sides, self.form, True)
                budget = backend.room_to_think(_EXPLANATION_TOKENS)
                requests[order] = GenerateRequest(explained, Decoding(budget))
            elif self._read_explanation(sample.follow_ups[order], sides) is None:
                requests[_again(order)] = GenerateRequest(verdict_only, Decoding(_VERDICT_TOKENS))
        return requests

    def score(self, sample: Sample) -> ItemScore:
        by_order = self._sides_by_order(sample).items()
        verdicts = [self._verdict(sample, order, sides) for order, sides in by_order]
        marks = [verdict.mark for verdict in verdicts]
        if marks[1:] and marks[1] is not None:
            marks[1] = 1 - marks[1]  # this model's reply was B
        counted = [self.form.unreadable_mark if mark is None else mark for mark in marks]
        mark = fmean(counted) if counted else 0.5
        details: dict[str, object] = {"judge_marks": marks}
        for name, verdict in zip(("judge_reply", "judge_reply_swapped"), verdicts, strict=False):
            details[name] = verdict.words
        if self.options.against:
            details["against_reply"] = self.sides(sample)[1].reply
        flags = ["no verdict"] if None in marks else []
        flags += ["judge truncated"] if any(verdict.truncated for verdict in verdicts) else []
        metric = self.metrics[0]
        return ItemScore(
            {metric.name: mark},
            correct=mark == 1 if metric.is_binary else None,
            prediction=sample.reply.strip(),
            doubtful=None in marks,
            flags=tuple(flags),
            details=details,
        )

    def sides(self, sample: Sample) -> list[Side]:
        """List this model's side of the conversation and, with --against, the other run's."""
        ours = Side(sample.reply.strip(), sample.question.history)
        if not self.options.against:
            return [ours]
        history, earlier = list(ours.history), sample.previous
        for position in reversed(range(len(history))):
            if earlier:  # turns before the first are the data's, and the same for both
                history[position] = history[position][0], _against_reply(earlier)
                earlier = earlier.previous
        return [ours, Side(_against_reply(sample), tuple(history))]

    def graded_as(self, sample: Sample) -> str:
        """A grade outlasts a new judge or wording, but not another task, scale, gold or rival."""
        question, (ours, *others) = sample.question, self.sides(sample)
        scale = None if others else self.task.scale
        return "judged " + digest(self.task.name, scale, question.gold, ours.history, others)[:12]

    def complete(self, result: Result) -> Result:
        result = replace(result, signed={**result.signed, "rubric": self.rubric_checksum})
        return with_judge_card(result, self.metrics[0], self.form.unreadable_mark)

    def _sides_by_order(self, sample: Sample) -> dict[str, list[Side]]:
        sides = self.sides(sample)
        if sides[1:] and sides[0] == sides[1]:
            return {}  # a tie, which needs no judge
        return dict(zip(self.orders, (sides, sides[::-1]), strict=False))

    def _verdict(self, sample: Sample, order: str, sides: Sequence[Side]) -> _Verdict:
        output = sample.follow_ups[order]
        if isinstance(output, Scored):
            shares = dict(zip(self.form.choices, softmax(output.logprobs).tolist(), strict=True))
            words = ", ".join(f"{choice}: {p:.0%}" for choice, p in shares.items() if p >= 0.005)
            mark = None if output.blocked else self.form.weigh(shares)
            return _Verdict(mark, words, output.truncated)
        if isinstance(again := sample.follow_ups.get(_again(order)), Generated):
            words = f"{spoken(output).strip()}\n\n(asked again) {spoken(again).strip()}"
            return _Verdict(self.form.read(spoken(again)), words, again.truncated)
        mark = self._read_explanation(output, sides)
        return _Verdict(mark, spoken(output).strip(), output.truncated)

    def _read_explanation(self, output: Scored | Generated, sides: Sequence[Side]) -> float | None:
        """Read its verdict, unless it was cut off or may only quote one that a reply wrote."""
        assert isinstance(output, Generated)
        mark = None if output.cut_off else self.form.read(spoken(output))
        texts = (text for side in sides for _, text in (*side.history, ("", side.reply)))
        return None if mark in self.form.marks_in("\n".join(texts)) else mark


class PendingJudge(JudgeScorer):
    """Stands for a judge that is yet to be named. People can grade the replies meanwhile."""

    def __init__(self, task: Task, options: Options) -> None:
        super().__init__(task, options)
        self.metrics, self.follow_ups = [], []

    def score(self, sample: Sample) -> ItemScore:
        return ItemScore({}, prediction=sample.reply.strip())

    def complete(self, result: Result) -> Result:
        """Without any metric, a share of replies that were cut off would pass for the headline."""
        return result if result.tallies else replace(result, scores=[])


class DoubtJudge(JudgeScorer):
    """Decides the replies that a task's rules find doubtful, and leaves the others as they are."""

    def __init__(
        self, task: Task, options: Options, backends: Mapping[str, Identity] | None = None
    ) -> None:
        super().__init__(task.changed(rubric=prompts.CORRECTNESS), options, backends)
        self.metrics = [ACCURACY.with_variant(JUDGED, checksum=self.metrics[0].checksum)]

    def score(self, sample: Sample) -> ItemScore:
        """Return the earlier score, with the judge's verdict in place of a doubtful mark."""
        earlier, name = sample.earlier, self.metrics[0].name
        if not self._sides_by_order(sample):
            return replace(earlier, marks={**earlier.marks, name: float(bool(earlier.correct))})
        judged = super().score(sample)
        correct = bool(earlier.correct if judged.doubtful else judged.correct)
        flags = [flag for flag in earlier.flags if judged.doubtful or flag != "unreadable"]
        return replace(
            earlier,
            marks={**earlier.marks, name: float(correct)},
            correct=correct,
            doubtful=True,
            flags=(*flags, *judged.flags),
            details={**earlier.details, **judged.details},
        )

    def _sides_by_order(self, sample: Sample) -> dict[str, list[Side]]:
        is_doubtful = sample.earlier.doubtful or not sample.earlier.prediction
        return super()._sides_by_order(sample) if is_doubtful and sample.reply.strip() else {}


def _again(order: str) -> str:
    return f"{order}-again"


def _against_reply(sample: Sample) -> str:
    output = sample.follow_ups[AGAINST]
    assert isinstance(output, Generated)
    return spoken(output).strip()
