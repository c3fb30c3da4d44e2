"""What a grader is shown of a task's written answers, and in which order."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

from pagella.core.digests import shuffled
from pagella.core.replies import answer_span
from pagella.core.requests import Generated
from pagella.data.pictures import data_url
from pagella.report.formatting import one_line, printable
from pagella.results.items import ScoredItem
from pagella.results.result import Result
from pagella.store.grades import Act, Grade, Graded, Verdicts, add_grade, current_grades, graded
from pagella.store.runs import Run
from pagella.task.items import Item, Question, render_question
from pagella.task.plan import request_name

_EXCERPT = 160  # characters
_PICTURE_SIDE = 1600  # pixels
_PIECES = ("thought", "said", "answer", "said", "thought")  # of a reply, as review.css names them


@dataclass(frozen=True)
class Answer:
    question: Question
    reply: Generated
    item: ScoredItem

    @cached_property
    def graded(self) -> Graded:
        return graded(self.question.key, self.question.gold, self.reply.text)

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
        text = one_line(self.stem if item.form else " ".join(item.cells.values()))
        return text if len(text) <= _EXCERPT else text[:_EXCERPT] + "…"

    @cached_property
    def search_text(self) -> str:
        return _fold(" ".join([self.passage, self.stem, self.reply.text, *self.question.accepted]))

    def card(self, run: Run) -> dict[str, Any]:
        """Return what the page shows of it."""
        question, item, text = self.question, self.item, self.reply.text

        def with_option(value: str) -> str:
            option = question.options.get(value) if question.form == "letter" else None
            return _legible(f"{value}. {option}" if option else value)

        # The reply is cut here, since spans count code points and a browser counts UTF-16 units.
        start, end = answer_span(text, self.reply.starts_thinking)
        cuts = pairwise([0, start, *(item.span or (start, start)), end, len(text)])
        pieces = zip(_PIECES, (_legible(text[left:right]) for left, right in cuts), strict=True)
        return {
            "passage": _legible(self.passage),
            "question": _legible(self.stem),
            "gold": " / ".join(map(with_option, question.accepted)),
            "reading": item.prediction and with_option(item.prediction),
            "automatic": bool(item.correct),
            "flags": [flag for flag in item.flags if flag != "disputed"],  # it tells of others
            "reply": [(name, piece) for name, piece in pieces if piece],
            "pictures": [data_url(run.picture(p), _PICTURE_SIDE) for p in question.item.pictures],
        }


@dataclass(frozen=True)
class Sheet:
    """The answers to one prompt."""

    name: str
    result: Result
    answers: Mapping[int, Answer]  # by row, in the order they are shown

    def verdicts(self) -> dict[int, Verdicts]:
        """Read the verdicts by row, afresh, since another tab or process may be grading too."""
        current = current_grades(self.result.run.folder)
        return {row: current[a.graded] for row, a in self.answers.items() if a.graded in current}

    def grades(self) -> list[tuple[int, Grade]]:
        """List everyone's grades with their rows, oldest first."""
        grades = [(row, g) for row, v in self.verdicts().items() for g in v.grades.values()]
        return sorted(grades, key=lambda pair: pair[1].time)

    def grade(self, row: int, correct: bool | None, grader: str, act: Act = "grade") -> None:
        add_grade(self.result.run.folder, self.answers[row].graded, correct, grader, act)

    def disagreements(self, grader: str) -> Iterator[dict[str, Any]]:
        """Yield the disputed answers. Who said what is kept from a grader who has yet to decide."""
        for row, verdicts in sorted(self.verdicts().items()):
            settled = verdicts.settlement
            if verdicts.differ or settled:
                has_decided = grader in verdicts.grades or (settled and settled.grader == grader)
                yield {
                    "row": row,
                    "excerpt": self.answers[row].excerpt,
                    "grades": verdicts.by_grader if has_decided else None,
                    "settled": settled and settled.grader,
                    "correct": settled.correct if settled and has_decided else None,
                }

    def search(self, query: str) -> list[int]:
        """List the row of that number, then the rows whose answers hold all the query's words."""
        words, number = _fold(query).split(), query.lower().removeprefix("row").strip()
        numbered = [row for row in self.answers if str(row) == number]
        matching = (r for r, a in self.answers.items() if all(w in a.search_text for w in words))
        return list(dict.fromkeys([*numbered, *sorted(matching)]))


def is_reviewable(result: Result) -> bool:
    return result.is_written and not result.audit and bool(result.scores)


def sheets_of(result: Result) -> Iterator[Sheet]:
    """Make a sheet for each prompt: doubtful answers first, and the others in a random order."""
    evaluation, task = result.evaluation, result.definition
    replies = evaluation.outputs(evaluation.stages[0], Generated)
    for prompt in task.prompts:
        questions = (render_question(task, prompt, item, True) for item in evaluation.items(Item))
        items = (item for item in result.items if item.prompt_number == prompt.number)
        answers = [
            Answer(question, replies[request_name(prompt, question.item.row)], item)
            for question, item in zip(questions, items, strict=True)
        ]
        answers = shuffled(answers, result.settings["seed"], "review")
        answers.sort(key=lambda answer: not answer.item.doubtful)
        name = evaluation.name + (f" prompt {prompt.number}" if prompt.number else "")
        yield Sheet(name, result, {answer.item.row: answer for answer in answers})


def _fold(text: str) -> str:
    """Drop case and accents."""
    decomposed = unicodedata.normalize("NFD", text.casefold().replace("’", "'"))
    return re.sub("[\u0300-\u036f]", "", decomposed)


def _legible(text: str) -> str:
    return printable(text.replace("\r\n", "\n"))
