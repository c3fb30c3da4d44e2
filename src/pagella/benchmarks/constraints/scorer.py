"""The scores of constrained generation, and what to know before believing them."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf

import numpy as np

from pagella.benchmarks.constraints.plan import TREEBANK_KEY
from pagella.benchmarks.constraints.trials import Trial, normal_form, read_trials
from pagella.core.options import NO_PARSER, Options
from pagella.core.replies import thinking_notes
from pagella.core.requests import Scored
from pagella.core.task import Task
from pagella.linguistics.language import is_wrong_language
from pagella.linguistics.properties import PROPERTIES
from pagella.results.diagnostics import WRONG_LANGUAGE
from pagella.results.items import ScoredItem, flag_warnings
from pagella.results.published import published_figures
from pagella.results.result import Result
from pagella.results.signature import READING_VERSION
from pagella.scorers.task import TaskScorer
from pagella.stats import stratified
from pagella.stats.intervals import proportion
from pagella.stats.metric import Metric
from pagella.stats.scores import Estimate, Reference, Score
from pagella.stats.tally import Tally
from pagella.store.evaluation import Evaluation

ByProperty = Mapping[str, Sequence[Trial]]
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
_ROUGH = (
    "The published figures come from the authors' own values, examples, sampling options "
    "and parser: compare only roughly."
)
_SAMPLE = "This is a --limit sample; the published figures are for the whole protocol."
_NO_PARSER = (
    "Without a parser only consistency is known: run the same command with --parser FOLDER, or "
    "with no --parser, to add the other metrics. Nothing is generated again."
)


@dataclass(frozen=True)
class Comparison:
    """One of the paper's four comparisons of two counts, as a success rate and a correlation."""

    name: str
    expected: Callable[[Trial], int | None]
    actual: Callable[[Trial], int | None]
    covers: Callable[[Trial], bool] = lambda trial: True

    @property
    def metrics(self) -> tuple[Metric, Metric]:
        return Metric(f"{self.name}_success"), Metric(f"{self.name}_spearman", low=-1)

    def hit(self, trial: Trial) -> bool | None:
        """Tell whether the counts agree. A missing count fails, and None leaves the trial out."""
        if not self.covers(trial):
            return None
        return self.actual(trial) is not None and self.actual(trial) == self.expected(trial)

    def scores(self, properties: ByProperty) -> Iterator[Score]:
        """Score each property and their mean, and then the success at each expected value."""
        success, spearman = self.metrics
        rates = {name: self._success(trials) for name, trials in properties.items()}
        yield from _averaged(success, rates, stratified.mean_share)
        correlations = {name: self._correlation(trials) for name, trials in properties.items()}
        yield from _averaged(spearman, correlations, stratified.mean_correlation)
        for name, trials in properties.items():
            for value in sorted(v for v in set(map(self.expected, trials)) if v is not None):
                hits = [self.hit(trial) for trial in trials if self.expected(trial) == value]
                estimate = stratified.share(hits, [value] * len(hits))
                yield Score(success, estimate, {"property": name, "value": value}, detail=True)

    def tally(self, properties: ByProperty) -> Tally:
        """Tally the mean success for a paired test. Trials pair by property, value and sample."""
        trials = [trial for group in properties.values() for trial in group]
        keys = [trial.item.key() for trial in trials]
        hits = np.array([[self.hit(trial)] for trial in trials], dtype=float)
        if len({len(group) for group in properties.values()}) == 1:
            return Tally(self.metrics[0], keys, keys, hits)

        # --limit leaves properties of unequal size, and they still weigh the same.
        member = np.array([[t.item.property == name for name in properties] for t in trials], float)

        def mean_over_properties(sums: stratified.Vector) -> stratified.Vector:
            successes, sizes = np.split(sums, 2, axis=-1)
            total = (successes / np.maximum(sizes, 1)).sum(axis=-1)
            return np.asarray(total / np.maximum((sizes > 0).sum(axis=-1), 1))

        identity = np.eye(len(properties))
        examples = np.stack([np.hstack([identity, identity]), np.hstack([0 * identity, identity])])
        counts = np.hstack([hits * member, member])
        metric = replace(self.metrics[0], from_counts=mean_over_properties, examples=examples)
        return Tally(metric, keys, keys, counts)

    def _success(self, trials: Sequence[Trial]) -> Estimate:
        return stratified.share(list(map(self.hit, trials)), _strata(trials))

    def _correlation(self, trials: Sequence[Trial]) -> Estimate:
        pairs, kept = [], []
        for trial in filter(self.covers, trials):
            expected, actual = self.expected(trial), self.actual(trial)
            if expected is not None and actual is not None:
                pairs.append((expected, actual))
                kept.append(trial)
        return stratified.spearman(pairs, _strata(kept))


