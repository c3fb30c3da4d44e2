"""What makes a score doubtful: flagged items, a bias towards one answer, replies hard to read."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import exp

from pagella.core.options import Options
from pagella.core.replies import thinking_notes
from pagella.core.requests import Generated
from pagella.core.task import LM_EVAL, LOGGED, Task
from pagella.linguistics.language import is_known_language
from pagella.results.grades import with_grades
from pagella.results.items import ScoredItem, flag_warnings
from pagella.results.result import Result
from pagella.results.signature import READING_VERSION
from pagella.results.tallies import ByItem, mean_score
from pagella.stats.metric import ACCURACY, AT_LEAST, AT_MOST, CORRECTED, Metric
from pagella.task.items import Question

FLAGS = {
    "truncated": "too long for the model, which read only part of the prompt",
    "unspelt": "with a choice that the model's vocabulary cannot spell, so that choices may tie",
    "undecided": "that the first tokens listed by the server do not decide, counted as wrong",
    "blocked": "blocked by the server's content filter, counted as wrong",
    "cut off": "cut off by --max-tokens, and counted as wrong unless an answer was stated",
    "unreadable": "without a readable answer, counted as wrong; --ask-again or --reader-model "
    "asks for the answer alone, and pagella review shows them",
    "wrong language": "answered in another language than was asked for",
    "no verdict": "on which the judge gave no readable verdict, even when asked again, counted as "
    "the lowest mark, as a tie between two replies, or as the task's rules had marked them",
    "judge truncated": "too long for the judge, which read only part of its prompt",
    "doubtful": "with a doubtful mark, which you can check in pagella review",
    "disputed": "on which the graders disagree, where the majority counts, or in a tie the "
    "automatic mark, until someone settles it in pagella review",
}
_CUT_AND_SCORED = {"cut off": "cut off by --max-tokens, and scored as they stand"}
_UNREADABLE = Metric("unreadable", lower_is_better=True, counts_faults=True)
_CUT_OFF = replace(_UNREADABLE, name="cut_off")
WRONG_LANGUAGE = replace(_UNREADABLE, name="wrong_language")
_FEWEST_QUESTIONS = 10  # that can show a bias
_ONE_ANSWER = 0.9  # the share of them with one and the same answer
_NEGLIGIBLE = 0.001  # as the probability of all of a question's letters together


def flagged(items: Sequence[ScoredItem], reads_answers: bool) -> list[str]:
    return flag_warnings(items, FLAGS if reads_answers else FLAGS | _CUT_AND_SCORED)


def biases(task: Task, questions: Sequence[Question], items: Sequence[ScoredItem]) -> Iterator[str]:
    """Warn where a score says more of the prompt or the answer key than of the model."""
    pairs = list(zip(questions, items, strict=True))
    for form, name in [("letter", "multiple-choice"), ("truth", "true/false")]:
        answers = Counter(item.prediction for question, item in pairs if question.form == form)
        total = answers.total()
        for answer, times in answers.most_common(1):
            if answer and total >= _FEWEST_QUESTIONS and times >= _ONE_ANSWER * total:
                yield (
                    f"The model answers {answer} to {times:,} of {total:,} {name} "
                    "questions, so that score reflects the answer key more than the model."
                )
    lettered = [i.logprobs for question, i in pairs if question.form == "letter" and i.logprobs]
    unlikely = sum(sum(map(exp, logprobs.values())) < _NEGLIGIBLE for logprobs in lettered)
    if len(lettered) >= _FEWEST_QUESTIONS and unlikely > len(lettered) / 2:
        yield (
            f"In {unlikely:,} of {len(lettered):,} questions the letters together have a "
            f"probability under {_NEGLIGIBLE:.1%}, so the model would not begin its reply with "
            "one. Give it the first words with --cue, or use --method written."
        )
    if any(q.item.cells.get(task.passage) and q.passage == (0, 0) for q in questions):
        yield f"The template has no {{{task.passage}}}, so the model never saw the passages."


def with_reading(
    result: Result,
    options: Options,
    by_item: ByItem,
    replies: Sequence[Generated],
    questions: Sequence[Question],
    reads_answers: bool,
) -> Result:
    """Add how many replies were cut off, unreadable or doubtful, and people's grades of them.

    `questions` has one of each prompt.
    """
    budget = options.max_tokens and options.max_tokens + result.evaluation.manifest.room_to_think
    scores, notes = [], thinking_notes(replies, budget)
    if reads_answers:
        corrected = ACCURACY.with_variant(CORRECTED)
        accuracy = corrected if corrected.name in result.definition.metrics else ACCURACY
        least = mean_score(accuracy.with_variant(AT_LEAST), by_item, _is_surely_right)
        most = mean_score(accuracy.with_variant(AT_MOST), by_item, _may_be_right)
        scores += [least, most, mean_score(_UNREADABLE, by_item, lambda i: "unreadable" in i.flags)]
        notes += [
            f"{bound.name} is the accuracy if every doubtful or unreadable reply were {outcome}."
            for bound, outcome in [(least, "wrong"), (most, "right")]
            if not result.says_nothing(bound)
        ]
    if not result.evaluation.manifest.is_of_logs:  # which do not say
        scores.append(mean_score(_CUT_OFF, by_item, lambda item: "cut off" in item.flags))
    task = result.definition
    if task.scorer not in (LOGGED, LM_EVAL) and is_known_language(task.language):
        scores.append(mean_score(WRONG_LANGUAGE, by_item, lambda i: "wrong language" in i.flags))
    if any(map(_hides_its_choices, questions)):
        notes.append("The prompt does not list the answers that a reply is read for.")
    result = replace(
        result,
        scores=[*result.scores, *scores],
        notes=[*result.notes, *notes],
        signed={"reading": READING_VERSION},
    )
    return with_grades(result, [item for items in by_item for item in items], options.seed)


def _is_surely_right(item: ScoredItem) -> bool:
    return bool(item.correct) and not item.doubtful


def _may_be_right(item: ScoredItem) -> bool:
    return bool(item.correct) or not item.prediction or item.doubtful


def _hides_its_choices(question: Question) -> bool:
    shown = (question.text + question.reply).casefold()
    return question.form == "choice" and any(c.casefold() not in shown for c in question.choices)
