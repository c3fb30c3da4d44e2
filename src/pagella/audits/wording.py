"""The wording audit: the task with each of several wordings as one of its prompts."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import comb
from pathlib import Path

from pagella.audits.audit import Audit, AuditSettings
from pagella.audits.wordings import read_wordings
from pagella.core.errors import InputError, listing
from pagella.core.plan import Dataset, Plan
from pagella.core.requests import Capabilities
from pagella.core.task import Task, TaskPrompt, Wording
from pagella.kinds import assess as scoring
from pagella.kinds.result import Result
from pagella.stats.intervals import proportion
from pagella.stats.scores import Outcome, Score
from pagella.store.evaluation import Evaluation
from pagella.task.items import Item
from pagella.task.labels import labels_of
from pagella.task.plan import plan as plan_task
from pagella.task.read import Data
from pagella.task.read import read as read_task
from pagella.task.rewording import worded
from pagella.task.settings import PromptSettings

_NOTES = (
    "The score to quote is the mean, with its range: the best wording was picked on the test "
    "items, so its score is too high. The interval covers the choice of items, not of wordings.",
    "wording_disagreement is the share of items on which not all wordings give one answer, and "
    "wording_pair_disagreement the share on which two wordings differ, on average.",
)


class WordingSettings(AuditSettings):
    # A file. What it held is stored in its place, so that the audit is scored without it.
    wordings: str | tuple[Wording, ...] | None = None


def read(task: Task, data: Data, settings: PromptSettings, own: WordingSettings) -> Dataset[Item]:
    if isinstance(own.wordings, tuple):
        raise InputError("--wordings takes a file: save them as CSV or JSON, and pass its path.")
    wordings = _chosen(task, own)
    if wordings and all(wording.template for wording in wordings):
        settings.refuse(["template"], "when every wording has its own template")
    if wordings and all(wording.words for wording in wordings):
        settings.refuse(["label"], "when every wording has its own words")
    if task.kind != "label" and any(wording.words for wording in wordings):
        raise InputError(f"{task.name} has no label words: take them out of {own.wordings}.")
    # The task's own prompt says which cells are read, and the first wording which classes.
    first = _with_wordings(task, wordings).prompts[0].labels
    reading = task.changed(prompts=[p.model_copy(update={"labels": first}) for p in task.prompts])
    dataset = read_task(reading, data, settings)
    if not dataset.items[0].gold:
        raise InputError(
            f"{dataset.source.name} has no gold to score the wordings on: "
            "name its column with --column label=NAME."
        )
    return dataset


def plan(
    task: Task,
    dataset: Dataset[Item],
    settings: PromptSettings,
    own: WordingSettings,
    model: Capabilities,
) -> Plan:
    wordings = _chosen(task, own)
    planned = plan_task(_with_wordings(task, wordings), dataset, settings, model)
    stored = own.stored("wording", planned.settings, wordings=wordings or None)
    return replace(planned, task=task, settings=stored, audit="wording")


def assess(evaluation: Evaluation) -> Result:
    task = _with_wordings(
        evaluation.task, _chosen(evaluation.task, evaluation.settings(WordingSettings))
    )
    mean, by_number = scoring.by_prompt(evaluation, scoring.settings_of(evaluation), task)
    each = {prompt.name or str(prompt.number): by_number[prompt.number] for prompt in task.prompts}
    headline = mean.headline.metric.removesuffix("_calibrated")
    tallies = [t for t in mean.tallies if t.metric.removesuffix("_calibrated") == headline]
    places = [(tally.metric, tally.slice) for tally in tallies]
    means = [score for score in mean.scores if (score.metric, score.slice) in places]

    scores = [replace(score, metric=f"wording_mean_{score.metric}") for score in means]
    for score in means:
        for name, found in scoring.spread(score, list(each.values())).items():
            scores.append(Score(f"wording_{name}_{score.metric}", found, score.slice))
    scores += _disagreement(list(zip(*(own.outcomes for own in each.values()), strict=True)))
    scores += [
        Score(f"wording_{score.metric}", scoring.like(score, own), {**score.slice, "wording": name})
        for score in means
        for name, own in each.items()
    ]
    return replace(
        mean,
        scores=scores,
        outcomes=[
            replace(outcome, key=f"{outcome.key}/{name}")
            for name, outcome in scoring.side_by_side("wording", each)
        ],
        references=[
            replace(reference, metric=f"wording_mean_{reference.metric}")
            for reference in mean.references
            if (reference.metric, reference.slice) in places
        ],
        warnings=scoring.warnings_of("wording", each),
        notes=_NOTES,
        tallies=[replace(tally, metric=f"wording_mean_{tally.metric}") for tally in tallies],
    )


def _chosen(task: Task, own: WordingSettings) -> tuple[Wording, ...]:
    """None where the task's own prompts are the wordings."""
    if isinstance(own.wordings, str):
        return tuple(read_wordings(Path(own.wordings).expanduser()))
    if own.wordings or len(task.prompts) > 1:
        return own.wordings or ()
    if not task.wordings:
        raise InputError(
            f"{task.name} has one prompt and no other wording: list yours with --wordings FILE."
        )
    return Wording(name="default"), *task.wordings


def _with_wordings(task: Task, wordings: Sequence[Wording]) -> Task:
    if not wordings:
        return task
    if len(task.prompts) > 1:
        raise InputError(
            f"{task.name} has several prompts: pick the one to reword with --prompt N."
        )
    prompts: list[TaskPrompt] = []
    for number, wording in enumerate(wordings, 1):
        try:
            [prompt] = worded(task, wording.template or None, wording.words).prompts
        except InputError as error:
            raise InputError(f"In the wording {wording.name!r}: {error}") from None
        prompts.append(prompt.model_copy(update={"name": wording.name, "number": number}))
    if task.kind == "label":
        classes = [sorted(labels_of(task, prompt)[0].classes) for prompt in prompts]
        for prompt, own in zip(prompts, classes, strict=True):
            if own != classes[0]:
                raise InputError(
                    f"The wording {prompt.name!r} has the classes {listing(own) or '(none)'}, "
                    f"and the first has {listing(classes[0]) or 'none'}: give them all the same."
                )
    return task.changed(prompts=tuple(prompts))


def _disagreement(by_item: Sequence[Sequence[Outcome]]) -> Iterator[Score]:
    groups = [outcomes[0].group for outcomes in by_item]
    answers: dict[str, list[list[object]]] = {
        "": [list(map(_answer, outcomes)) for outcomes in by_item]
    }
    if "prediction_calibrated" in by_item[0][0].details:
        answers["_calibrated"] = [
            [outcome.details["prediction_calibrated"] for outcome in outcomes]
            for outcomes in by_item
        ]
    for suffix, given in answers.items():
        shares = list(map(_differing_pairs, given))
        yield Score(f"wording_disagreement{suffix}", proportion([s > 0 for s in shares], groups))
        yield Score(f"wording_pair_disagreement{suffix}", proportion(shares, groups))


def _differing_pairs(answers: Sequence[object]) -> float:
    return 1 - sum(comb(times, 2) for times in Counter(answers).values()) / comb(len(answers), 2)


def _answer(outcome: Outcome) -> object:
    """A choice goes by its place, since one prompt may call A what another spells out."""
    is_a_choice = "correct_norm" in outcome.details and outcome.logprobs
    return (
        list(outcome.logprobs or ()).index(outcome.prediction or "")
        if is_a_choice
        else outcome.prediction
    )


_NO_EFFECT = ("by", "preset", "ask_again", "reader_model")
AUDIT = Audit(WordingSettings, lambda option: option not in _NO_EFFECT, read, plan, assess)
