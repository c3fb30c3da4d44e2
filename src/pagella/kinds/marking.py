"""Marking one question: from the model's raw output to right or wrong."""

from collections.abc import Mapping
from dataclasses import replace
from math import exp, inf
from typing import Any, Literal

from pagella import italian
from pagella.core.digests import draw
from pagella.core.replies import answer_span, spoken
from pagella.core.requests import Filled, Generated, Scored
from pagella.stats.paper_matcher import paper_matches
from pagella.stats.scores import Outcome
from pagella.store.grades import Verdicts
from pagella.task.golds import asks_yes_or_no, is_about_spelling, truth_value
from pagella.task.items import Question

Ties = Literal["drawn", "first"]


def likeliest(values: Mapping[str, float], ties: Ties, seed: int, key: str) -> str:
    """A tie is best drawn by lot, since the first choice is often the gold."""
    highest = max(values.values())
    tied = [choice for choice, value in values.items() if value == highest]
    if len(tied) == 1 or ties == "first":
        return tied[0]
    return sorted(tied)[draw(seed, "tie", key) % len(tied)]


def mark_likelihood(question: Question, scored: Scored, ties: Ties, seed: int) -> Outcome:
    logprobs = dict(zip(question.choices, scored.logprobs, strict=True))
    per_character = {choice: value / len(choice) for choice, value in logprobs.items()}
    prediction, normalised = (
        None if is_undecided(scored) else likeliest(values, ties, seed, question.key)
        for values in (logprobs, per_character)
    )
    right = question.accepted if question.form == "letter" else (question.gold,)
    right = () if question.shadowed else right
    return _outcome(
        question,
        scored.prompt,
        prediction=prediction,
        correct=prediction in right,
        logprobs=logprobs,
        flags=flags_of(scored),
        details={
            "prediction_norm": normalised,
            "correct_norm": normalised in right,
            "gold_probability": 0.0 if prediction is None else _share_of(question.gold, logprobs),
        },
    )


def _share_of(gold: str, logprobs: Mapping[str, float]) -> float:
    top = max(logprobs.values())
    return exp(logprobs.get(gold, -inf) - top) / sum(exp(each - top) for each in logprobs.values())


def flags_of(output: Scored | Filled) -> tuple[str, ...]:
    names = ("truncated", "unspelt", "undecided", "blocked")
    return tuple(name for name in names if getattr(output, name, False))


def is_undecided(output: Scored | Filled) -> bool:
    return isinstance(output, Scored) and (output.undecided or output.blocked)


def mark_written(question: Question, reply: Generated, verdicts: Verdicts | None) -> Outcome:
    reading, verdicts = reading_of(question, reply), verdicts or Verdicts()
    flags = {
        "unreadable": reading.answer is None and not reply.cut_off and not reply.blocked,
        "blocked": reply.blocked,
        "cut off": reply.cut_off,
        "truncated": reply.truncated,
        "disputed": verdicts.differ and not verdicts.settlement,
    }
    details: dict[str, Any] = {
        "span": reading.span and list(reading.span),
        "doubtful": reading.doubtful or reply.cut_off or _hard_to_compare(question),
    }
    if form := question.item.form:  # the matcher knew letters, true/false, numbers and words
        known = "words" if form == "choice" else form
        details["correct_paper_matcher"] = paper_matches(spoken(reply), question.gold, known)
    grade = verdicts.counted
    details |= {"correct_reviewed": grade and grade.correct, "grader": grade and grade.grader}
    if verdicts.grades or verdicts.settlement:
        details["grades"] = {name: each.correct for name, each in sorted(verdicts.grades.items())}
        details["settled"] = verdicts.settlement is not None
    return _outcome(
        question,
        reply.prompt,
        prediction=reading.answer,
        correct=any(is_right(question, each) for each in (reading.answer, *reading.alternatives)),
        response=reply.text,
        flags=tuple(flag for flag, raised in flags.items() if raised),
        details=details,
    )


def reading_of(question: Question, reply: Generated) -> italian.Reading:
    """With its span in the whole reply, thought included."""
    start, end = answer_span(reply.text, reply.starts_thinking)
    reading = read_reply(question, reply.text[start:end])
    if reply.cut_off and reading.doubtful:  # a step on the way is not an answer
        return italian.Reading(None, None, True)
    return replace(
        reading, span=reading.span and (start + reading.span[0], start + reading.span[1])
    )


def read_reply(question: Question, reply: str) -> italian.Reading:
    """The reader gets what the model was shown, and never the gold."""
    match question.form:
        case "letter":
            return italian.read_letter(
                reply, question.options or dict.fromkeys(question.choices, "")
            )
        case "truth":
            return italian.read_truth(reply)
        case "choice":
            return italian.read_choice(reply, question.choices)
        case "number":
            return italian.read_number(reply)
    if asks_yes_or_no(question.accepted):
        reading = italian.read_choice(reply, ("sì", "no"))
        if reading.answer:
            return reading
    return italian.read_words(reply)


def shown_choices(question: Question) -> tuple[str, ...]:
    """Those that a writer chooses from. A number's distractors are not shown."""
    if question.form == "truth":
        return "vero", "falso"
    return () if question.form == "number" else tuple(question.options) or question.choices


def is_right(question: Question, answer: str | None) -> bool:
    if answer is None:
        return False
    if question.form == "number":
        numbers = (italian.plain_number(gold) or gold for gold in question.accepted)
        return any(italian.same_number(answer, gold) for gold in numbers)
    if question.form == "truth":
        return answer in map(truth_value, question.accepted)
    if question.form != "words":
        return answer in question.accepted
    spelling = is_about_spelling(question.text[slice(*question.own)])
    return any(italian.same_words(answer, gold, spelling=spelling) for gold in question.accepted)


def _hard_to_compare(question: Question) -> bool:
    if question.form == "number":
        return any(map(italian.ambiguous_number, question.accepted))
    return question.form == "words"  # a right answer may be put in other words


def _outcome(question: Question, prompt: str, **marks: Any) -> Outcome:
    item, key = question.item, question.key
    group = item.group or f"alone {key}"
    if item.pictures:
        marks["details"]["pictures"] = list(item.pictures)
    return Outcome(item.row, key, group, prompt, question.gold, slice=item.slice, **marks)
