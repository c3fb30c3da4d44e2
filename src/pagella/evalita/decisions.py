"""From stored outputs to a class for each text and label, plain and calibrated."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from pagella.core.requests import Filled, Labelled, Scored
from pagella.core.task import Finished
from pagella.evalita.labels import Label
from pagella.evalita.prompts import EMPTY, TEXTS, all_words
from pagella.evalita.settings import EvalitaSettings, chosen_labels
from pagella.evalita.tasks import TASKS, SharedTask
from pagella.evalita.texts import Text

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]


@dataclass(frozen=True)
class Decisions:
    """One label on every text. Classes go by their position in the label."""

    label: Label
    gold: Indices  # empty if the data has none
    scores: Floats  # (texts, classes); the highest wins
    centred: bool = False  # on these texts' own means, which differ in a resample

    @cached_property
    def predicted(self) -> Indices:
        return np.asarray(self.scores.argmax(axis=1))

    @cached_property
    def leads(self) -> Floats:
        """How far each winner is ahead of the next class."""
        ranked = np.sort(self.scores, axis=1)
        return ranked[:, -1] - ranked[:, -2]

    @property
    def margins(self) -> Floats:
        """The positive class's score minus the other's, or else the winner's lead."""
        if self.label.positive is None:
            return self.leads
        wins = self.predicted == self.label.classes.index(self.label.positive)
        return np.where(wins, self.leads, -self.leads)

    def names(self) -> list[str]:
        classes = self.label.classes
        return [classes[position] for position in self.predicted.tolist()]

    def on(self, rows: Sequence[int]) -> "Decisions":
        """Some of the texts, under the calibration of all."""
        return Decisions(self.label, self.gold[list(rows)], self.scores[list(rows)])


@dataclass(frozen=True)
class Classified:
    """A stored evaluation, decided."""

    task: SharedTask
    settings: EvalitaSettings
    texts: Sequence[Text]
    outputs: Sequence[Filled | Scored]  # one a text; none if the predictions were imported
    plain: Mapping[str, Decisions]  # by label, for those attempted
    calibrated: Mapping[str, Decisions]  # empty if the predictions were imported

    @property
    def words(self) -> tuple[str, ...]:
        return all_words([decisions.label for decisions in self.plain.values()])

    @property
    def has_gold(self) -> bool:
        return bool(self.texts[0].gold)


def classified(evaluation: Finished) -> Classified:
    task, settings = TASKS[evaluation.task], evaluation.settings(EvalitaSettings)
    texts, labels = evaluation.items(Text), chosen_labels(task, settings)
    if settings.method == "imported":
        records = evaluation.records(TEXTS, Labelled)
        given = [records[text.key].labels for text in texts]
        attempted = [label for label in labels if label.name in given[0]]
        plain = {label.name: _imported(label, texts, given) for label in attempted}
        return Classified(task, settings, texts, (), plain, {})

    def stored(stage: str) -> Mapping[str, Filled | Scored]:
        if settings.method == "mask":
            return evaluation.records(stage, Filled)
        return evaluation.records(stage, Scored)

    answers, words = stored(TEXTS), all_words(labels)
    outputs = [answers[text.key] for text in texts]
    on_texts = settings.calibrate == "texts"
    plain, calibrated = {}, {}
    for label in labels:
        scores = _class_scores(label, words, outputs)
        bias = scores if on_texts else _class_scores(label, words, [stored(EMPTY)[EMPTY]])
        decisions = plain[label.name] = Decisions(label, _gold(label, texts), scores)
        calibrated[label.name] = replace(decisions, scores=scores - bias.mean(0), centred=on_texts)
    return Classified(task, settings, texts, outputs, plain, calibrated)


def word_values(output: Filled | Scored) -> tuple[float, ...]:
    return output.logits if isinstance(output, Filled) else output.logprobs


def _class_scores(label: Label, words: Sequence[str], outputs: Sequence[Filled | Scored]) -> Floats:
    """A class scores the mean of its words, as in OpenPrompt."""
    values = np.array([word_values(output) for output in outputs], dtype=float)
    columns = [[words.index(word) for word in own] for own in label.words.values()]
    return np.stack([values[:, own].mean(axis=1) for own in columns], axis=1)


def _imported(label: Label, texts: Sequence[Text], given: Sequence[Mapping[str, str]]) -> Decisions:
    chosen = _positions(label, given)
    return Decisions(label, _gold(label, texts), np.eye(len(label.classes))[chosen])


def _gold(label: Label, texts: Sequence[Text]) -> Indices:
    return _positions(label, [text.gold for text in texts if text.gold])


def _positions(label: Label, rows: Sequence[Mapping[str, str]]) -> Indices:
    written = [row[label.name] for row in rows]
    position = {name: label.classes.index(label.find(name) or name) for name in set(written)}
    return np.array([position[name] for name in written], dtype=np.intp)
