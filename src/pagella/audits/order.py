"""The order audit: each multiple-choice question under every rotation of its options."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import fsum
from statistics import fmean

import numpy as np

from pagella.audits import variants
from pagella.core.digests import digest
from pagella.core.errors import InputError, rows_warning
from pagella.core.options import Options
from pagella.core.requests import Capabilities
from pagella.core.task import Task
from pagella.data.dataset import Dataset
from pagella.results.items import ScoredItem
from pagella.results.prompts import merged_warnings
from pagella.results.result import Result
from pagella.results.tallies import mean_score, tally_of_marks
from pagella.scorers.choice import likeliest
from pagella.stats.metric import Metric
from pagella.stats.scores import Reference, Score
from pagella.stats.tally import Tally
from pagella.store.evaluation import Evaluation
from pagella.task.items import Item, Question
from pagella.task.plan import Plan, options_for_model
from pagella.task.read import Data
from pagella.task.read import read as read_task
from pagella.task.templates import Span

_NOTES = (
    "order_debiased_accuracy takes the option that does best over all rotations, in which each "
    "option has each letter once. order_mean_accuracy is the mean over the rotations, and "
    "order_always_right the share of questions answered rightly in every one.",
    "Rotation 0 is the published order, and rotation k moves each option k letters on. A model "
    "with no taste in letters would choose each as often as the column 'no preference' says.",
)
_OPTION = r"(?:rispost[ae]|opzion[ei]|alternativ[ae]|scelt[ae]|answers?|options?)"
_ELSEWHERE = r"(?:precedenti|seguenti|successive|suddett[ei]|sopra\w{0,9}|altr[ei]|quest[ei]|above)"
_QUANTIFIER = r"(?:nessun[ao]?|tutt[ei]|entramb[ei]|ambedue|none|all|both)"
_VERDICT = r"(?:corrett|esatt|giust|ver|fals|errat|sbagliat|valid)[aeio]"
_ABOUT_OTHERS = re.compile(
    # Tutte le risposte sono corrette
    rf"\b{_QUANTIFIER}\b(?: \w+){{0,4}} {_OPTION}\b"
    # Nessuna delle precedenti, but not: tutti gli altri leoni
    rf"|\b{_QUANTIFIER}\b(?: \w+){{0,4}} {_ELSEWHERE}(?:$| (?:è|sono|indicat|elencat|propost))"
    # Sono tutte vere; entrambe
    rf"|^(?:sono )?{_QUANTIFIER}(?: e \w+)?(?: è| sono)? {_VERDICT}$"
    r"|^(?:entramb[ei]|ambedue|tutt[ei] e (?:due|tre|quattro)|nessun[ao] de(?:lle|i) (?:due|tre))$"
    # La risposta precedente; le prime due
    rf"|\b{_OPTION} (?:precedent|seguent|successiv)[aei]\b|\b(?:prim|ultim)[ae](?: \w+)? {_OPTION}"
    r"|^(?:solo )?le (?:prime|ultime) (?:due|tre)\b|^come sopra\b"
)
_NAMED_LETTER = re.compile(rf"\b(?i:{_OPTION}) (?:\(?([A-Z])\b|\(?([a-z])\))")
# All that stands around the letters in `sia la A che la C` or `A e B sono corrette`.
_AROUND_LETTERS = re.compile(
    rf"e|ed|o|oppure|sia|che|né|ma|non|solo|soltanto|anche|la|le|l|è|sono|and|or|only|{_VERDICT}"
    rf"|{_QUANTIFIER}|{_OPTION}"
)
_NEW_LINE = re.compile(r"\n\S")  # a wrapped option goes on indented


def read(task: Task, data: Data, options: Options) -> Dataset[Item]:
    if task.kind != "choice":
        raise InputError(f"There is no order audit of {task.name}, which has no options to move.")
    variants.require_one_prompt(task)
    dataset = read_task(task, data, options)
    movable, fixed = [], defaultdict(list)
    for item in dataset.items:
        if reason := obstacle(variants.render(task, item, options)):
            fixed[reason].append(item.row)
        else:
            movable.append(item)
    left_out = [rows_warning(f"left out: {reason}", rows) for reason, rows in fixed.items()]
    if not movable:
        problem = f"{dataset.source.name} has no question whose options can be moved."
        raise InputError(" ".join([problem, *left_out]))
    return replace(dataset, items=movable, warnings=[*dataset.warnings, *left_out])


def plan(task: Task, dataset: Dataset[Item], options: Options, model: Capabilities) -> Plan:
    options = options_for_model(task, dataset, options, model)
    questions = [variants.render(task, item, options) for item in dataset.items]
    return variants.plan_variants(task, dataset, options, _rotations(questions))


def _rotations(questions: Sequence[Question]) -> Iterator[variants.Variant]:
    """Yield the questions under each rotation. One has as many rotations as options."""
    for steps in range(max(len(question.options) for question in questions)):
        turning = (question for question in questions if steps < len(question.options))
        yield {f"{steps}/{question.item.row}": rotated(question, steps) for question in turning}


def _is_right_debiased(question: Question, answers: Sequence[ScoredItem], seed: int) -> bool:
    """Choose the option with the highest sum of log-probabilities, or most written answers."""

    def support(option: str) -> Iterator[float]:
        for steps, item in enumerate(answers):
            letter = moved(option, steps, question)
            yield item.logprobs[letter] if item.logprobs else item.prediction == letter

    if not any(item.prediction for item in answers):
        return False
    totals = {option: fsum(support(option)) for option in question.options}
    return likeliest(totals, "drawn", seed, question.key) == question.gold


def result(evaluation: Evaluation) -> Result:
    options = evaluation.options
    questions = [variants.render(evaluation.task, item, options) for item in evaluation.items(Item)]
    rotations = [variants.variant_result(evaluation, variant) for variant in _rotations(questions)]
    by_row = defaultdict(list)
    for item in (item for rotation in rotations for item in rotation.items):
        by_row[item.row].append(item)
    answers = [by_row[question.item.row] for question in questions]  # one for each rotation

    def tally(name: str, marks: Iterable[float]) -> Tally:
        return tally_of_marks(Metric(name), answers, np.fromiter(marks, float))

    debiased = map(partial(_is_right_debiased, seed=options.seed), questions, answers)
    tallies = [
        tally("order_debiased_accuracy", debiased),
        tally("order_mean_accuracy", (fmean(bool(i.correct) for i in items) for items in answers)),
        tally("order_always_right", (all(i.correct for i in items) for items in answers)),
    ]
    scores = [Score(t.metric, t.estimate()) for t in tallies]
    for steps, rotation in enumerate(rotations):
        accuracy = mean_score(Metric("order_accuracy"), rotation.by_item, lambda i: bool(i.correct))
        scores.append(replace(accuracy, slice={"rotation": steps}))
    letters = sorted({letter for question in questions for letter in question.choices})
    for letter in letters:
        shares = (fmean(item.prediction == letter for item in items) for items in answers)
        preference = tally("letter_preference", shares)
        scores.append(Score(preference.metric, preference.estimate(), {"letter": letter}))
    return Result(
        evaluation,
        scores,
        items=[
            replace(item, key=f"{item.key}/{steps}", slice={**item.slice, "rotation": steps})
            for items in answers
            for steps, item in enumerate(items)
        ],
        references=list(_baselines(questions, letters)),
        warnings=merged_warnings("rotation", dict(enumerate(rotations))),
        notes=_NOTES,
        signed=rotations[0].signed,
        tallies=tallies,
    )


def _baselines(questions: Sequence[Question], letters: Sequence[str]) -> Iterator[Reference]:
    counts = [len(question.options) for question in questions]
    for metric in ("order_debiased_accuracy", "order_mean_accuracy"):
        yield Reference("chance", "baseline", metric, fmean(1 / count for count in counts))
    for position, letter in enumerate(letters):
        even = fmean((position < count) / count for count in counts)
        yield Reference("no preference", "baseline", "letter_preference", even, {"letter": letter})


def obstacle(question: Question) -> str | None:
    """Say why the question's options cannot be moved, if they cannot."""
    options = question.options
    if question.form != "letter" or not options:
        return "no lettered options"
    if question.gold not in options:
        return "the gold is not among the printed options"
    *others, last = options.values()
    if _NEW_LINE.search(last) and not any(map(_NEW_LINE.search, others)):
        return "other text may follow the last option"
    if list(question.option_spans) != sorted(question.option_spans):
        return "the options are not printed in the order of their letters"
    full_text = question.text + question.reply
    stem = full_text[question.stem[0] : question.option_spans[0][0]].rsplit("\n", 1)[0]
    if _names_a_letter(stem, options):
        return "the question names an option's letter"
    if any(_is_about_others(option, options) for option in options.values()):
        return "an option refers to other options"
    return None


