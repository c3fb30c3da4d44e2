"""What a scorer is: its metrics, and a function from one sample to that item's marks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from pagella.core.options import Options
from pagella.core.replies import spoken
from pagella.core.requests import Capabilities, Generated, Prompt, Request, Scored, Verb
from pagella.core.stages import Role
from pagella.core.task import KindName, Task
from pagella.data.dataset import Dataset
from pagella.results.items import ItemScore
from pagella.results.result import Result
from pagella.results.tallies import ByItem
from pagella.stats.metric import Metric
from pagella.stats.scores import Reference, Score
from pagella.task.items import Item, Question

Problem = tuple[str, str]  # a key of the task file, and what is wrong with it


@dataclass(frozen=True)
class Sample:
    """One question, with all that the models gave for it."""

    name: str  # of its request
    question: Question
    output: Scored | Generated
    follow_ups: Mapping[str, Scored | Generated] = field(default_factory=dict)  # by stage
    earlier: ItemScore = field(default_factory=lambda: ItemScore({}))  # by other scorers
    previous: "Sample | None" = None  # the turn before, where every turn is scored

    @property
    def reply(self) -> str:
        """The written reply without any thought before it. Empty where choices were scored."""
        return spoken(self.output) if isinstance(self.output, Generated) else ""

    @property
    def golds(self) -> tuple[str, ...]:
        return self.question.accepted


class FollowUp(NamedTuple):
    """A stage of requests that a scorer makes once the replies are in."""

    stage: str
    verb: Verb
    role: Role  # who answers them


class Scorer:
    """Marks the outputs of a task. A subclass needs only `metrics` and `score`."""

    kind: ClassVar[KindName] = "text"  # of the tasks that it suits
    metrics: Sequence[Metric] = ()
    always: Sequence[str] = ()  # metrics that are given even where the task does not name them
    note = ""  # on how to read its metrics
    columns: Sequence[str] = ()  # of the data, which each item is to keep for it
    needs_gold = True
    needs_reply = True  # it cannot score likelihoods
    reads_answers = False  # it finds an answer in a reply, and so may find none or be in doubt
    follow_ups: Sequence[FollowUp] = ()

    def __init__(self, task: Task, options: Options) -> None:
        self.task, self.options = task, options

    def score(self, sample: Sample) -> ItemScore:
        raise NotImplementedError

    def requests(
        self, sample: Sample, prompt: Prompt, backend: Capabilities
    ) -> Mapping[str, Request]:
        """Return the scorer's own requests about a reply to `prompt`, by their stage."""
        return {}

    def language_of(self, sample: Sample) -> str | None:
        """Name the language that a reply is to be in, or None if any will do."""
        return self.task.language

    def check_items(self, dataset: Dataset[Item]) -> Dataset[Item]:
        """Refuse, leave out or warn of items that it cannot score, before any model is loaded."""
        return dataset

    def extra_scores(self, by_item: ByItem) -> Iterator[Score]:
        """Yield scores on slices that no column gives, such as a family of instructions."""
        return iter(())

    def graded_as(self, sample: Sample) -> str:
        """Say what a person grades a reply against. A grade is kept for as long as this is."""
        return sample.question.gold

    def complete(self, result: Result) -> Result:
        """Add to the finished result whatever does not follow from single items."""
        return result

    def baselines(self, questions: Sequence[Question]) -> Iterator[Reference]:
        """Yield what guessing would score."""
        return iter(())

    @classmethod
    def columns_for(cls, task: Task) -> Sequence[str]:
        return cls.columns

    @classmethod
    def suits(cls, task: Task) -> bool:
        return task.kind == cls.kind

    @classmethod
    def problems(cls, task: Task) -> Iterator[Problem]:
        """Yield what keeps it from scoring a task whose file names it."""
        return iter(())

    @classmethod
    def metric_names(cls) -> set[str]:
        return {metric.name for metric in cls.metrics}
