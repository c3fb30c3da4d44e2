"""From records to scores, for the kinds choice, label and text, under one prompt or several."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from statistics import stdev
from typing import Any

from pagella.core.task import Task
from pagella.kinds import classification, questions
from pagella.kinds.decisions import classify
from pagella.kinds.headline import with_best_evidence
from pagella.kinds.published import fitting, published
from pagella.kinds.result import Result
from pagella.stats.evalita_llm import combined
from pagella.stats.scores import Estimate, Outcome, Score
from pagella.stats.tally import Tally
from pagella.store.evaluation import Evaluation
from pagella.task.items import Item, Question, render_question
from pagella.task.plan import named
from pagella.task.read import is_test_set
from pagella.task.settings import SETTINGS, LabelSettings, PromptSettings

_BEST = (
    "The score to quote is the mean over the prompts, whose interval resamples items, each with "
    "all its prompts. The best prompt was chosen on the test set, so its score is too high."
)
_CPS = "CPS, the leaderboard's figure, is the best prompt's score × (1 − its lead over the mean)."


def assess(evaluation: Evaluation) -> Result:
    task, settings = evaluation.task, settings_of(evaluation)
    mean, each = by_prompt(evaluation, settings, task)
    result = _over_prompts(task, mean, each) if task.prompts[0].number else mean
    if settings.method in ("likelihood", "mask") and result.scores:
        result = _with_gold_probability(result)
    figures = published(task, settings.method, result.scores, settings.shots)
    caveats = list(_caveats(evaluation, settings, bool(figures)))
    items = evaluation.items(Item)
    has_pictures = any(item.pictures for item in items)
    if any(figure.kind == "students" for figure in figures) and not has_pictures:
        caveats.append("The students also had questions with pictures: compare only qualitatively.")
    result = replace(
        result,
        references=[*result.references, *figures],
        caveats=caveats,
        is_test_set=not task.size or is_test_set(task, evaluation.manifest.data.size, items),
    )
    return with_best_evidence(result) if result.scores else result


def settings_of(evaluation: Evaluation) -> PromptSettings:
    return evaluation.settings(SETTINGS[evaluation.task.kind])


def by_prompt(
    evaluation: Evaluation, settings: PromptSettings, task: Task
) -> tuple[Result, dict[int, Result]]:
    """The mean over the task's prompts, and each prompt's own result by its number."""
    marked: dict[int, Any] = {}
    summarise: Callable[[Sequence[Any]], Result]
    if isinstance(settings, LabelSettings):
        summarise = partial(classification.summarise, evaluation, settings)
        marked = {p.number: classify(evaluation, settings, task, p) for p in task.prompts}
    else:
        summarise = partial(questions.summarise, evaluation, settings)
        pose_all = partial(_posed, task, evaluation.items(Item), settings.is_written)
        posed = evaluation.pooled(f"{settings.is_written} {task.model_dump_json()}", pose_all)
        marked = {n: questions.mark(evaluation, settings, own) for n, own in posed.items()}
    each = {number: summarise([own]) for number, own in marked.items()}
    return summarise(list(marked.values())) if len(each) > 1 else next(iter(each.values())), each


def _posed(task: Task, items: Sequence[Item], written: bool) -> dict[int, dict[str, Question]]:
    return {
        prompt.number: {
            named(prompt, each.row): render_question(task, prompt, each, written) for each in items
        }
        for prompt in task.prompts
    }


def spread(mean: Score, each: Sequence[Result]) -> dict[str, Estimate]:
    """How far the prompts' own scores lie apart."""
    values, n = [like(mean, result).value or 0.0 for result in each], mean.estimate.n
    return {"range": Estimate(max(values) - min(values), n), "sd": Estimate(stdev(values), n)}


def like(wanted: Score, result: Result) -> Estimate:
    place = wanted.metric, wanted.slice
    return next(score.estimate for score in result.scores if (score.metric, score.slice) == place)


def side_by_side(kind: str, each: Mapping[Any, Result]) -> Iterator[tuple[Any, Outcome]]:
    """Item by item, its outcome under each variant, whose name joins its slice."""
    for outcomes in zip(*(result.outcomes for result in each.values()), strict=True):
        for name, outcome in zip(each, outcomes, strict=True):
            yield name, replace(outcome, slice={**outcome.slice, kind: name})


