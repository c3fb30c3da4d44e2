"""From stored outputs to a class for each text and label, plain and calibrated."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
from scipy.special import softmax

from pagella.core.options import Options
from pagella.core.requests import Filled, Labelled, Scored
from pagella.core.task import Task, TaskPrompt
from pagella.results.items import Answer, ScoredItem, output_flags
from pagella.scorers.choice import gold_bits, likeliest
from pagella.scorers.task import ScoredPrompt
from pagella.stats.classes import NO_CLASS, Decisions, Indices
from pagella.stats.metric import CALIBRATED, GOLD_PROBABILITY, Floats
from pagella.store.evaluation import Evaluation
from pagella.task.items import Item
from pagella.task.labels import Label, all_words, labels_of
from pagella.task.plan import EMPTY, request_name


@dataclass(frozen=True)
class Classified:
    """The classes that the texts were given under one prompt."""

    items: Sequence[Item]
    labels: Mapping[str, Label]  # those attempted
    plain: Mapping[str, Decisions]
    calibrated: Mapping[str, Decisions]  # empty unless the model scored words
    outputs: Sequence[Filled | Scored] = ()  # one for each text, where it did
    replies: ScoredPrompt | None = None  # where it wrote

    @property
    def words(self) -> tuple[str, ...]:
        return all_words(list(self.labels.values()))

    @property
    def has_whole_words(self) -> bool:
        return any(isinstance(output, Filled) and output.whole_word for output in self.outputs[:1])

    @property
    def groups(self) -> list[str]:
        return [item.group or item.key for item in self.items]

    def predictions(self, label: str, calibrated: bool = False) -> list[str | None]:
        classes = [*self.labels[label].classes, None]  # the last is NO_CLASS's
        decisions = (self.calibrated if calibrated else self.plain)[label]
        return [classes[position] for position in decisions.predicted.tolist()]


def classify(
    evaluation: Evaluation,
    task: Task,
    options: Options,
    prompt: TaskPrompt,
    replies: ScoredPrompt | None,
) -> Classified:
    items, stage = evaluation.items(Item), evaluation.stages[0]
    names = [request_name(prompt, item.row) for item in items]
    labels = {label.name: label for label in labels_of(task, prompt)}
    golds = {
        label.name: _positions(label, [item.gold[n] for item in items if item.gold])
        for n, label in enumerate(labels.values())
    }

    def from_classes(label: str, classes: Sequence[str | None]) -> Decisions:
        predicted = _positions(labels[label], classes)
        return Decisions(golds[label], predicted, np.eye(len(labels[label].classes))[predicted])

    if replies:
        [label] = labels.values()
        decisions = from_classes(label.name, [label.class_of(i.prediction) for i in replies.items])
        return Classified(items, labels, {label.name: decisions}, {}, (), replies)
    if options.method == "imported":
        imported = evaluation.outputs(stage, Labelled)
        rows = [imported[name].labels for name in names]
        attempted = {name: label for name, label in labels.items() if name in rows[0]}
        plain = {name: from_classes(name, [row[name] for row in rows]) for name in attempted}
        return Classified(items, attempted, plain, {})

    output_type: Any = Filled if options.method == "mask" else Scored
    by_name: Mapping[str, Filled | Scored] = evaluation.outputs(stage, output_type)
    outputs, words = [by_name[name] for name in names], all_words(list(labels.values()))
    undecided = np.array([isinstance(o, Scored) and (o.undecided or o.blocked) for o in outputs])

    def from_scores(label: str, scores: Floats, centred: bool = False) -> Decisions:
        winners = _winners(labels[label], scores, items, task, options.seed)
        winners[undecided] = NO_CLASS
        return Decisions(golds[label], winners, scores, centred)

    on_texts = options.calibrate == "texts"
    prior = (
        outputs
        if on_texts
        else [evaluation.outputs(EMPTY, output_type)[request_name(prompt, EMPTY)]]
    )
    plain, calibrated = {}, {}
    for name, label in labels.items():
        scores, bias = _class_scores(label, words, outputs), _class_scores(label, words, prior)
        plain[name] = from_scores(name, scores)
        if options.method != "first-token":  # which knows only the likeliest words' scores
            calibrated[name] = from_scores(name, scores - bias.mean(0), on_texts)
    return Classified(items, labels, plain, calibrated, outputs)


def scored_items(classified: Classified) -> list[ScoredItem]:
    """List each text once for each label."""
    by_label = [_scored_items(classified, label) for label in classified.labels.values()]
    return list(chain.from_iterable(zip(*by_label, strict=True)))


def _word_scores(output: Filled | Scored) -> tuple[float, ...]:
    return output.logits if isinstance(output, Filled) else output.logprobs


def _class_scores(label: Label, words: Sequence[str], outputs: Sequence[Filled | Scored]) -> Floats:
    """Score each class by the mean of its words, as OpenPrompt does."""
    scores = np.array(list(map(_word_scores, outputs)), dtype=float)
    by_class = [list(map(words.index, class_words)) for class_words in label.words.values()]
    return np.stack([scores[:, columns].mean(axis=1) for columns in by_class], axis=1)


def _winners(label: Label, scores: Floats, items: Sequence[Item], task: Task, seed: int) -> Indices:
    winners = np.asarray(scores.argmax(axis=1))
    for row in np.flatnonzero((scores == scores.max(axis=1, keepdims=True)).sum(axis=1) > 1):
        values = dict(zip(label.classes, scores[row], strict=True))
        winners[row] = label.classes.index(likeliest(values, task.ties, seed, items[row].key))
    return winners


def _positions(label: Label, classes: Sequence[str | None]) -> Indices:
    position = {name: label.classes.index(label.find(name) or name) for name in {*classes} if name}
    return np.array([position[name] if name else NO_CLASS for name in classes], dtype=np.intp)


def _scored_items(classified: Classified, label: Label) -> Iterator[ScoredItem]:
    plain, groups = classified.plain[label.name], classified.groups
    columns = {word: classified.words.index(word) for word in chain(*label.words.values())}
    golds = [label.classes[position] for position in plain.gold.tolist()]
    predictions = classified.predictions(label.name)
    calibrated = classified.predictions(label.name, True) if classified.calibrated else []
    # The positive class's score minus the other's, or else the winner's lead.
    is_behind = [label.positive not in (None, prediction) for prediction in predictions]
    margins = np.where(is_behind, -plain.leads, plain.leads).tolist()
    probabilities = softmax(plain.scores, axis=1) * (plain.predicted != NO_CLASS)[:, None]
    by_variant = {"": plain, CALIBRATED: classified.calibrated.get(label.name)}
    scores = {variant: d.scores.tolist() for variant, d in by_variant.items() if d}
    for n, item in enumerate(classified.items):
        gold = golds[n] if golds else None
        details = {"id": item.id} | ({"columns": dict(item.columns)} if item.columns else {})
        fields: dict[str, Any] = {
            "row": item.row,
            "key": item.key,
            "group": groups[n],
            "gold": gold,
            "prediction": predictions[n],
            "slice": {**item.slice, "label": label.name},
            "details": details,
        }
        if classified.replies:
            read = classified.replies.items[n]
            yield replace(read, correct=read.correct if gold else None, **fields)
            continue
        fields |= {"marks": {}, "correct": predictions[n] == gold if gold else None}
        if not classified.outputs:
            yield ScoredItem(prompt="\n".join(item.cells.values()), **fields)
            continue
        output = classified.outputs[n]
        if gold:
            fields["marks"] = {GOLD_PROBABILITY.name: float(probabilities[n, plain.gold[n]])}
        if gold and isinstance(output, Scored) and classified.calibrated:  # so not by first tokens
            fields["marks"] |= gold_bits(output, {columns[w]: w for w in label.words[gold]})
        if calibrated:
            answer = Answer(calibrated[n], calibrated[n] == gold if gold else None)
            fields |= {
                "variants": {CALIBRATED: answer},
                "details": details | {"margin": margins[n]},
            }
        logprobs = {word: _word_scores(output)[column] for word, column in columns.items()}
        fields["class_scores"] = {
            variant: dict(zip(label.words, rows[n], strict=True))
            for variant, rows in scores.items()
        }
        yield ScoredItem(
            prompt=output.prompt, logprobs=logprobs, flags=output_flags(output), **fields
        )
