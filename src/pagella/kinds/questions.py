"""Scoring the kinds choice and text, whose scores are means of a mark for each question."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import exp
from statistics import fmean
from typing import Any

from pagella.core.digests import digest
from pagella.core.errors import PagellaError
from pagella.core.replies import reading_version, spoken, thinking_notes
from pagella.core.requests import Generated, Scored
from pagella.core.task import Task
from pagella.kinds import graders, own_metrics
from pagella.kinds.marking import is_right, mark_likelihood, mark_written, shown_choices
from pagella.kinds.result import Result
from pagella.kinds.second_reading import second_answer, second_outputs
from pagella.stats.intervals import proportion
from pagella.stats.scores import REVIEWED, Estimate, Outcome, Reference, Score, Slice, flag_warnings
from pagella.stats.tally import Tally
from pagella.store.evaluation import Evaluation
from pagella.store.grades import current_grades, graded
from pagella.task.golds import asks_yes_or_no
from pagella.task.items import Question
from pagella.task.settings import PromptSettings

Measure = Callable[[Outcome], float]
ByItem = Sequence[Sequence[Outcome]]  # each item's outcome under every prompt
FLAGS = {
    "truncated": "too long for the model, which read only part of the prompt",
    "unspelt": "with a choice that the model's vocabulary cannot spell, so that choices may tie",
    "undecided": "that the first tokens listed by the server do not decide, counted as wrong",
    "blocked": "blocked by the server's content filter, counted as wrong",
    "cut off": "cut off by --max-tokens, and counted as wrong unless an answer was stated",
    "unreadable": "without a readable answer, counted as wrong; --ask-again or --reader-model "
    "asks for the answer alone, and pagella review shows them",
    "disputed": "on which the graders disagree, where the majority counts, or in a tie the "
    "automatic mark, until someone settles it in pagella review",
}
_UNREAD_FLAGS = FLAGS | {"cut off": "cut off by --max-tokens, and scored as they stand"}
_IN_DETAILS = {"accuracy_norm": "correct_norm", "accuracy_paper_matcher": "correct_paper_matcher"}
_ONE_ANSWER = 0.9  # of at least ten lettered or true/false questions
_NEGLIGIBLE = 0.001  # as the probability of all of a question's letters together


@dataclass(frozen=True)
class Marked:
    """The questions of one prompt, each with its outcome."""

    questions: Sequence[Question]
    outcomes: Sequence[Outcome]
    replies: Sequence[Generated] = ()


def mark(evaluation: Evaluation, settings: PromptSettings, named: Mapping[str, Question]) -> Marked:
    task, stage, questions = evaluation.task, evaluation.stages[0], list(named.values())
    if not settings.is_written:
        scored = evaluation.outputs(stage, Scored)
        check_choices(evaluation, Scored, {name: q.continuations for name, q in named.items()})
        outcomes = [
            mark_likelihood(q, scored[name], task.ties, settings.seed) for name, q in named.items()
        ]
        pairs = zip(outcomes, questions, strict=True)
        return Marked(questions, [own_metrics.with_marks(task, *pair, None) for pair in pairs])
    replies, again = evaluation.outputs(stage, Generated), second_outputs(evaluation)
    grades, outcomes = current_grades(evaluation.folder.parent), []
    for name, question in named.items():
        reply = replies[name]
        given = grades.get(graded(question.key, question.gold, reply.text))
        outcome = mark_written(question, reply, given)
        if again is not None:
            outcome = _with_second_answer(outcome, question, again.get(name), settings.seed)
        outcomes.append(own_metrics.with_marks(task, outcome, question, reply))
    return Marked(questions, outcomes, [replies[name] for name in named])


def check_choices(
    evaluation: Evaluation, kind: type[Any], asked: Mapping[str, Sequence[str]]
) -> None:
    """Scores go with choices by position, so a record must be of the choices that it is read as."""
    stage = evaluation.stages[0]
    for name, record in evaluation.records(stage, kind).items():
        if record.choices and record.choices != asked.get(name, record.choices):
            raise PagellaError(
                f"The record of item {name} in {evaluation.folder} has other choices than the "
                "item: delete that folder, and run its command again."
            )


def summarise(evaluation: Evaluation, settings: PromptSettings, marked: Sequence[Marked]) -> Result:
    """The scores of one prompt, or their mean over several."""
    task = evaluation.task
    by_item = list(zip(*(each.outcomes for each in marked), strict=True))
    outcomes = [outcome for own in by_item for outcome in own]
    measures = {name: _measure(task, name) for name in task.metrics}
    if settings.is_written:
        headline, *others = measures.items()
        measures = dict([headline, *other_readings(outcomes).items(), *others])
    slices = _slices(marked[0].questions)
    tallies = [_tally(task, metric, measure, by_item) for metric, measure in measures.items()]
    scores = [
        Score(tally.metric, tally.on(rows).estimate(settings.seed), place)
        for place, rows in slices
        for tally in tallies
    ]
    is_read = "accuracy" in task.metrics or task.kind == "choice"
    result = Result(
        evaluation,
        scores,
        outcomes,
        references=list(_baselines(task, marked, slices, settings)),
        warnings=[
            *flag_warnings(outcomes, FLAGS if is_read else _UNREAD_FLAGS),
            *_answer_biases(task, marked),
        ],
        notes=own_metrics.notes(task),
        tallies=[replace(t, on_request=t.metric == "accuracy_paper_matcher") for t in tallies],
        metrics_version=2 if _script_passed_over_a_thought(marked) else 1,
    )
    return with_reading(result, settings, marked, is_read) if settings.is_written else result


def with_reading(
    result: Result, settings: PromptSettings, marked: Sequence[Marked], is_read: bool = True
) -> Result:
    """What a written result adds: how much of it hangs on the reading of the replies."""
    by_item = list(zip(*(each.outcomes for each in marked), strict=True))
    outcomes = [outcome for own in by_item for outcome in own]
    read = "accuracy_corrected" if "accuracy_corrected" in result.definition.metrics else "accuracy"
    measures: dict[str, Measure] = {
        f"{read}_at_least": lambda o: bool(o.correct) and not o.details["doubtful"],
        f"{read}_at_most": lambda o: bool(o.correct) or not o.prediction or o.details["doubtful"],
        "unreadable": lambda o: "unreadable" in o.flags,
    }
    measures = (measures if is_read else {}) | {"cut_off": lambda o: "cut off" in o.flags}
    scores = [Score(metric, share(measure, by_item)) for metric, measure in measures.items()]
    replies = [reply for each in marked for reply in each.replies]
    budget = settings.max_tokens and settings.max_tokens + result.evaluation.manifest.room_to_think
    notes = thinking_notes(replies, budget)
    if is_read and scores[0].estimate.value != scores[1].estimate.value:
        notes.append(
            f"{read}_at_least and {read}_at_most are the accuracy if every doubtful or "
            "unreadable reply were wrong, or right."
        )
    if any(_hides_its_choices(each.questions[0]) for each in marked):
        notes.append("The prompt does not list the answers that a reply is read for.")
    is_yes_or_no = any(_is_yes_or_no(question) for each in marked for question in each.questions)
    scorers: dict[str, str | int] = {"reading": 3 if is_yes_or_no else reading_version(replies)}
    if reviewed := list(filter(is_reviewed, outcomes)):
        scores.append(Score("reviewed", Estimate(len(reviewed) / len(outcomes), len(outcomes))))
        # The doubtful answers were chosen for being hard, so they say nothing of the others.
        for name, doubtful in [("doubtful", True), ("others", False)]:
            part = [[each] for each in reviewed if each.details["doubtful"] == doubtful]
            agreement = share(lambda outcome: outcome.correct == after_review(outcome), part)
            scores.append(Score("agreement", agreement, {"answers": name}))
        scorers["grades"] = digest([each.details["correct_reviewed"] for each in outcomes])[:8]
        if several := list(graders.scores(reviewed, settings.seed)):
            scores += several
            notes += graders.notes(several)
            scorers["graders"] = digest([each.details.get("grades") for each in outcomes])[:8]
    return replace(
        result, scores=[*result.scores, *scores], notes=[*result.notes, *notes], scorers=scorers
    )


def other_readings(outcomes: Sequence[Outcome]) -> dict[str, Measure]:
    """Accuracy where a model or a person read what the rules could not."""
    measures: dict[str, Measure] = {}
    if any(map(is_reviewed, outcomes)):
        measures[REVIEWED] = after_review
    if "correct_asked_again" in outcomes[0].details:
        measures["accuracy_asked_again"] = lambda outcome: outcome.details["correct_asked_again"]
    return measures


def share(measure: Measure, by_item: ByItem) -> Estimate:
    return proportion(_marks(measure, by_item), [own[0].group for own in by_item])


def _marks(measure: Measure, by_item: ByItem) -> list[float]:
    """An item counts once, by its mean over the prompts."""
    return [sum(map(measure, own)) / len(own) for own in by_item]


def _with_second_answer(
    outcome: Outcome, question: Question, output: Scored | Generated | None, seed: int
) -> Outcome:
    answer = second_answer(question, output, seed) if output else None
    details = {
        "prediction_asked_again": answer or outcome.prediction,
        "correct_asked_again": is_right(question, answer) if answer else outcome.correct,
    }
    return replace(outcome, details={**outcome.details, **details})


def _measure(task: Task, metric: str) -> Measure:
    if metric in own_metrics.scorer_metrics(task):
        return lambda outcome: outcome.details[metric]
    if metric == "accuracy":
        return lambda outcome: bool(outcome.correct)
    return lambda outcome: outcome.details[_IN_DETAILS.get(metric, metric)]


def _tally(task: Task, metric: str, measure: Measure, by_item: ByItem) -> Tally:
    first = [own[0] for own in by_item]
    if metric not in own_metrics.counted_metrics(task):
        return Tally.of_mean(metric, first, _marks(measure, by_item))
    keys, groups = [each.key for each in first], [each.group for each in first]
    return Tally(metric, keys, groups, *own_metrics.counts_of(task, metric, by_item))


def is_reviewed(outcome: Outcome) -> bool:
    return "grades" in outcome.details


def after_review(outcome: Outcome) -> bool:
    """People's verdict where they have one, and the automatic mark elsewhere."""
    grade = outcome.details["correct_reviewed"]
    return bool(outcome.correct if grade is None else grade)


