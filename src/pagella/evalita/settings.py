"""The suite's options, and the template and words that they come to on a task."""

import re
from collections import Counter
from dataclasses import replace
from typing import Literal

from pydantic import field_validator

from pagella.core.errors import InputError, listing
from pagella.core.settings import ChatSettings, Repeatable, column_roles
from pagella.core.templates import check_template, placeholders
from pagella.core.text import normalise
from pagella.evalita.labels import Label, class_key
from pagella.evalita.tasks import SharedTask


class EvalitaSettings(ChatSettings):
    method: Literal["mask", "likelihood", "imported"] | None = None
    template: str | None = None
    label: Repeatable = ()
    calibrate: Literal["texts", "empty"] = "texts"
    whole_word: bool = False
    column: Repeatable = ()
    group: str | None = None
    by: Repeatable = ()

    @field_validator("method", mode="before")
    @classmethod
    def _is_not_written(cls, method: object) -> object:
        if method == "written":
            raise ValueError("classification compares label words and reads no written answer")
        return method


def chosen_template(task: SharedTask, settings: EvalitaSettings) -> str:
    if settings.template is None:
        return task.template
    template = re.sub(r"(?i)\[mask\]", "{mask}", normalise(settings.template))
    check_template(template, allowed=("text", "mask"), required=("text", "mask"))
    if len(placeholders(template)) > 2:
        raise InputError("The template has {text} or {mask} twice: keep one of each.")
    return template


def chosen_labels(task: SharedTask, settings: EvalitaSettings) -> tuple[Label, ...]:
    """The task's labels, with the words of each `--label NAME=word[,word]` in place."""
    given = [_name_and_words(option) for option in settings.label]
    if not given:
        return task.labels
    if task.labels[0].words:
        labels = _reworded(task.labels, given)
    else:
        labels = (_own_label(task.labels[0].name, given),)
    for label in labels:
        uses = Counter(word for words in label.words.values() for word in words)
        if repeated := [word for word, count in uses.items() if count > 1]:
            raise InputError(
                f"{repeated[0]!r} is twice among the words of {label.name}: "
                "give each class its own words with --label."
            )
    return labels


Given = tuple[str, tuple[str, ...]]


def _name_and_words(option: str) -> Given:
    name, has_words, listed = (part.strip() for part in normalise(option).rpartition("="))
    if not has_words:
        name = listed  # a class that is its own word
    words = tuple(word.strip() for word in listed.split(","))
    if not name or not all(words) or (not has_words and len(words) > 1):
        raise InputError(f"--label {option!r} lacks a name or a word: write NAME=word[,word].")
    return name, words


def _own_label(name: str, given: list[Given]) -> Label:
    keys = {class_key(written): written for written, _ in given}
    if len(keys) < len(given):
        raise InputError("--label names a class twice: list its words once, as NAME=word,word.")
    if len(given) < 2:
        raise InputError("There is only one class: pass --label NAME=word for two or more.")
    return Label(name, dict(given), positive=keys["1"] if keys.keys() == {"0", "1"} else None)


def _reworded(labels: tuple[Label, ...], given: list[Given]) -> tuple[Label, ...]:
    changes: dict[tuple[str, str], tuple[str, ...]] = {}
    for written, words in given:
        for target in _targets(labels, written):
            if target in changes:
                raise InputError(f"--label gives words for {'.'.join(target)} twice: keep one.")
            changes[target] = words

    def words_of(label: Label) -> dict[str, tuple[str, ...]]:
        return {name: changes.get((label.name, name), own) for name, own in label.words.items()}

    return tuple(replace(label, words=words_of(label)) for label in labels)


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


def chosen_columns(settings: EvalitaSettings) -> dict[str, str]:
    return column_roles(settings.column, ("text", "label", "id"))
