"""What is asked about a text: a label, its classes, and the words that stand for them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from pagella.core.errors import InputError, listing
from pagella.core.task import Task, TaskPrompt
from pagella.data.tables import class_index
from pagella.data.text import normalise

Given = tuple[str, tuple[str, ...]]  # a --label's name and words
_TRUTH = {"vero": "1", "true": "1", "falso": "0", "false": "0"}


@dataclass(frozen=True)
class Label:
    name: str  # the role of its column in the data
    words: Mapping[str, tuple[str, ...]]  # for each class
    positive: str | None = None

    @property
    def classes(self) -> list[str]:
        return list(self.words)

    def find(self, written: str) -> str | None:
        """The class that a cell or an option names, however it is spelt."""
        if written in self.words:
            return written
        key = class_key(written)
        if key in self._by_key:
            return self._by_key[key]
        alike = [name for own, name in self._by_key.items() if _unaccented(own) == _unaccented(key)]
        return alike[0] if len(alike) == 1 else self._by_key.get(class_index(written))

    def class_of(self, word: str | None) -> str | None:
        return next((name for name, words in self.words.items() if word in words), None)

    @cached_property
    def _by_key(self) -> dict[str, str]:
        return {class_key(name): name for name in self.words}


def class_key(written: str) -> str:
    """One spelling for `1`, `1.0`, `1,0`, `1.0e+00` and `VERO`, or for `F`, `f` and `F.`."""
    key = re.sub(r"(?<=\w)\.$", "", unicodedata.normalize("NFKC", written).strip().casefold())
    whole = re.fullmatch(r"(-?\d+)[.,]0+(?:e\+00)?", key)
    return whole[1] if whole else _TRUTH.get(key, key)


@lru_cache(maxsize=1024)
def _unaccented(key: str) -> str:
    """Class names lose their accents in capitals and in code: `SI`, `attualita`."""
    return re.sub(r"[\u0300\u0301]|['’]$", "", unicodedata.normalize("NFD", key))


def labels_of(task: Task, prompt: TaskPrompt) -> tuple[Label, ...]:
    given: dict[str, Any] = prompt.labels
    by_label = given if len(task.gold) > 1 else {task.gold[0]: given}

    def label(name: str, words: dict[str, tuple[str, ...]]) -> Label:
        keys = {class_key(each): each for each in words}
        is_binary = keys.keys() == {"0", "1"}
        return Label(name, words, keys.get(class_key(task.positive or "1" * is_binary)))

    return tuple(label(name, by_label[name]) for name in task.gold)


def all_words(labels: Sequence[Label]) -> tuple[str, ...]:
    """Each word once, in the order of a request and of its output."""
    listed = (word for label in labels for words in label.words.values() for word in words)
    return tuple(dict.fromkeys(listed))


def reworded(task: Task, prompt: TaskPrompt, options: Sequence[str]) -> TaskPrompt:
    """With the words of each `--label NAME=word[,word]` in place."""
    if not options:
        return prompt
    given, labels = list(map(_name_and_words, options)), labels_of(task, prompt)
    words = _replaced(labels, given) if labels[0].words else {labels[0].name: _own_classes(given)}
    for name, own in words.items():
        if repeated := repeated_word(own):
            raise InputError(
                f"{repeated!r} is twice among the words of {name}: "
                "give each class its own words with --label."
            )
    return prompt.model_copy(update={"labels": words if len(words) > 1 else words[labels[0].name]})


def repeated_word(words: Mapping[str, tuple[str, ...]]) -> str | None:
    uses = Counter(word for own in words.values() for word in own)
    return next((word for word, count in uses.items() if count > 1), None)


def _name_and_words(option: str) -> Given:
    name, has_words, listed = (part.strip() for part in normalise(option).rpartition("="))
    if not has_words:
        name = listed  # a class that is its own word
    words = tuple(word.strip() for word in listed.split(","))
    if not name or not all(words) or (not has_words and len(words) > 1):
        raise InputError(f"--label {option!r} lacks a name or a word: write NAME=word[,word].")
    return name, words


def _own_classes(given: list[Given]) -> dict[str, tuple[str, ...]]:
    if len({class_key(written) for written, _ in given}) < len(given):
        raise InputError("--label names a class twice: list its words once, as NAME=word,word.")
    if len(given) < 2:
        raise InputError("There is only one class: pass --label NAME=word for two or more.")
    return dict(given)


def _replaced(
    labels: tuple[Label, ...], given: list[Given]
) -> dict[str, dict[str, tuple[str, ...]]]:
    changes: dict[tuple[str, str], tuple[str, ...]] = {}
    for written, words in given:
        for target in _targets(labels, written):
            if target in changes:
                raise InputError(f"--label gives words for {'.'.join(target)} twice: keep one.")
            changes[target] = words
    return {
        label.name: {
            name: changes.get((label.name, name), own) for name, own in label.words.items()
        }
        for label in labels
    }


def _targets(labels: tuple[Label, ...], written: str) -> list[tuple[str, str]]:
    """The classes meant by `0` (in every label), `opos` (its positive one) or `opos.0`."""
    targets = [
        (label.name, name)
        for label in labels
        for name in label.classes
        if label.find(written) == name
        or written.casefold() == f"{label.name}.{name}".casefold()
        or (written.casefold() == label.name and name == label.positive)
    ]
    if not targets:
        known = [f"{label.name}.{name}" for label in labels for name in label.classes]
        raise InputError(f"--label {written} names no class of this task: use {listing(known)}.")
    return targets