def rotated(question: Question, steps: int) -> Question:
    """Move each option `steps` letters on, and the last ones round to A. The layout stays."""
    if not steps:
        return question
    full_text, spans = _rotate_spans(question.text + question.reply, question.option_spans, steps)
    item, gold = question.item, moved(question.gold, steps, question)
    key = digest(question.key, steps)
    if item.form:  # an exam's key is that of the same question in any file
        rotated_cell = _rotate_spans(item.cells["question"], item.option_spans, steps)[0]
        key = digest(item.cells["passage"], rotated_cell, gold)
    text, reply = full_text[: len(question.text)], full_text[len(question.text) :]
    # Where the longest cell stands in for the passage, it may be an option.
    passage = question.passage if question.passage not in question.option_spans else (0, 0)
    question = replace(question, key=key[:16], text=text, reply=reply, gold=gold)
    return replace(question, option_spans=spans, passage=passage)


def moved(letter: str, steps: int, question: Question) -> str:
    letters = list(question.options)
    return letters[(letters.index(letter) + steps) % len(letters)]


def _rotate_spans(text: str, spans: Sequence[Span], steps: int) -> tuple[str, tuple[Span, ...]]:
    result, new_spans, done = "", [], 0
    for position, (start, end) in enumerate(spans):
        option = text[slice(*spans[(position - steps) % len(spans)])]
        result += text[done:start] + option
        new_spans.append((len(result) - len(option), len(result)))
        done = end
    return result + text[done:], tuple(new_spans)


def _is_about_others(option: str, letters: Collection[str]) -> bool:
    words = re.findall(r"\w+", option.casefold())
    if _ABOUT_OTHERS.search(" ".join(words)) or _names_a_letter(option, letters):
        return True
    # `a + b` is a formula, and a lone `B` is a point or a vitamin.
    named = [word for word in words if not _AROUND_LETTERS.fullmatch(word)]
    is_a_phrase = len(words) > 1 and re.fullmatch(r"[\w\s,.;()'’]+", option)
    return bool(is_a_phrase and named and all(word.upper() in letters for word in named))


def _names_a_letter(text: str, letters: Collection[str]) -> bool:
    return any((upper or lower).upper() in letters for upper, lower in _NAMED_LETTER.findall(text))
