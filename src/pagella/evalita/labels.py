"""What is asked about a text: a label, its classes, and the words that stand for them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

_TRUTH = {"vero": "1", "true": "1", "falso": "0", "false": "0"}


@dataclass(frozen=True)
class Label:
    name: str  # its column in the data
    words: Mapping[str, tuple[str, ...]]  # for each class; the first class wins a tie
    positive: str | None = None

    @property
    def classes(self) -> list[str]:
        return list(self.words)

    def find(self, written: str) -> str | None:
        """The class that a cell or an option names, however it is spelt."""
        return self._by_key.get(class_key(written))

    @cached_property
    def _by_key(self) -> dict[str, str]:
        return {class_key(name): name for name in self.words}


def binary(name: str, word_for_1: str, word_for_0: str = "normale") -> Label:
    return Label(name, {"0": (word_for_0,), "1": (word_for_1,)}, positive="1")


def class_key(written: str) -> str:
    """One spelling for `1`, `1.0`, `1,0`, `1.0e+00` and `VERO`, or for `F` and `f`."""
    key = written.strip().casefold()
    whole = re.fullmatch(r"(-?\d+)[.,]0+(?:e\+00)?", key)
    return whole[1] if whole else _TRUTH.get(key, key)
