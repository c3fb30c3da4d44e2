"""Accuracy of written replies: read the final answer out of each, and compare it with the gold."""

from collections.abc import Sequence
from dataclasses import replace

from pagella import italian
from pagella.core.replies import answer_span
from pagella.core.requests import Generated
from pagella.results.items import ItemScore
from pagella.scorers.base import Sample, Scorer
from pagella.stats.metric import ACCURACY, Metric
from pagella.task.golds import asks_yes_or_no, is_about_spelling, truth_value
from pagella.task.items import Question


class AnswerScorer(Scorer):
    metrics: Sequence[Metric] = (ACCURACY,)
    reads_answers = True

    def score(self, sample: Sample) -> ItemScore:
        question, reply = sample.question, sample.output
        assert isinstance(reply, Generated)
        reading = read_output(question, reply)
        answers = [reading.answer, *reading.alternatives]
        # The reader takes one sentence, and a gold may have several.
        is_verbatim = question.form == "words" and sample.reply.strip() in question.accepted
        right = [answer for answer in answers if is_right(question, answer)]
        right += [sample.reply.strip()] if is_verbatim else []
        prediction = right[0] if right and question.form == "words" else reading.answer
        is_unreadable = prediction is None and not reply.cut_off and not reply.blocked
        return ItemScore(
            {ACCURACY.name: float(bool(right))},
            bool(right),
            prediction,
            doubtful=reading.doubtful or reply.cut_off or _is_hard_to_compare(question),
            span=reading.span,
            flags=("unreadable",) if is_unreadable else (),
        )


def read_output(question: Question, reply: Generated) -> italian.Reading:
    """Read the answer that follows any thought. Its span is in the whole reply."""
    start, end = answer_span(reply.text, reply.starts_thinking)
    reading = read_answer(question, reply.text[start:end])
    if reply.cut_off and reading.doubtful:  # a step on the way is not an answer
        return italian.Reading(None, None, True)
    span = reading.span and (start + reading.span[0], start + reading.span[1])
    return replace(reading, span=span)


def read_answer(question: Question, reply: str) -> italian.Reading:
    """Read the answer in a reply. The reader gets what the model was shown, and never the gold."""
    match question.form:
        case "letter":
            options = question.options or dict.fromkeys(question.choices, "")
            return italian.read_letter(reply, options)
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
    spelling = is_about_spelling(question.text[slice(*question.stem)])
    return any(italian.same_words(answer, gold, spelling=spelling) for gold in question.accepted)


def _is_hard_to_compare(question: Question) -> bool:
    if question.form == "number":
        return any(map(italian.ambiguous_number, question.accepted))
    return question.form == "words"  # a right answer may be put in other words
