"""A task, as its file describes it. docs/task-files.md explains each key."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from pagella.core.digests import digest

KindName = Literal["choice", "label", "text", "constraints", "corpus"]
PROMPTED = ("choice", "label", "text")  # the kinds whose items are put to a model in a prompt
Area = Literal[
    "knowledge",
    "mathematics",
    "reasoning",
    "reading",
    "grammar",
    "classification",
    "extraction",
    "writing",
    "linguistic control",
    "language modelling",
    "other",
]
GoldReading = Literal["letter", "text", "index0", "index1"]
Slice = dict[str, str | int]
# In a file, one text stands for a list of one.
Texts = Annotated[
    tuple[str, ...], BeforeValidator(lambda value: (value,) if isinstance(value, str) else value)
]
Temperature = Annotated[float, Field(ge=0, allow_inf_nan=False)]
LM_EVAL = "lm-eval"  # the scorer of its tasks, which reads the marks that it gave
LOGGED = "logged"  # that of earlier imports, whose items hold those marks
JUDGE = "judge"  # the scorer that asks another model
EXAM_READERS = ("exam", "invalsi", "olimpiadi")  # they find a row's choices by themselves
Words = dict[str, Texts]  # for each class


class Keys(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


@dataclass(frozen=True)
class Download:
    repository: str  # owner/name on GitHub
    commit: str  # or a tag
    files: dict[str, str | None]  # path -> SHA-256, or empty if it is not known


class TaskPrompt(Keys):
    text: str
    labels: Words | dict[str, Words] = {}  # by label first, where the gold has several
    choices: str | tuple[str, ...] = ()  # a column that holds a list, or templates
    listing: str = ""  # an option's line in {choices}. With one, the letters are scored
    separator: str | None = None  # between the text and its answer, if not a space
    reply: str = ""  # the first words of a written reply
    description: str = ""  # comes once, before the examples; in a chat it is the system message
    turns: str = ""  # a column with a conversation. In the text, it stands for each turn in turn
    name: str = ""
    number: int = 0  # from 1, once the task is resolved; 0 if the file has one prompt

    @model_validator(mode="before")
    @classmethod
    def _turns_as_they_are(cls, keys: Any) -> Any:
        has_turns = isinstance(keys, dict) and "turns" in keys
        return {"text": f"{{{keys['turns']}}}"} | keys if has_turns else keys


class Part(Keys):
    """A piece of a prompt that depends on the row."""

    by: str
    cases: dict[str, str]  # by the column's value, or by several that are joined with |
    otherwise: str | None = None


class Subsets(Keys):
    """Parts of the data that each have their own examples and score, and weigh as their size."""

    by: str  # a column, which is added where `data` has a file for each {subset}
    values: tuple[str, ...] = Field(min_length=1)


class Wording(Keys):
    """Another way to ask, for the wording audit. What it leaves empty stays as the task has it."""

    name: str
    template: str = ""
    words: tuple[str, ...] = ()  # each as --label takes it


class Submission(Keys):
    """The official layout of a system's predictions."""

    columns: tuple[str, ...]  # those of subtasks that Pagella does not run stay empty
    header: bool = False
    quoted_csv: bool = False  # or else tab-separated, with raw quotes
    by_position: bool = False  # the official scorer reads no ids


class Published(Keys):
    """A table from a paper: a row for each system, and a column for each slice."""

    source: str
    metric: str
    rows: dict[str, tuple[float | Literal["-"], ...]]
    columns: tuple[Slice, ...] = ({},)
    kind: Literal["published", "students"] = "published"
    method: str | None = None  # the only one that it compares with
    shots: int | None = None  # likewise
    notes: dict[str, str] = {}  # on a row's figure for the whole task


class Task(Keys):
    # What it is. None of this changes a score.
    title: str = ""
    groups: Texts = ()
    area: Area | None = None
    citation: str = ""
    licence: str = ""
    published: tuple[Published, ...] = ()
    wordings: tuple[Wording, ...] = ()

    # Where its data is, and how the official set is known.
    data: str | Download | None = None
    examples: str | Download | None = None
    ask_at: str = ""  # for data that is not open
    files: Texts = ()  # what the file is called in a folder, the preferred name first
    example_files: Texts = ()  # likewise, beside the data
    texts_file: str = ""  # where the texts are, if the gold file lacks them or cuts them
    size: int | None = None
    positives: dict[str, int] = {}

    # How rows become items.
    prepare: str = ""
    subsets: Subsets | None = None
    verbatim: bool = False  # cells keep their outer spaces and their Unicode form
    trimmed: Texts = ()  # these lose the spaces all the same
    columns: dict[str, Texts] = {}  # the names that a role goes by, if not its own
    layouts: tuple[tuple[str, ...], ...] = ()  # the columns of a file that has no header
    ignore: Texts = ()  # columns that are known to play no part
    keep: Texts = ()  # columns to store with each item
    passage: str = ""  # the role that groups items, and is cut where a prompt is too long
    gold: Texts = ()
    gold_as: GoldReading | Literal["first"] | None = None
    gold_optional: bool = False
    other_golds: Literal["refuse", "skip"] = "refuse"

    # What is asked, and how it is scored.
    kind: KindName
    version: int = Field(1, ge=1)  # raised when the same options come to mean other prompts
    prompts: tuple[TaskPrompt, ...] = ()
    parts: dict[str, str | Part] = {}
    reasoning: str = ""  # a last line that asks for it, where the reply is written
    rules: Literal["lm-eval"] | None = None  # for cells, ties, examples and truncation
    sampler: Literal["drawn", "first"] = "drawn"
    answer: str = ""  # of an example in a text task, if not its first gold
    scorer: str = ""
    rubric: str | Part = ""  # what a judge is asked about each reply
    scale: tuple[int, int] | None = None  # of its ratings. Without one, it says yes or no
    temperatures: dict[str, dict[str, Temperature]] = {}  # by a column and then its value
    metrics: Texts = ()
    language: str = Field(default="it", pattern=r"^[a-z]{2}$")  # of the replies, by ISO 639-1
    cps: bool = False  # also give Evalita-LLM's combined score of the prompts
    positive: str | None = None
    subtasks: dict[str, Texts] = {}  # the labels that each official score averages
    ties: Literal["drawn", "first"] = "drawn"
    submission: Submission | None = None

    # Set when the file is read, and no keys of it.
    name: str = ""
    own_file: str = ""  # the name of a user's file
    checksum: str = ""  # of its definition, unless its name says that it is a bundled task

    @property
    def fingerprint(self) -> str:
        """A checksum of all that decides what is asked of an item, and how it is scored."""
        names = list(Task.model_fields)
        deciding = set(names[names.index("prepare") : names.index("name")]) - {"ignore"}
        return digest(self.model_dump(mode="json", include=deciding, exclude_defaults=True))

    @property
    def has_turns(self) -> bool:
        return any(prompt.turns for prompt in self.prompts)

    @property
    def where(self) -> str:
        """How a message names it."""
        return self.own_file or self.name

    @property
    def submission_layout(self) -> Submission:
        return self.submission or Submission(columns=("id", *self.gold), header=True)

    def changed(self, **changes: Any) -> "Task":
        return self.model_copy(update=changes)
