"""What a scorer makes of one item, and that score together with the item."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pagella.core.errors import rows_warning
from pagella.core.requests import Output
from pagella.stats.metric import ACCURACY_NORM, ACCURACY_REVIEWED, Metric
from pagella.stats.scores import Slice
from pagella.store.grades import Graded, Verdicts

Mark = float | Sequence[float]  # counts, where the metric is a function of their sums
_NUMBERS = ("prompt_number", "sample", "turn")


class Answer(NamedTuple):
    prediction: str | None
    correct: bool | None


@dataclass(frozen=True)
class ItemScore:
    """What a scorer returns for one item. Only `marks` is needed."""

    marks: Mapping[str, Mark]  # by the name of the metric
    correct: bool | None = None
    prediction: str | None = None  # the answer that was taken from the output
    doubtful: bool = False  # a person should check this mark
    span: tuple[int, int] | None = None  # where the prediction stands in the reply
    # The answer by other rules, under the name of the metric's variant, such as "norm".
    variants: Mapping[str, Answer] = field(default_factory=dict)
    logprobs: Mapping[str, float] | None = None  # of each choice
    flags: tuple[str, ...] = ()  # such as "unreadable" or "cut off"
    details: Mapping[str, Any] = field(default_factory=dict)  # shown with the item, as JSON

    def merged(self, later: "ItemScore") -> "ItemScore":
        """Add a later scorer's marks, and whatever else it says that this one left open."""
        return ItemScore(
            {**self.marks, **later.marks},
            later.correct if self.correct is None else self.correct,
            later.prediction if self.prediction is None else self.prediction,
            self.doubtful or later.doubtful,
            self.span or later.span,
            {**self.variants, **later.variants},
            self.logprobs or later.logprobs,
            self.flags + later.flags,
            {**self.details, **later.details},
        )


@dataclass(frozen=True, kw_only=True)
class ScoredItem(ItemScore):
    """One item with its score, under one prompt and for one label."""

    row: int
    key: str  # a digest of the item's content, which pairs it across runs and files
    group: str  # items that are not independent share one
    prompt: str
    gold: str | None
    slice: Slice = field(default_factory=dict)
    response: str | None = None
    pictures: tuple[str, ...] = ()
    prompt_number: int = 0  # from 1, where the task has several prompts
    sample: int = 0  # from 1, with --samples
    turn: int = 0  # from 1, in a conversation
    graded: Graded | None = None  # what people's grades go by, wherever they can grade the reply
    verdicts: Verdicts | None = None
    # In a classification, by variant, where "" is the plain one. A class may have several words.
    class_scores: Mapping[str, Mapping[str, float]] | None = None

    @property
    def grade(self) -> bool | None:
        """People's verdict, or None where they have reached none."""
        counted = self.verdicts and self.verdicts.counted
        return counted.correct if counted else None

    @property
    def grade_mark(self) -> float | None:
        """People's mean rating or preference, or their verdict as 1 or 0."""
        if self.grade is not None:
            return float(self.grade)
        return self.verdicts.mark if self.verdicts else None

    @property
    def graded_since(self) -> str:
        return self.verdicts.since if self.verdicts and self.grade_mark is not None else ""

    @property
    def is_reviewed(self) -> bool:
        return bool(self.verdicts and (self.verdicts.grades or self.verdicts.settlement))

    @property
    def correct_after_review(self) -> bool:
        return bool(self.correct if self.grade is None else self.grade)

    def answer_by(self, metric: Metric) -> Answer:
        """Return the answer that a metric counts, and whether it counts it as right."""
        if metric.name == ACCURACY_REVIEWED.name:
            return Answer(self.prediction, self.correct_after_review)
        prediction, correct = self.variants.get(metric.variant) or (self.prediction, self.correct)
        if metric.is_binary and metric.name in self.marks:
            correct = self.marks[metric.name] == 1
        return Answer(prediction, correct)

    def scores_by(self, variant: str) -> Mapping[str, float] | None:
        """Return the options' scores, on a logarithmic scale, that decided a variant's answer."""
        if self.class_scores:
            return self.class_scores.get(variant, self.class_scores[""])
        if self.logprobs and variant == ACCURACY_NORM.variant:
            return {choice: value / len(choice) for choice, value in self.logprobs.items()}
        return self.logprobs

    def extra_fields(self) -> dict[str, Any]:
        """Return what a line of `show --items` has beyond the fields that every item has."""
        fields = dict(self.details)
        for name, mark in self.marks.items():
            fields |= {f"{name}_counts": list(mark)} if isinstance(mark, Sequence) else {name: mark}
        for variant, answer in self.variants.items():
            fields[f"prediction_{variant}"], fields[f"correct_{variant}"] = answer
        if verdicts := self.verdicts:
            fields["span"], fields["doubtful"] = self.span and list(self.span), self.doubtful
            fields["correct_reviewed"] = self.grade
            fields["grader"] = verdicts.counted and verdicts.counted.grader
            if self.is_reviewed:
                fields["grades"], fields["settled"] = verdicts.by_grader, bool(verdicts.settlement)
        if self.pictures:
            fields["pictures"] = list(self.pictures)
        return fields | {n: getattr(self, n) for n in _NUMBERS if getattr(self, n)}


def output_flags(output: Output) -> tuple[str, ...]:
    names = ("blocked", "cut_off", "truncated", "unspelt", "undecided")
    return tuple(name.replace("_", " ") for name in names if getattr(output, name, False))


def flag_warnings(items: Iterable[ScoredItem], meanings: Mapping[str, str]) -> list[str]:
    """Count and name the rows that carry each flag; `meanings` says what happened to them."""
    flagged: dict[str, dict[int, None]] = {flag: {} for flag in meanings}
    for item in items:
        for flag in flagged.keys() & item.flags:
            flagged[flag][item.row] = None
    return [rows_warning(meanings[flag], list(rows)) for flag, rows in flagged.items() if rows]