def _slices(questions: Sequence[Question]) -> list[tuple[Slice, Sequence[int]]]:
    whole: tuple[Slice, Sequence[int]] = {}, range(len(questions))
    return [whole, *slices_of([question.item.slice for question in questions])]


def slices_of(places: Sequence[Slice]) -> Iterator[tuple[Slice, Sequence[int]]]:
    """Each value of each thing that items are sliced by, with the positions that have it."""
    members: defaultdict[str, defaultdict[str | int, list[int]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for position, place in enumerate(places):
        for name, value in place.items():
            members[name][value].append(position)
    for name, by_value in members.items():
        for value in sorted(by_value, key=lambda value: (isinstance(value, str), value)):
            yield {name: value}, by_value[value]


def _baselines(
    task: Task,
    marked: Sequence[Marked],
    slices: Sequence[tuple[Slice, Sequence[int]]],
    settings: PromptSettings,
) -> Iterator[Reference]:
    if task.kind == "text":
        return
    questions = marked[0].questions
    yield from own_metrics.chance_baselines(task, questions)
    if not (metric := next((name for name in task.metrics if name.startswith("accuracy")), None)):
        return
    counts = [len(shown_choices(q) if settings.is_written else q.choices) for q in questions]
    chances = [count and 1 / count for count in counts]
    for place, members in slices:
        yield Reference("chance", "baseline", metric, fmean(chances[i] for i in members), place)
    # Guessing the commonest letter and the commonest of vero and falso, and at random elsewhere.
    golds = [Counter(q.gold for q in questions if q.form == form) for form in ("letter", "truth")]
    right: float = sum(max(each.values(), default=0) for each in golds)
    pairs = zip(questions, chances, strict=True)
    right += sum(chance for q, chance in pairs if q.form not in ("letter", "truth"))
    if questions[0].item.form or any(golds):
        yield Reference("majority", "baseline", metric, right / len(questions))


def _answer_biases(task: Task, marked: Sequence[Marked]) -> Iterator[str]:
    asked = [pair for each in marked for pair in zip(each.questions, each.outcomes, strict=True)]
    for form, name in [("letter", "multiple-choice"), ("truth", "true/false")]:
        given = Counter(outcome.prediction for question, outcome in asked if question.form == form)
        for answer, times in given.most_common(1):
            if answer and given.total() >= 10 and times >= _ONE_ANSWER * given.total():
                yield (
                    f"The model answers {answer} to {times:,} of {given.total():,} {name} "
                    "questions, so that score reflects the answer key more than the model."
                )
    lettered = [o.logprobs for q, o in asked if q.form == "letter" and o.logprobs]
    unlikely = sum(sum(map(exp, each.values())) < _NEGLIGIBLE for each in lettered)
    if len(lettered) >= 10 and unlikely > len(lettered) / 2:
        yield (
            f"In {unlikely:,} of {len(lettered):,} questions the letters together have a "
            f"probability under {_NEGLIGIBLE:.1%}, so the model would not begin its reply with "
            "one. Give it the first words with --cue, or use --method written."
        )
    if any(q.item.cells.get(task.passage) and q.passage == (0, 0) for q, _ in asked):
        yield f"The template has no {{{task.passage}}}, so the model never saw the passages."


def _script_passed_over_a_thought(marked: Sequence[Marked]) -> bool:
    is_scripted = "prediction_script" in marked[0].outcomes[0].details
    return is_scripted and any(
        spoken(r).strip() != r.text.strip() for m in marked for r in m.replies
    )


def _is_yes_or_no(question: Question) -> bool:
    """Version 3 of the reading takes `Sì` for `SI`."""
    if question.form == "words":
        return asks_yes_or_no(question.accepted)
    return any(
        text.casefold() in ("si", "si'") for text in (*question.choices, *question.options.values())
    )


def _hides_its_choices(question: Question) -> bool:
    shown = (question.text + question.reply).casefold()
    return question.form == "choice" and any(c.casefold() not in shown for c in question.choices)