def warnings_of(kind: str, each: Mapping[Any, Result]) -> list[str]:
    """Each warning once, with the variants that gave it unless all did."""
    givers = defaultdict(list)
    for name, result in each.items():
        for warning in result.warnings:
            givers[warning].append(str(name))
    return [
        warning if len(names) == len(each) else f"In {kind} {', '.join(names)}: {warning}"
        for warning, names in givers.items()
    ]


def _with_gold_probability(result: Result) -> Result:
    by_item, name = result.outcomes_by_item, "gold_probability"
    marks = [sum([each.details[name] for each in outcomes]) / len(outcomes) for outcomes in by_item]
    tally = Tally.of_mean(name, [outcomes[0] for outcomes in by_item], marks)
    return replace(
        result,
        scores=[*result.scores, Score(name, tally.estimate())],
        tallies=[*result.tallies, replace(tally, on_request=True)],
    )


def _over_prompts(task: Task, mean: Result, each: Mapping[int, Result]) -> Result:
    scores, notes = list(mean.scores), [n for result in each.values() for n in result.notes]
    if len(each) > 1:
        headline, results = mean.headline, list(each.values())
        best = max((like(headline, own) for own in results), key=lambda found: found.value or 0.0)
        # An interval around a maximum that was picked on these items would mislead.
        summary = {"best_prompt": Estimate(best.value, best.n), **spread(headline, results)}
        if task.cps:
            values = [like(headline, own).value or 0.0 for own in results]
            summary = {"cps": Estimate(combined(values), best.n), **summary}
            notes.insert(0, _CPS)
        scores += [
            Score(f"{headline.metric}_{name}", found, headline.slice)
            for name, found in summary.items()
        ]
        notes.insert(0, _BEST)
    tested = {
        (tally.metric, *tally.slice.items()) for tally in mean.tallies if not tally.on_request
    }
    for number, result in each.items():
        for score in result.scores:
            if score.slice.keys() <= {"subtask", "class", "label"}:
                detail = (score.metric, *score.slice.items()) not in tested
                scores.append(
                    Score(score.metric, score.estimate, {**score.slice, "prompt": number}, detail)
                )
    return replace(
        mean,
        scores=scores,
        # An item's row has its prompt's text under "prompt", so the number needs another name.
        outcomes=[
            replace(outcome, details={**outcome.details, "prompt_number": number})
            for number, outcome in side_by_side("prompt", each)
        ],
        warnings=warnings_of("prompt", each),
        notes=list(dict.fromkeys(notes)),
    )


def _caveats(evaluation: Evaluation, settings: PromptSettings, cited: bool) -> Iterator[str]:
    """`cited` says whether published figures stand beside the scores."""
    task, data, items = evaluation.task, evaluation.manifest.data, evaluation.items(Item)
    context = ", so the published figures are context, not a comparison" * cited
    if task.size and not is_test_set(task, data.size, items):
        if cited or not task.positives:  # or else a warning has said so
            official = f"the official test set of {task.size:,}"
            yield f"These {data.size:,} items are not {official}{context}."
    elif not task.size and str(task.data).startswith("hf:") and data.source != task.data:
        yield f"These {data.size:,} items came from --data, and may not be the official test set."
    if not cited:
        others = {each.shots for each in task.published if each.method == settings.method}
        if others and not others & {None, settings.shots}:
            counts = " or ".join(sorted(map(str, others)))
            yield f"The published figures are for --shots {counts}, and so are left out."
        return
    if len(items) < data.size:
        yield "This is a --limit sample; the published figures are for the whole test set."
    if settings.prompt:
        yield "The published figures are for all the task's prompts, and these are only some."
    tables = fitting(task, settings.method, settings.shots)
    reworded = settings.template or getattr(settings, "choices", "") == "text"
    shown = settings.shots and any(table.shots is None for table in tables)
    chats = settings.chat and (task.rules or not settings.is_written)
    if (reworded or shown or chats) and any(table.method for table in tables):
        yield "The published figures come from the paper's prompt, which is not this one."
