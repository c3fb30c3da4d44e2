"""The three forms of a verdict: how each is asked for, and how it is read."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

from pagella.stats.metric import ACCURACY, Metric

RATING, WIN_RATE = Metric("rating"), Metric("win_rate")
_BRACKETS = re.compile(r"\[\[([^\[\]\n]{1,40})\]\]")
_NUMBER = re.compile(r"(-?\d{1,3}(?:[.,]\d{1,3})?)(?: ?/ ?(\d{1,3}))?")
_YES = ("yes", "sì", "si", "1", "true", "vero", "correct", "corretto", "corretta")
_NO = ("no", "0", "false", "falso", "incorrect", "errato", "errata")


class VerdictForm(ABC):
    metric: Metric
    wanted: str  # describes the verdict to the judge
    choices: tuple[str, ...]  # what may stand between the brackets, where likelihoods are read

    @abstractmethod
    def mark(self, verdict: str) -> float | None:
        """Turn what stands between the brackets into a mark, or None if it is no verdict."""

    @property
    def unreadable_mark(self) -> float:
        return self.metric.low

    def read(self, text: str) -> float | None:
        """Read the last verdict in brackets, or a text that is nothing but a verdict."""
        verdicts = _BRACKETS.findall(text)
        return self.mark(_bare(verdicts[-1] if verdicts else text))

    def marks_in(self, text: str) -> set[float | None]:
        return {self.mark(_bare(verdict)) for verdict in _BRACKETS.findall(text)}

    def weigh(self, probabilities: Mapping[str, float]) -> float | None:
        """Take the likeliest choice. Of several that tie, the last gives least away."""
        return self.mark(_bare(max(reversed(self.choices), key=probabilities.__getitem__)))


class YesOrNo(VerdictForm):
    metric, choices, wanted = ACCURACY, ("yes", "no"), "[[yes]] or [[no]]"

    def mark(self, verdict: str) -> float | None:
        return 1.0 if verdict in _YES else 0.0 if verdict in _NO else None


@dataclass
class Rating(VerdictForm):
    low: int
    high: int

    def __post_init__(self) -> None:
        self.metric = Metric(RATING.name, self.low, self.high)
        self.choices = tuple(map(str, range(self.low, self.high + 1)))
        self.wanted = f"[[n]], where n is a rating from {self.low} to {self.high}"

    def mark(self, verdict: str) -> float | None:
        if not (number := _NUMBER.fullmatch(verdict)) or int(number[2] or self.high) != self.high:
            return None
        rating = float(number[1].replace(",", "."))
        return rating if self.low <= rating <= self.high else None

    def weigh(self, probabilities: Mapping[str, float]) -> float:
        """Take the mean, since the likeliest rating is the same for many unequal replies."""
        mean = sum(int(rating) * share for rating, share in probabilities.items())
        return min(max(mean, self.low), self.high)


class Preference(VerdictForm):
    """The mark is that of reply A."""

    metric, choices = WIN_RATE, ("A", "B", "C")
    wanted = "[[A]] if reply A is better, [[B]] if reply B is better, or [[C]] for a tie"

    def mark(self, verdict: str) -> float | None:
        return {"a": 1.0, "b": 0.0, "c": 0.5}.get(verdict)

    @property
    def unreadable_mark(self) -> float:
        return 0.5


def _bare(verdict: str) -> str:
    return verdict.strip(" \t\r\n*_`.![]").casefold()
