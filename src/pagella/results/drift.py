"""How far two runs' likelihoods lie apart. It shows damage long before accuracy does."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from scipy.special import log_softmax, softmax

from pagella.results.items import ScoredItem
from pagella.stats.intervals import proportion
from pagella.stats.scores import Estimate


@dataclass(frozen=True)
class Drift:
    flipped: Estimate  # the share of answers that changed, whether for better or worse
    divergence: float  # the mean KL(a, b) of the options' probabilities, in nats


def drift(pairs: Sequence[tuple[ScoredItem, ScoredItem]]) -> Drift | None:
    """Measure the drift, or return None unless both runs scored the same options for every item."""
    flips, divergences = [], []
    for a, b in pairs:
        if not a.logprobs or not b.logprobs or a.logprobs.keys() != b.logprobs.keys():
            return None
        ours, theirs = list(a.logprobs.values()), [b.logprobs[name] for name in a.logprobs]
        divergences.append(float(softmax(ours) @ (log_softmax(ours) - log_softmax(theirs))))
        flips.append(a.prediction != b.prediction)
    return Drift(proportion(flips, [a.group for a, _ in pairs]), max(fmean(divergences), 0.0))
