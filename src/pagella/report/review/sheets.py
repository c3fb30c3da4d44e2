"""What a grader is shown of a written exam, and in which order."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any

from pagella.core.digests import shuffled
from pagella.core.grades import Grade, add_grade, current_grades, reply_checksum
from pagella.core.replies import answer_span
from pagella.core.requests import Generated
from pagella.core.results import Result
from pagella.core.scores import Outcome
from pagella.exams import SUITE
from pagella.exams.prompts import STAGE
from pagella.exams.question import Question
from pagella.report.wording import printable


@dataclass(frozen=True)
class Answer:
    question: Question
    reply: Generated
    outcome: Outcome

    @property
    def doubtful(self) -> bool:
        return bool(self.outcome.details["doubtful"])


@dataclass(frozen=True)
class Sheet:
    result: Result
    answers: Mapping[int, Answer]  # by row, in the order they are shown

    def grades(self) -> list[Grade]:
        """Read afresh, since another tab or another process may be grading too."""
        evaluation = self.result.evaluation
        return current_grades(evaluation.grades, evaluation.records(STAGE, Generated))

    def grade(self, row: int, correct: bool | None, grader: str) -> None:
        reply = reply_checksum(self.answers[row].reply)
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        add_grade(self.result.evaluation.grades, Grade(row, reply, correct, grader, now))


def is_written(result: Result) -> bool:
    return result.suite == SUITE.name and result.settings["method"] == "written"


def sheet_of(result: Result) -> Sheet:
    """Doubtful answers first. Any first few of the others are a random sample of them."""
    evaluation = result.evaluation
    replies = evaluation.records(STAGE, Generated)
    outcomes = {outcome.row: outcome for outcome in result.assessment.outcomes}
    answers = [Answer(q, replies[str(q.row)], outcomes[q.row]) for q in evaluation.items(Question)]
    answers = shuffled(answers, result.settings["seed"], "review")
    answers.sort(key=lambda answer: not answer.doubtful)
    return Sheet(result, {answer.question.row: answer for answer in answers})


def card(answer: Answer) -> dict[str, Any]:
    question, outcome = answer.question, answer.outcome
    listed = [f"- {choice}" for choice in question.choices if question.kind == "choice"]

    def spelt_out(value: str) -> str:
        option = question.options.get(value) if question.kind == "letter" else None
        return _legible(f"{value}. {option}" if option else value)

    return {
        "passage": _legible(question.passage),
        "question": _legible("\n".join([question.text, *listed])),
        "gold": " / ".join(map(spelt_out, question.accepted or [question.gold])),
        "reading": outcome.prediction and spelt_out(outcome.prediction),
        "automatic": bool(outcome.correct),
        "flags": outcome.flags,
        "reply": pieces(answer.reply, outcome.details["span"]),
    }


def pieces(reply: Generated, span: list[int] | None) -> list[tuple[str, str]]:
    """The reply, cut here since spans count code points and a browser counts UTF-16 units."""
    start, end = answer_span(reply.text, reply.starts_thinking)
    cuts = [0, start, *(span or (start, start)), end, len(reply.text)]
    kinds = ["thought", "said", "answer", "said", "thought"]
    return [
        (kind, _legible(reply.text[left:right]))
        for kind, (left, right) in zip(kinds, pairwise(cuts), strict=True)
        if left < right
    ]


def _legible(text: str) -> str:
    return printable(text.replace("\r\n", "\n"))
