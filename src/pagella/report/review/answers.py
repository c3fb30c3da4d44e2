"""What a grader is shown of one answer, and the grades that it can be given."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from typing import Any, Literal

from pagella.core.replies import answer_span
from pagella.core.requests import Generated
from pagella.core.task import Task
from pagella.data.pictures import data_url
from pagella.report.formatting import one_line, printable
from pagella.results.items import ScoredItem
from pagella.scorers.judge.prompts import Side, rubric_of, rubric_values
from pagella.store.grades import Graded, Value
from pagella.store.runs import Run
from pagella.task.items import Question
from pagella.task.templates import placeholders, render

Json = dict[str, Any]
Choice = bool | float | str  # a grade as the page has it
_EXCERPT = 160  # characters
_PICTURE_SIDE = 3200  # pixels
_PIECES = ("thought", "said", "answer", "said", "thought")  # of a reply, as review.css names them


@dataclass(frozen=True)
class Scale:
    kind: Literal["correctness", "rating", "preference"]
    choices: tuple[Choice, ...]

    def offers(self, choice: Choice) -> bool:
        """Compare types too, since True equals 1."""
        return choice in self.choices and type(choice) is type(self.choices[0])


CORRECTNESS = Scale("correctness", (True, False))
PREFERENCE = Scale("preference", ("A", "tie", "B"))


@dataclass(frozen=True)
class Answer:
    """A reply that rules have marked. It is shown with their reading of it."""

    question: Question
    reply: Generated
    item: ScoredItem

    @property
    def graded(self) -> Graded:
        assert self.item.graded
        return self.item.graded

    @property
    def label(self) -> str:
        """Its place in the data, such as `row 3, sample 2, turn 1`."""
        item = self.item
        numbers = {"prompt": item.prompt_number, "sample": item.sample, "turn": item.turn}
        return ", ".join([f"row {item.row}", *(f"{name} {n}" for name, n in numbers.items() if n)])

    @property
    def is_doubtful(self) -> bool:
        return self.item.doubtful

    @property
    def passage(self) -> str:
        return self.question.item.cells["passage"] if self.question.item.form else ""

    @property
    def stem(self) -> str:
        """The question itself, without its passage and instructions."""
        return (self.question.text + self.question.reply)[slice(*self.question.stem)]

    @property
    def excerpt(self) -> str:
        """The start of the row's cells, since a template's words are the same in every row."""
        item = self.question.item
        is_stem = item.form or self.question.turn
        text = one_line(self.stem if is_stem else " ".join(item.cells.values()))
        return text if len(text) <= _EXCERPT else text[:_EXCERPT] + "…"

    @cached_property
    def search_text(self) -> str:
        earlier = (text for _, text in self._conversation())
        return fold(" ".join([self.passage, self.stem, *earlier, *self._texts()]))

    def to_store(self, choice: Choice) -> Value:
        return choice if isinstance(choice, bool) else float(choice)

    def to_show(self, value: Value | None) -> Choice | None:
        return value

    def card(self, run: Run) -> Json:
        """Return what the page shows of it."""
        pictures = self.question.item.pictures
        return {
            "passage": _legible(self.passage),
            "conversation": [(who, _legible(text)) for who, text in self._conversation()],
            "question": _legible(self.stem),
            "pictures": [data_url(run.picture(name), _PICTURE_SIDE) for name in pictures],
            **self._replied(),
        }

    def _texts(self) -> Sequence[str]:
        return self.reply.text, *self.question.accepted

    def _conversation(self) -> Iterator[tuple[str, str]]:
        """Yield the earlier turns, each after its speaker."""
        for turn, reply in self.question.history:
            yield from (("User", turn), ("Model", reply))

    def _replied(self) -> Json:
        question, item, text = self.question, self.item, self.reply.text

        def with_option(value: str) -> str:
            option = question.options.get(value) if question.form == "letter" else None
            return _legible(f"{value}. {option}" if option else value)

        # The reply is cut here, since spans count code points and a browser counts UTF-16 units.
        start, end = answer_span(text, self.reply.starts_thinking)
        cuts = pairwise([0, start, *(item.span or (start, start)), end, len(text)])
        pieces = zip(_PIECES, (_legible(text[left:right]) for left, right in cuts), strict=True)
        return {
            "gold": " / ".join(map(with_option, question.accepted)),
            "reading": item.prediction and with_option(item.prediction),
            "automatic": bool(item.correct),
            "flags": [flag for flag in item.flags if flag != "disputed"],  # it tells of others
            "reply": [(name, piece) for name, piece in pieces if piece],
        }


@dataclass(frozen=True)
class JudgedAnswer(Answer):
    """A reply as its judge sees it: with the rubric, without thoughts, and with no verdict."""

    task: Task
    sides: Sequence[Side]  # in the order in which they are shown

    @property
    def is_doubtful(self) -> bool:
        return False

    def _texts(self) -> Sequence[str]:
        return [side.reply for side in self.sides]

    def _replied(self) -> Json:
        rubric = rubric_of(self.task, self.question)
        names, values = placeholders(rubric), rubric_values(self.task, rubric, self.question)
        shown = {"system message": self.question.description}
        shown |= {name: values[name] for name in names if name not in ("prompt", "reply")}
        shown["rubric"] = render(rubric, {name: f"‹{name}›" for name in names})[0].strip()
        ours, *other = ([("said", _legible(text))] if text else [] for text in self._texts())
        return {
            "rubric": [(name, _legible(text)) for name, text in shown.items() if text],
            "reply": ours,
            "second": other[0] if other else None,
        }


@dataclass(frozen=True)
class ComparedAnswer(JudgedAnswer):
    """Two runs' replies, as A and B. Only the server knows which is whose."""

    is_swapped: bool  # this run's reply is B

    @property
    def _marks(self) -> dict[Choice, float]:
        marks = (0.0, 0.5, 1.0) if self.is_swapped else (1.0, 0.5, 0.0)
        return dict(zip(PREFERENCE.choices, marks, strict=True))

    def to_store(self, choice: Choice) -> Value:
        return self._marks[choice]

    def to_show(self, value: Value | None) -> Choice | None:
        return next((choice for choice, mark in self._marks.items() if mark == value), None)

    def _conversation(self) -> Iterator[tuple[str, str]]:
        first, second = (side.history for side in self.sides)
        return chain.from_iterable(
            [("User", turn), *([("A and B", a)] if a == b else [("A", a), ("B", b)])]
            for (turn, a), (_, b) in zip(first, second, strict=True)
        )


def fold(text: str) -> str:
    """Drop case and accents."""
    decomposed = unicodedata.normalize("NFD", text.casefold().replace("’", "'"))
    return re.sub("[\u0300-\u036f]", "", decomposed)


def _legible(text: str) -> str:
    return printable(text.replace("\r\n", "\n"))
