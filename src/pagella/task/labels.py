"""The labels of a classification task: their classes, and the words that a model answers with."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from pagella.core.errors import InputError, listing
from pagella.core.task import Task, TaskPrompt, Words
from pagella.data.tables import class_index
from pagella.data.text import normalise

LabelOption = tuple[str, tuple[str, ...]]  # a --label's name and words
_TRUTH = {"vero": "1", "true": "1", "falso": "0", "false": "0"}


@dataclass(frozen=True)
class Label:
    name: str  # the role of its column in the data
    words: Words  # by class
    positive: str | None = None

    @property
    def classes(self) -> list[str]:
        return list(self.words)

    def find(self, text: str) -> str | None:
        """Find the class that a cell or an option names, however it is spelt."""
        if text in self.words:
            return text
        key = class_key(text)
        if key in self._by_key:
            return self._by_key[key]
        alike = [name for other, name in self._by_key.items() if _fold(other) == _fold(key)]
        return alike[0] if len(alike) == 1 else self._by_key.get(class_index(text))

    def class_of(self, word: str | None) -> str | None:
        return next((name for name, words in self.words.items() if word in words), None)

    @cached_property
    def _by_key(self) -> dict[str, str]:
        return {class_key(name): name for name in self.words}


def class_key(text: str) -> str:
    """Normalise a class's name, so that `1`, `1,0` and `VERO` are equal, as are `F` and `f.`."""
    key = re.sub(r"(?<=\w)\.$", "", unicodedata.normalize("NFKC", text).strip().casefold())
    whole = re.fullmatch(r"(-?\d+)[.,]0+(?:e\+00)?", key)
    return whole[1] if whole else _TRUTH.get(key, key)


@lru_cache(maxsize=1024)
def _fold(key: str) -> str:
    """Remove accents, which class names lose in capitals and in code: `SI`, `attualita`."""
    return re.sub(r"[\u0300\u0301]|['’]$", "", unicodedata.normalize("NFD", key))


def labels_of(task: Task, prompt: TaskPrompt) -> tuple[Label, ...]:
    """Return the task's labels, with this prompt's words. Of the classes 0 and 1, 1 is positive."""
    words: dict[str, Any] = prompt.labels if len(task.gold) > 1 else {task.gold[0]: prompt.labels}

    def label(name: str) -> Label:
        classes = {class_key(class_name): class_name for class_name in words[name]}
        default = "1" if classes.keys() == {"0", "1"} else ""
        return Label(name, words[name], classes.get(class_key(task.positive or default)))

    return tuple(map(label, task.gold))


def all_words(labels: Sequence[Label]) -> tuple[str, ...]:
    """List each word once, in the order of a request and of its output."""
    listed = (word for label in labels for words in label.words.values() for word in words)
    return tuple(dict.fromkeys(listed))


def apply_label_options(task: Task, prompt: TaskPrompt, options: Sequence[str]) -> TaskPrompt:
    """Apply each `--label NAME=word[,word]` to a prompt. If it has no classes, they define them."""
    if not options:
        return prompt
    parsed, labels = list(map(_parse_option, options)), labels_of(task, prompt)
    words = _replace_words(labels, parsed) if labels[0].words else {labels[0].name: dict(parsed)}
    if not labels[0].words and len({class_key(name) for name, _ in parsed}) < len(parsed):
        raise InputError("--label names a class twice: list its words once, as NAME=word,word.")
    for name, classes in words.items():
        if len(classes) < 2:
            raise InputError("There is only one class: pass --label NAME=word for two or more.")
        if repeated := repeated_word(classes):
            raise InputError(
                f"{repeated!r} is twice among the words of {name}: "
                "give each class its own words with --label."
            )
    return prompt.model_copy(update={"labels": words if len(words) > 1 else words[labels[0].name]})


def repeated_word(words_by_class: Words) -> str | None:
    uses = Counter(word for words in words_by_class.values() for word in words)
    return next((word for word, count in uses.items() if count > 1), None)


def _parse_option(option: str) -> LabelOption:
    name, has_words, listed = (part.strip() for part in normalise(option).rpartition("="))
    if not has_words:
        name = listed  # a class that is its own word
    words = tuple(word.strip() for word in listed.split(","))
    if not name or not all(words) or (not has_words and len(words) > 1):
        raise InputError(f"--label {option!r} lacks a name or a word: write NAME=word[,word].")
    return name, words


def _replace_words(labels: Sequence[Label], options: Sequence[LabelOption]) -> dict[str, Words]:
    """Give new words to the classes named as `0` (in every label), `opos` or `opos.0`."""
    words_by_label, replaced = {label.name: dict(label.words) for label in labels}, set()
    classes = {f"{label.name}.{name}": (label, name) for label in labels for name in label.classes}
    for target, words in options:
        matches = {
            path: (label, name)
            for path, (label, name) in classes.items()
            if label.find(target) == name
            or target.casefold() == path.casefold()
            or (target.casefold() == label.name and name == label.positive)
        }
        if not matches:
            names = listing(classes)
            raise InputError(f"--label {target} names no class of this task: use {names}.")
        for path, (label, name) in matches.items():
            if path in replaced:
                raise InputError(f"--label gives words for {path} twice: keep one.")
            replaced.add(path)
            words_by_label[label.name][name] = words
    return words_by_label
