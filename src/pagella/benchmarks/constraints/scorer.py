"""The scores of constrained generation, and what to know before believing them."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from math import inf

from pagella.benchmarks.constraints import metrics
from pagella.benchmarks.constraints.metrics import (
    CONSISTENCY,
    CONSISTENCY_PLUS,
    GENERATION,
    RECOGNITION,
    ByProperty,
    Comparison,
)
from pagella.benchmarks.constraints.plan import TREEBANK_KEY
from pagella.benchmarks.constraints.trials import Trial, read_trials, wording
from pagella.core.replies import thinking_notes
from pagella.core.requests import Scored
from pagella.linguistics.properties import PROPERTIES
from pagella.results.items import ScoredItem, flag_warnings
from pagella.results.published import published_figures
from pagella.results.result import Result
from pagella.results.signature import READING_VERSION
from pagella.scorers.task import TaskScorer
from pagella.stats import stratified
from pagella.stats.metric import Metric
from pagella.stats.scores import Estimate, Reference, Score
from pagella.store.evaluation import Evaluation

_PERPLEXITY = Metric("perplexity", 1, inf, lower_is_better=True)
_COPIED, _DISTINCT = Metric("copied_share", lower_is_better=True), Metric("distinct_share")
_FLAGS = {
    "empty": "had no sentence in the reply, and failed",
    "cut off": "reached the token limit before the sentence ended: raise --max-tokens",
    "went on": "went on after the first sentence, which alone was scored",
    "copied": "copied an example",
    "unreadable": "gave no readable count, and failed consistency and recognition",
    "count cut off": "reached the token limit before giving a count: raise --max-tokens",
    "truncated": "had a prompt that was cut to fit the model",
}
_NO_PARSER = (
    "Without a parser only consistency is known: run the same command with --parser FOLDER, or "
    "with no --parser, to add the other metrics. Nothing is generated again."
)


class ConstraintScorer(TaskScorer):
    """Its items are sentences to write and not questions, and its metrics compare their counts."""

    kind = "constraints"

    def result(self, evaluation: Evaluation) -> Result:
        return _result(evaluation)


def _result(evaluation: Evaluation) -> Result:
    trials = read_trials(evaluation)
    properties: dict[str, list[Trial]] = {}
    for trial in trials:
        properties.setdefault(trial.item.property, []).append(trial)
    parsed = "parsing" in evaluation.stages
    comparisons = (
        [GENERATION, CONSISTENCY, CONSISTENCY_PLUS, RECOGNITION] if parsed else [CONSISTENCY]
    )

    scores = [s for each in comparisons for s in metrics.comparison_scores(each, properties)]
    scores += _variety(properties)
    references, caveats = _published(scores, evaluation)
    if "fluency" in evaluation.stages:
        perplexities, treebank = _fluency(evaluation, properties)
        scores += perplexities
        references += treebank
    budget = evaluation.options.max_tokens
    budget = budget and budget + evaluation.manifest.room_to_think
    notes = thinking_notes((trial.reply for trial in trials), budget)
    outcomes = [_outcome(trial, comparisons[0]) for trial in trials]
    return Result(
        evaluation,
        scores,
        outcomes,
        references,
        warnings=[*flag_warnings(outcomes, _FLAGS), *_one_count_warnings(properties)],
        caveats=caveats,
        signed={"reading": READING_VERSION},
        notes=[*notes, *_average_notes(scores), *([] if parsed else [_NO_PARSER])],
        # Cons.+ is never paired, since each model has its own subset.
        tallies=[
            metrics.average_tally(each, properties)
            for each in comparisons
            if each is not CONSISTENCY_PLUS
        ],
    )


def _published(
    scores: Sequence[Score], evaluation: Evaluation
) -> tuple[list[Reference], list[str]]:
    """The figures for these scores, and how far they compare."""
    has_all = {score.slice["property"] for score in scores if score.slice} == set(PROPERTIES)
    # The paper's averages are over all eight.
    places = [(s.name, s.slice) for s in scores if not s.detail and (s.slice or has_all)]
    figures = [
        each
        for each in published_figures(evaluation.task, None, scores)
        if (each.metric, each.slice) in places
    ]
    caveats = [
        "The published figures come from the authors' own values, examples, sampling options "
        "and parser: compare only roughly."
    ]
    if evaluation.options.limit:
        caveats.append(
            "This is a --limit sample; the published figures are for the whole protocol."
        )
    return figures, caveats if figures else []


def _fluency(evaluation: Evaluation, properties: ByProperty) -> tuple[list[Score], list[Reference]]:
    """The sentences' perplexity under a judge model, beside the treebank's."""
    judged = evaluation.outputs("fluency", Scored)

    def of(trials: Sequence[Trial]) -> Estimate:
        strata = {t.item.key(): (t.item.property, t.item.value) for t in trials}
        return _perplexity(judged, strata)

    scores = [Score(_PERPLEXITY, of([t for trials in properties.values() for t in trials]))]
    scores += [Score(_PERPLEXITY, of(own), {"property": name}) for name, own in properties.items()]
    treebank = _perplexity(judged, {key: 0 for key in judged if key.startswith(TREEBANK_KEY)})
    if treebank.value is None:
        return scores, []
    note = f"{treebank.n:,} sentences"
    return scores, [Reference("treebank", "baseline", "perplexity", treebank.value, note=note)]


def _perplexity(judged: Mapping[str, Scored], strata: Mapping[str, Hashable]) -> Estimate:
    keys = [key for key in strata if key in judged]
    logprobs = [judged[key].logprobs[0] for key in keys]
    tokens = [sum(judged[key].tokens) for key in keys]
    return stratified.perplexity(logprobs, tokens, [strata[key] for key in keys])


def _variety(properties: ByProperty) -> list[Score]:
    """A model can pass by copying an example, or by repeating one good sentence."""
    copied, distinct = {}, {}
    for name, trials in properties.items():
        written = [trial for trial in trials if "empty" not in trial.flags]
        strata = metrics.strata(written)
        copied[name] = stratified.share(["copied" in trial.flags for trial in written], strata)
        last = {wording(trial.sentence): trial for trial in written}
        is_last = [last[wording(trial.sentence)] is trial for trial in written]
        distinct[name] = stratified.share(is_last, strata)
    return [
        *metrics.averaged(_COPIED, copied, stratified.mean_share),
        *metrics.averaged(_DISTINCT, distinct, stratified.mean_share),
    ]


def _outcome(trial: Trial, headline: Comparison) -> ScoredItem:
    item, validation, prediction = trial.item, trial.validation, headline.found(trial)
    start = trial.reply.text.rfind(trial.sentence)
    return ScoredItem(
        marks={},
        row=item.row,
        key=item.key(),
        group=item.key(),
        prompt=trial.reply.prompt,
        gold=str(item.value),
        prediction=None if prediction is None else str(prediction),
        correct=headline.hit(trial),
        slice={"property": item.property, "value": item.value},
        response=trial.reply.text,
        flags=trial.flags,
        span=(start, start + len(trial.sentence)) if trial.sentence and start >= 0 else None,
        details={
            "sample": item.sample,
            "sentence": trial.sentence,
            "parser_count": trial.parser_count,
            "own_count": trial.own_count,
            "validation_prompt": validation.prompt if validation else None,
            "validation_response": validation.text if validation else None,
        },
    )


def _one_count_warnings(properties: ByProperty) -> Iterator[str]:
    for name, trials in properties.items():
        counted = [trial for trial in trials if trial.own_count is not None]
        counts = {trial.own_count for trial in counted}
        if len(counted) >= 10 and len(counts) == 1 and len(set(metrics.strata(counted))) > 1:
            yield f"The model's count of {name} is always {counts.pop()}."


def _average_notes(scores: Sequence[Score]) -> Iterator[str]:
    """Which properties an average counts as 0, or goes without."""
    by_metric: dict[str, dict[str, Estimate]] = {}
    for score in scores:
        if set(score.slice) == {"property"}:
            by_metric.setdefault(score.name, {})[str(score.slice["property"])] = score.estimate
    for metric, estimates in by_metric.items():
        undefined = [name for name, each in estimates.items() if each.value is None]
        if len(undefined) == len(estimates):
            continue
        if metric.endswith("_spearman"):
            zeros = [n for n, each in estimates.items() if not stratified.is_significant(each)]
            if zeros:
                which = "every property" if len(zeros) == len(estimates) else ", ".join(zeros)
                yield f"The average {metric} counts {which} as 0: not significant, or undefined."
        elif undefined:
            yield f"The average {metric} leaves out {', '.join(undefined)}: no sentence qualifies."
