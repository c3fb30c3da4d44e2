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
from pagella.task.items import Item, Question, render_question
from pagella.task.plan import request_name

_EXCERPT = 160  # characters
_PICTURE_SIDE = 1600  # pixels


@dataclass(frozen=True)
class Answer:
    question: Question
    reply: Generated
    outcome: ScoredItem

    @property
    def doubtful(self) -> bool:
        return self.outcome.doubtful

    @cached_property
    def graded(self) -> Graded:
        return graded(self.question.key, self.question.gold, self.reply.text)

    @property
    def passage(self) -> str:
        return self.question.item.cells["passage"] if self.question.item.form else ""

    @property
    def asked(self) -> str:
        return (self.question.text + self.question.reply)[slice(*self.question.stem)]

    @property
    def excerpt(self) -> str:
        """From the row's own cells, since a template's words are the same in every row."""
        item = self.question.item
        text = one_line(self.asked if item.form else " ".join(item.cells.values()))
        return text if len(text) <= _EXCERPT else text[:_EXCERPT] + "…"

    @cached_property
    def searched(self) -> str:
        return _folded(
            " ".join([self.passage, self.asked, self.reply.text, *self.question.accepted])
        )


@dataclass(frozen=True)
class Sheet:
    """The answers to one prompt."""

    name: str
    result: Result
    answers: Mapping[int, Answer]  # by row, in the order they are shown

    def verdicts(self) -> dict[int, Verdicts]:
        """By row, as they are now, since another tab or process may be grading too."""
        current = current_grades(self.result.run.folder)
        return {row: current[a.graded] for row, a in self.answers.items() if a.graded in current}

    def grades(self) -> list[tuple[int, Grade]]:
        """Everyone's, with their rows, oldest first."""
        own = [(row, each) for row, on in self.verdicts().items() for each in on.grades.values()]
        return sorted(own, key=lambda pair: pair[1].time)

    def grade(self, row: int, correct: bool | None, grader: str, act: Act = "grade") -> None:
        add_grade(self.result.run.folder, self.answers[row].graded, correct, grader, act)

    def disagreements(self, grader: str) -> Iterator[dict[str, Any]]:
        """Who said what is kept from a grader who has yet to decide."""
        for row, verdicts in sorted(self.verdicts().items()):
            settled = verdicts.settlement
            if verdicts.differ or settled:
                has_decided = grader in verdicts.grades or (settled and settled.grader == grader)
                grades = {name: each.correct for name, each in verdicts.grades.items()}
                yield {
                    "row": row,
                    "excerpt": self.answers[row].excerpt,
                    "grades": grades if has_decided else None,
                    "settled": settled and settled.grader,
                    "correct": settled.correct if settled and has_decided else None,
                }

    def pictures(self, row: int) -> list[str]:
        names = self.answers[row].question.item.pictures
        return [data_url(self.result.run.picture(name), _PICTURE_SIDE) for name in names]

    def find(self, query: str) -> list[int]:
        """The row of that number, then the answers that hold all its words."""
        words, number = _folded(query).split(), query.lower().removeprefix("row").strip()
        rows = [row for row in self.answers if str(row) == number]
        holding = (row for row, a in self.answers.items() if all(w in a.searched for w in words))
        return list(dict.fromkeys([*rows, *sorted(holding)]))


def is_reviewable(result: Result) -> bool:
    return result.is_written and not result.audit and bool(result.scores)


def sheets_of(result: Result) -> Iterator[Sheet]:
    """Doubtful answers first. Any first few of the others are a random sample of them."""
    evaluation, task = result.evaluation, result.definition
    replies = evaluation.outputs(evaluation.stages[0], Generated)
    for prompt in task.prompts:
        own = (each for each in result.items if each.prompt_number == prompt.number)
        answers = [
            Answer(
                render_question(task, prompt, item, True),
                replies[request_name(prompt, item.row)],
                outcome,
            )
            for item, outcome in zip(evaluation.items(Item), own, strict=True)
        ]
        answers = shuffled(answers, result.settings["seed"], "review")
        answers.sort(key=lambda answer: not answer.doubtful)
        name = evaluation.name + (f" prompt {prompt.number}" if prompt.number else "")
        yield Sheet(name, result, {answer.outcome.row: answer for answer in answers})


def card(answer: Answer) -> dict[str, Any]:
    question, outcome = answer.question, answer.outcome

    def spelt_out(value: str) -> str:
        option = question.options.get(value) if question.form == "letter" else None
        return _legible(f"{value}. {option}" if option else value)

    return {
        "passage": _legible(answer.passage),
        "question": _legible(answer.asked),
        "gold": " / ".join(map(spelt_out, question.accepted)),
        "reading": outcome.prediction and spelt_out(outcome.prediction),
        "automatic": bool(outcome.correct),
        "flags": [flag for flag in outcome.flags if flag != "disputed"],  # which is others' news
        "reply": pieces(answer.reply, outcome.span),
    }


def pieces(reply: Generated, span: tuple[int, int] | None) -> list[tuple[str, str]]:
    """The reply, cut here since spans count code points and a browser counts UTF-16 units."""
    start, end = answer_span(reply.text, reply.starts_thinking)
    cuts = [0, start, *(span or (start, start)), end, len(reply.text)]
    kinds = ["thought", "said", "answer", "said", "thought"]
    return [
        (kind, _legible(reply.text[left:right]))
        for kind, (left, right) in zip(kinds, pairwise(cuts), strict=True)
        if left < right
    ]


def _folded(text: str) -> str:
    """Without case or accents."""
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", text.casefold())).replace(
        "’", "'"
    )


def _legible(text: str) -> str:
    return printable(text.replace("\r\n", "\n"))
