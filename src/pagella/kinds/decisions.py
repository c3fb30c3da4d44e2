"""From stored outputs to a class for each text and label, plain and calibrated."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
from scipy.special import softmax

from pagella.core.errors import listing
from pagella.core.requests import Filled, Labelled, Scored
from pagella.core.task import Task, TaskPrompt
from pagella.kinds import questions
from pagella.kinds.marking import flags_of, is_undecided, likeliest
from pagella.kinds.questions import Marked
from pagella.stats.classes import NO_CLASS, Decisions, Indices
from pagella.stats.scores import Floats, Outcome
from pagella.store.evaluation import Evaluation
from pagella.task.items import Item, render_question
from pagella.task.labels import Label, all_words, labels_of
from pagella.task.plan import EMPTY, named
from pagella.task.settings import LabelSettings
from pagella.task.spelling import spelling_faults

_COLLAPSE_SHARE = 0.95
_COLLAPSE_TEXTS = 10  # fewer may well agree by chance


@dataclass(frozen=True)
class Classified:
    """The texts under one prompt, decided."""

    items: Sequence[Item]
    labels: Mapping[str, Label]  # those attempted
    plain: Mapping[str, Decisions]
    calibrated: Mapping[str, Decisions]  # empty unless the model scored words
    outputs: Sequence[Filled | Scored] = ()  # one a text, where it did
    written: Marked | None = None

    @property
    def words(self) -> tuple[str, ...]:
        return all_words(list(self.labels.values()))

    @property
    def has_whole_words(self) -> bool:
        return any(isinstance(each, Filled) and each.whole_word for each in self.outputs[:1])

    def names(self, label: str, calibrated: bool = False) -> list[str | None]:
        classes = [*self.labels[label].classes, None]  # the last is NO_CLASS's
        decisions = (self.calibrated if calibrated else self.plain)[label]
        return [classes[position] for position in decisions.predicted.tolist()]


def classify(
    evaluation: Evaluation, settings: LabelSettings, task: Task, prompt: TaskPrompt
) -> Classified:
    items, stage = evaluation.items(Item), evaluation.stages[0]
    names = [named(prompt, item.row) for item in items]
    labels = {label.name: label for label in labels_of(task, prompt)}
    golds = {
        label.name: _positions(label, [item.gold[n] for item in items if item.gold])
        for n, label in enumerate(labels.values())
    }

    def given(name: str, classes: Sequence[str | None]) -> Decisions:
        chosen = _positions(labels[name], classes)
        return Decisions(golds[name], chosen, np.eye(len(labels[name].classes))[chosen])

    if settings.method == "imported":
        stored = evaluation.outputs(stage, Labelled)
        said = [stored[name].labels for name in names]
        plain = {
            name: given(name, [each[name] for each in said]) for name in labels if name in said[0]
        }
        return Classified(items, {name: labels[name] for name in plain}, plain, {})
    if settings.is_written:
        posed = {
            name: render_question(task, prompt, item, True)
            for name, item in zip(names, items, strict=True)
        }
        marked, [label] = questions.mark(evaluation, settings, posed), labels.values()
        classes = [label.class_of(outcome.prediction) for outcome in marked.outcomes]
        return Classified(items, labels, {label.name: given(label.name, classes)}, {}, (), marked)

    kind: Any = Filled if settings.method == "mask" else Scored
    answers: Mapping[str, Filled | Scored] = evaluation.outputs(stage, kind)
    outputs, words = [answers[name] for name in names], all_words(list(labels.values()))
    undecided = np.array(list(map(is_undecided, outputs)))

    def decided(name: str, scores: Floats, centred: bool = False) -> Decisions:
        winners = _winners(labels[name], scores, items, task, settings.seed)
        winners[undecided] = NO_CLASS
        return Decisions(golds[name], winners, scores, centred)

    on_texts = settings.calibrate == "texts"
    usual = outputs if on_texts else [evaluation.outputs(EMPTY, kind)[named(prompt, EMPTY)]]
    plain, calibrated = {}, {}
    for name, label in labels.items():
        scores, bias = (_class_scores(label, words, each) for each in (outputs, usual))
        plain[name] = decided(name, scores)
        if settings.method != "first-token":  # which knows only the likeliest words' scores
            calibrated[name] = decided(name, scores - bias.mean(0), on_texts)
    return Classified(items, labels, plain, calibrated, outputs)


def outcomes_of(classified: Classified) -> list[Outcome]:
    """For each text, one for each label."""
    by_label = [_outcomes(classified, name) for name in classified.labels]
    return list(chain.from_iterable(zip(*by_label, strict=True)))


def groups_of(items: Sequence[Item]) -> list[str]:
    return [item.group or item.key for item in items]


def warnings(classified: Classified, settings: LabelSettings) -> Iterator[str]:
    for label in classified.labels.values():
        yield from _collapse(classified, label)
    if spellings := _spellings(classified):  # such records are no longer made, but still open
        whole = settings.whole_word or classified.has_whole_words
        faults = spelling_faults(classified.labels.values(), spellings.__getitem__, whole)
        remedy = "choose other words with --label" if whole else "run it again, for whole words"
        yield from (f"{fault}: {remedy}." for fault in dict.fromkeys(faults))


def notes(classified: Classified, settings: LabelSettings) -> Iterator[str]:
    calibrated = classified.calibrated.items()
    if skewed := [name for name, each in calibrated if each.centred and _is_skewed(each)]:
        yield (
            "Calibration on the texts assumes classes of about equal size, which those of "
            f"{listing(skewed)} are not: --calibrate empty assumes nothing about them."
        )
    split = [" ".join(parts) for parts in _spellings(classified).values() if len(parts) > 1]
    if settings.whole_word:
        return
    if classified.has_whole_words:
        yield "Whole words are scored, since first sub-tokens would not tell the classes apart."
    elif split:
        yield f"Only the first sub-token is scored in {listing(split)}: --whole-word scores all."


def _values(output: Filled | Scored) -> tuple[float, ...]:
    return output.logits if isinstance(output, Filled) else output.logprobs


def _class_scores(label: Label, words: Sequence[str], outputs: Sequence[Filled | Scored]) -> Floats:
    """A class scores the mean of its words, as in OpenPrompt."""
    values = np.array([_values(output) for output in outputs], dtype=float)
    columns = [[words.index(word) for word in own] for own in label.words.values()]
    return np.stack([values[:, own].mean(axis=1) for own in columns], axis=1)


def _winners(label: Label, scores: Floats, items: Sequence[Item], task: Task, seed: int) -> Indices:
    winners = np.asarray(scores.argmax(axis=1))
    for row in np.flatnonzero((scores == scores.max(axis=1, keepdims=True)).sum(axis=1) > 1):
        values = dict(zip(label.classes, scores[row], strict=True))
        winners[row] = label.classes.index(likeliest(values, task.ties, seed, items[row].key))
    return winners


def _positions(label: Label, written: Sequence[str | None]) -> Indices:
    known = {name: label.classes.index(label.find(name) or name) for name in set(written) if name}
    return np.array([known[name] if name else NO_CLASS for name in written], dtype=np.intp)


def _outcomes(classified: Classified, name: str) -> Iterator[Outcome]:
    label, plain, words = classified.labels[name], classified.plain[name], classified.words
    own = {word: words.index(word) for word in chain(*label.words.values())}
    golds = [label.classes[position] for position in plain.gold.tolist()]
    groups, predictions = groups_of(classified.items), classified.names(name)
    calibrated = classified.names(name, calibrated=True) if classified.calibrated else []
    # The positive class's score minus the other's, or else the winner's lead.
    behind = [label.positive not in (None, each) for each in predictions]
    margins = np.where(behind, -plain.leads, plain.leads).tolist()
    chances = softmax(plain.scores, axis=1) * (plain.predicted != NO_CLASS)[:, None]
    for row, (item, prediction) in enumerate(zip(classified.items, predictions, strict=True)):
        details: dict[str, object] = {"id": item.id}
        if item.columns:
            details["columns"] = dict(item.columns)
        outcome = Outcome(
            row=item.row,
            key=item.key,
            group=groups[row],
            prompt="\n".join(item.cells.values()),
            gold=golds[row] if golds else None,
            prediction=prediction,
            correct=prediction == golds[row] if golds else None,
            slice={**item.slice, "label": name},
            details=details,
        )
        if classified.written:
            read = classified.written.outcomes[row]
            shown = {"prompt": read.prompt, "response": read.response, "flags": read.flags}
            outcome = replace(outcome, details=details | dict(read.details), **shown)  # type: ignore[arg-type]
        elif classified.outputs:
            output = classified.outputs[row]
            if golds:
                details["gold_probability"] = float(chances[row, plain.gold[row]])
            if calibrated:
                details |= {"margin": margins[row], "prediction_calibrated": calibrated[row]}
            outcome = replace(
                outcome,
                prompt=output.prompt,
                logprobs={word: _values(output)[n] for word, n in own.items()},
                flags=flags_of(output),
            )
        yield outcome


def _collapse(classified: Classified, label: Label) -> Iterator[str]:
    decisions = classified.plain[label.name]
    n, votes = len(decisions.predicted), np.bincount(decisions.predicted + 1, minlength=2)[1:]
    top = int(votes.argmax())
    if n < _COLLAPSE_TEXTS or votes[top] < _COLLAPSE_SHARE * n:
        return
    # Where the other classes are truly that rare, predicting them rarely is no collapse.
    if len(decisions.gold) and 2 * (n - votes[top]) >= np.sum(decisions.gold != top):
        return
    name = label.classes[top]
    found = f"The predictions for {label.name} collapsed: {votes[top]:,} of {n:,} are {name}"
    if classified.calibrated:
        words = "" if (own := listing(label.words[name])) == name else f" ({own})"
        yield f"{found}{words}. Read the calibrated result beside them."
    else:
        yield f"{found}."


def _is_skewed(decisions: Decisions) -> bool:
    sizes = np.bincount(decisions.gold, minlength=decisions.scores.shape[1])
    return bool(sizes.max() > 2 * sizes.min())


def _spellings(classified: Classified) -> dict[str, tuple[str, ...]]:
    """Each word's sub-tokens in a masked model's vocabulary."""
    if classified.outputs and isinstance(classified.outputs[0], Filled):
        return dict(zip(classified.words, classified.outputs[0].subtokens, strict=False))
    return {}
