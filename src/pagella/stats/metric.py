"""A metric: what a score measures, on which scale, and how it follows from the items."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from math import inf
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
# A text without spaces is one word, whose perplexity no float holds. This one's square still fits.
_LARGEST_LOSS = 300


@dataclass(frozen=True)
class Metric:
    """The name, range and direction of a score. An end of the range may be infinite.

    The score is the mean of the items' marks. With `from_counts`, each item's mark is instead a row
    of counts, and the score is a function of their sums, as F1 is.
    """

    name: str
    low: float = 0.0
    high: float = 1.0
    lower_is_better: bool = False

    is_binary: bool = False  # each item is right or wrong, so a person's grade can replace its mark
    on_request: bool = False  # runs are compared on it only with --metric
    variant: str = ""  # such as "calibrated" or "corrected"
    variant_of: str = ""  # the plain metric, whose baselines hold for this one too
    is_users: bool = False  # a user's code or marks gave it, so its name says nothing to Pagella
    is_exponential: bool = False  # as a perplexity is, so its interval comes from its logarithm
    counts_faults: bool = False  # as cut_off does, so a card leaves it out where it is 0
    checksum: str = ""  # of a user's code; marks that other code gave do not compare
    # Likewise for other files that marks depend on, such as lm-eval's code. Empty if unknown.
    files_checksum: str = field(default="", compare=False)

    # From sums of shape (..., columns) to scores of shape (...).
    from_counts: Callable[[Floats], Floats] | None = field(default=None, compare=False)
    # The counts of a right and of a wrong item of each class, with the shape (2, classes, columns).
    # Intervals allow for a few such items that the sample may have missed.
    examples: Floats | None = field(default=None, compare=False)

    @property
    def is_bounded(self) -> bool:
        return -inf < self.low and self.high < inf

    @property
    def best(self) -> float:
        return self.low if self.lower_is_better else self.high

    @property
    def worst(self) -> float:
        """The score of no skill, which for a correlation is 0."""
        if self.low == -self.high:
            return 0.0
        return self.high if self.lower_is_better else self.low

    @property
    def base(self) -> str:
        return self.variant_of or self.name

    def with_variant(self, variant: str, **changes: Any) -> "Metric":
        """Return the metric called `<name>_<variant>`, on the same scale."""
        name = f"{self.name}_{variant}"
        return replace(self, name=name, variant=variant, variant_of=self.base, **changes)

    def reviewed(self) -> "Metric":
        """Return accuracy_reviewed, which compares between just those runs that this does."""
        return replace(
            ACCURACY_REVIEWED, checksum=self.checksum, files_checksum=self.files_checksum
        )

    def spread(self, name: str) -> "Metric":
        """Return a metric of how far several scores by this one lie apart."""
        return Metric(name, 0, self.high - self.low, lower_is_better=True)


def ratio(sums: Floats) -> Floats:
    """Divide the first total by the second, for a metric's `from_counts`."""
    return np.asarray(sums[..., 0] / np.where(sums[..., 1] > 0, sums[..., 1], np.nan))


def perplexity(sums: Floats) -> Floats:
    """Return the exponential of the first total, a loss in nats, over the second."""
    return np.asarray(np.exp(np.minimum(ratio(sums), _LARGEST_LOSS)))


ACCURACY = Metric("accuracy", is_binary=True)
ACCURACY_NORM = ACCURACY.with_variant("norm")
ACCURACY_REVIEWED = ACCURACY.with_variant("reviewed")
GOLD_PROBABILITY = Metric("gold_probability", on_request=True, variant_of="accuracy")
BITS_PER_BYTE = Metric("bits_per_byte", 0, inf, lower_is_better=True, from_counts=ratio)
GOLD_BITS_PER_BYTE = replace(BITS_PER_BYTE, name="gold_bits_per_byte", on_request=True)
CALIBRATED, CORRECTED, JUDGED = "calibrated", "corrected", "judged"  # variants
AT_LEAST, AT_MOST = "at_least", "at_most"  # the variants if every doubt went one way
