"""Fluency: the sentences' perplexity under a judge model, beside the treebank's."""

from collections.abc import Hashable, Mapping, Sequence

from pagella.constraints import statistics
from pagella.constraints.metrics import ByProperty
from pagella.constraints.protocol import TREEBANK_KEY
from pagella.constraints.trials import Trial
from pagella.core.requests import Scored
from pagella.core.scores import Estimate, Reference, Score
from pagella.core.task import Finished


def fluency(evaluation: Finished, properties: ByProperty) -> tuple[list[Score], list[Reference]]:
    judged = evaluation.records("fluency", Scored)

    def of(trials: Sequence[Trial]) -> Estimate:
        strata = {t.item.key(): (t.item.property, t.item.value) for t in trials}
        return _perplexity(judged, strata)

    scores = [Score("perplexity", of([t for trials in properties.values() for t in trials]))]
    scores += [Score("perplexity", of(own), {"property": name}) for name, own in properties.items()]
    treebank = _perplexity(judged, {key: 0 for key in judged if key.startswith(TREEBANK_KEY)})
    if treebank.value is None:
        return scores, []
    note = f"{treebank.n:,} sentences"
    return scores, [Reference("treebank", "baseline", "perplexity", treebank.value, note=note)]


def _perplexity(judged: Mapping[str, Scored], strata: Mapping[str, Hashable]) -> Estimate:
    keys = [key for key in strata if key in judged]
    logprobs = [judged[key].logprobs[0] for key in keys]
    tokens = [sum(judged[key].tokens) for key in keys]
    return statistics.perplexity(logprobs, tokens, [strata[key] for key in keys])