GENERATION = Comparison("generation", lambda t: t.item.value, lambda t: t.parser_count)
CONSISTENCY = Comparison("consistency", lambda t: t.item.value, lambda t: t.own_count)
CONSISTENCY_PLUS = replace(
    CONSISTENCY, name="consistency_plus", covers=lambda t: t.parser_count == t.item.value
)
RECOGNITION = Comparison("recognition", lambda t: t.parser_count, lambda t: t.own_count)


class ConstraintScorer(TaskScorer):
    """Compares a sentence's requested count, the parser's count and the model's own."""

    kind = "constraints"

    def __init__(self, task: Task, options: Options) -> None:
        super().__init__(task, options)
        self.is_parsed = options.parser != NO_PARSER
        with_parser = [GENERATION, CONSISTENCY, CONSISTENCY_PLUS, RECOGNITION]
        self.comparisons = with_parser if self.is_parsed else [CONSISTENCY]
        self.metrics = [*(m for c in self.comparisons for m in c.metrics), _COPIED, _DISTINCT]
        self.metrics.append(WRONG_LANGUAGE)
        if options.judge:
            self.metrics.append(_PERPLEXITY)

    def result(self, evaluation: Evaluation) -> Result:
        trials = read_trials(evaluation)
        properties: dict[str, list[Trial]] = {}
        for trial in trials:
            properties.setdefault(trial.item.property, []).append(trial)
        scores = [s for comparison in self.comparisons for s in comparison.scores(properties)]
        scores += _variety(properties)
        is_foreign = [bool(is_wrong_language(t.sentence, self.task.language)) for t in trials]
        scores.append(Score(WRONG_LANGUAGE, proportion(is_foreign)))
        references = self._published(scores)
        caveats = [_ROUGH, _SAMPLE] if self.options.limit else [_ROUGH]
        caveats = caveats if references else []
        if _PERPLEXITY in self.metrics:
            perplexities, treebank = _fluency(evaluation.outputs("fluency", Scored), properties)
            scores += perplexities
            references += treebank
        budget = self.options.max_tokens
        budget = budget and budget + evaluation.manifest.room_to_think
        notes = [*thinking_notes((t.reply for t in trials), budget), *_average_notes(scores)]
        items = [_scored_item(trial, self.comparisons[0]) for trial in trials]
        return Result(
            evaluation,
            scores,
            items,
            references,
            warnings=[*flag_warnings(items, _FLAGS), *_one_count_warnings(properties)],
            caveats=caveats,
            signed={"reading": READING_VERSION},
            notes=notes if self.is_parsed else [*notes, _NO_PARSER],
            # Cons.+ is never paired, since each model has its own subset.
            tallies=[c.tally(properties) for c in self.comparisons if c is not CONSISTENCY_PLUS],
        )

    def _published(self, scores: Sequence[Score]) -> list[Reference]:
        """Find the published figures for these scores. Their averages need all eight properties."""
        has_all = {score.slice["property"] for score in scores if score.slice} == set(PROPERTIES)
        comparable = [(s.name, s.slice) for s in scores if not s.detail and (s.slice or has_all)]
        figures = published_figures(self.task, None, scores)
        return [figure for figure in figures if (figure.metric, figure.slice) in comparable]


def _strata(trials: Sequence[Trial]) -> list[int]:
    return [trial.item.value for trial in trials]


def _averaged(
    metric: Metric, estimates: Mapping[str, Estimate], mean: Callable[[list[Estimate]], Estimate]
) -> Iterator[Score]:
    """Yield the mean over properties, and then each property's score."""
    yield Score(metric, mean(list(estimates.values())))
    yield from (Score(metric, estimate, {"property": name}) for name, estimate in estimates.items())


def _fluency(
    judged: Mapping[str, Scored], properties: ByProperty
) -> tuple[list[Score], list[Reference]]:
    """Compute the sentences' perplexity under the judge model, and the treebank's beside it."""

    def perplexity(strata: Mapping[str, Hashable]) -> Estimate:
        keys = [key for key in strata if key in judged]
        logprobs = [judged[key].logprobs[0] for key in keys]
        tokens = [sum(judged[key].tokens) for key in keys]
        return stratified.perplexity(logprobs, tokens, [strata[key] for key in keys])

    strata = {
        name: {t.item.key(): (name, t.item.value) for t in ts} for name, ts in properties.items()
    }
    everything = {key: stratum for keys in strata.values() for key, stratum in keys.items()}
    scores = [Score(_PERPLEXITY, perplexity(everything))]
    scores += [Score(_PERPLEXITY, perplexity(strata[name]), {"property": name}) for name in strata]
    treebank = perplexity({key: 0 for key in judged if key.startswith(TREEBANK_KEY)})
    if treebank.value is None:
        return scores, []
    note = f"{treebank.n:,} sentences"
    return scores, [Reference("treebank", "baseline", "perplexity", treebank.value, note=note)]


def _variety(properties: ByProperty) -> Iterator[Score]:
    """Score copies and repeats, since a model can pass with an example or one good sentence."""
    copied, distinct = {}, {}
    for name, trials in properties.items():
        written = [trial for trial in trials if "empty" not in trial.flags]
        strata = _strata(written)
        copied[name] = stratified.share(["copied" in trial.flags for trial in written], strata)
        last = {normal_form(trial.sentence): trial for trial in written}
        is_last = [last[normal_form(trial.sentence)] is trial for trial in written]
        distinct[name] = stratified.share(is_last, strata)
    yield from _averaged(_COPIED, copied, stratified.mean_share)
    yield from _averaged(_DISTINCT, distinct, stratified.mean_share)


def _scored_item(trial: Trial, headline: Comparison) -> ScoredItem:
    item, validation, prediction = trial.item, trial.validation, headline.actual(trial)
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
        if len(counted) >= 10 and len(counts) == 1 and len(set(_strata(counted))) > 1:
            yield f"The model's count of {name} is always {counts.pop()}."


def _average_notes(scores: Sequence[Score]) -> Iterator[str]:
    """Say which properties an average counts as 0, or goes without."""
    by_metric: dict[str, dict[str, Estimate]] = {}
    for score in scores:
        if set(score.slice) == {"property"}:
            by_metric.setdefault(score.name, {})[str(score.slice["property"])] = score.estimate
    for metric, estimates in by_metric.items():
        undefined = [name for name, estimate in estimates.items() if estimate.value is None]
        if len(undefined) == len(estimates):
            continue
        if metric.endswith("_spearman"):
            zeros = [name for name in estimates if not stratified.is_significant(estimates[name])]
            if zeros:
                which = "every property" if len(zeros) == len(estimates) else ", ".join(zeros)
                yield f"The average {metric} counts {which} as 0: not significant, or undefined."
        elif undefined:
            yield f"The average {metric} leaves out {', '.join(undefined)}: no sentence qualifies."
