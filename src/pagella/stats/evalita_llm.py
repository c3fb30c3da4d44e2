"""Evalita-LLM's scorers: lm-eval's, faults and all, and those of the original shared tasks."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence

import numpy as np

from pagella.data.text import normalise
from pagella.stats.bootstrap import CountMetric
from pagella.stats.classes import example_counts, f1, mean_of_defined
from pagella.stats.marks import Answer, Counted, Scorer
from pagella.stats.scores import Floats

NO_ENTITY, NO_RELATION, NO_SYNONYM = "&&NOENT&&", "&&NOREL&&", "&&NOSYN&&"
# The flags opos and oneg of each choice: positive, negative, neutral and mixed.
SENTIMENTS = ((1, 0), (0, 1), (0, 0), (1, 1))
TYPES = ("PER", "LOC", "ORG")
_PER, _ORG, _OUTSIDE = 0, 2, 3
_MOST_SUBSTITUTES = 10


def combined(scores: Sequence[float]) -> float:
    """CPS: the best prompt's score, lowered by how far it stands above the mean."""
    best = max(scores)
    return best * (1 - (best - sum(scores) / len(scores)))


def _class_counts(pairs: Iterable[tuple[int | None, int | None]], classes: int) -> list[float]:
    """From (gold, prediction), flat and in the order of `metrics.classes`."""
    counts = [0.0] * (3 * classes)
    for gold, predicted in pairs:
        for row, found in enumerate([gold, predicted, gold if gold == predicted else None]):
            if found is not None:
                counts[row * classes + found] += 1
    return counts


def _f1s(sums: Floats) -> Floats:
    """Each class's, or NaN for one that never occurs."""
    return f1(sums.reshape(*sums.shape[:-1], 3, -1))


def _macro_f1(sums: Floats) -> Floats:
    return mean_of_defined(_f1s(sums))


def _examples(classes: int) -> Floats:
    return example_counts(classes).reshape(2, classes, -1)


def _over_classes(
    counts: Callable[[Answer], Sequence[float]],
    classes: int,
    value: Callable[[Floats], Floats] = _macro_f1,
) -> Counted:
    return Counted(counts, CountMetric(value, _examples(classes)))


def _gold_items(answer: Answer) -> list[str]:
    return [gold for gold in answer.golds if "$" in gold]


def _tidy(item: str) -> str:
    return "$".join(part.strip() for part in normalise(item).split("$"))


def _named(reply: str, separator: str, golds: Collection[str]) -> set[str]:
    """The pairs on a reply's first line. A right one may hold the separator itself."""
    pieces, found, start = reply.strip().partition("\n")[0].split(separator), set(), 0
    longest = 1 + max((gold.count(separator) for gold in golds), default=0)
    while start < len(pieces):
        joined = (_tidy(separator.join(pieces[start : start + n])) for n in range(longest, 1, -1))
        item = next((each for each in joined if each in golds), _tidy(pieces[start]))
        found.add(item)
        start += 1 + item.count(separator)
    return {item for item in found if "$" in item}


# Admission tests


def _with_digits_as_an_index(answer: Answer) -> float:
    [gold] = answer.golds
    if not gold.isdecimal():
        return answer.chosen == gold
    return len(gold) < 3 and answer.chosen in answer.choices[int(gold) : int(gold) + 1]


ADMISSION = Scorer(
    "choice",
    {"accuracy": _with_digits_as_an_index, "accuracy_corrected": Answer.is_chosen_rightly},
    "accuracy, like lm-eval, takes a right answer made of digits for an option's index where the "
    "options' texts are scored. accuracy_corrected does not, and nor do the items' marks.",
)


# Sentiment


def _flag_counts(answer: Answer) -> list[float]:
    flags = dict(zip(answer.choices, SENTIMENTS, strict=False))
    gold, chosen = flags[answer.golds[0]], flags.get(answer.chosen or "", (None, None))
    return [n for pair in zip(gold, chosen, strict=True) for n in _class_counts([pair], 2)]


def _mean_over_flags(sums: Floats) -> Floats:
    """A flag's value that never occurs has an F1 of 0 here."""
    f1s = f1(sums.reshape(*sums.shape[:-1], 2, 3, 2))
    return np.asarray(np.nan_to_num(f1s).mean(axis=(-2, -1)))


SENTIMENT = Scorer(
    "choice",
    {"f1": Counted(_flag_counts, CountMetric(_mean_over_flags, np.tile(_examples(2), 2)))},
    "f1 is SENTIPOLC's: the mean of the macro-F1s for being positive and for being negative.",
)


# Named entities


def _entity_places(answer: Answer) -> list[float]:
    golds = _gold_items(answer)
    parts = [piece.strip().split("$") for piece in answer.reply.split(",")]
    said = [f"{text}${''.join(rest[:1]).upper()}" for text, *rest in parts if text]
    said = [] if NO_ENTITY in answer.reply else said if answer.reply else ["an empty reply"]
    extra = len(said) - len(golds)
    types = [TYPES.index(gold.rpartition("$")[2]) for gold in golds]
    missed = _PER if extra > 0 else _OUTSIDE
    places = [
        (own, own if gold in said else missed) for gold, own in zip(golds, types, strict=True)
    ]
    return _class_counts(places + [(_OUTSIDE, _ORG)] * extra or [(_OUTSIDE, _OUTSIDE)], 4)


def _without_the_last_label(sums: Floats) -> Floats:
    """It is meant to drop O, and drops the last type where no place has an O."""
    f1s = _f1s(sums)
    seen = (~np.isnan(f1s)).cumsum(axis=-1)
    is_last = (seen == seen[..., -1:]) & (seen > 1)
    return mean_of_defined(np.where(is_last, np.nan, f1s))


def _entities(answer: Answer) -> tuple[set[str], set[str]]:
    golds = set(map(_tidy, _gold_items(answer)))
    reply = re.sub(
        r"\$\s?(per|loc|org)\b\.?", lambda m: f"${m[1].upper()}", answer.reply, flags=re.I
    )
    return golds, _named(reply, ",", golds)


def _entity_counts(answer: Answer) -> list[float]:
    golds, said = _entities(answer)
    return [
        sum(item.endswith(f"${name}") for item in items)
        for items in (golds, said, golds & said)
        for name in TYPES
    ]


ENTITIES = Scorer(
    "text",
    {
        "f1": _over_classes(_entity_places, 4, _without_the_last_label),
        "f1_corrected": _over_classes(_entity_counts, len(TYPES)),
    },
    "f1 is lm-eval's, which gives every person away to a reply with too many pieces, and overlooks "
    "most wrong entities. f1_corrected is the mean over the types of the F1 of distinct entities.",
    lambda answer: set.__eq__(*_entities(answer)),
)


# Relations


def _relation_places(answer: Answer) -> list[float]:
    golds, has_none = _gold_items(answer), NO_RELATION in answer.reply
    if not golds:
        return _class_counts([(0, int(not has_none))], 2)
    parts = ([*piece.split("$"), ""] for piece in answer.reply.split("%"))
    said = [] if has_none else [f"{one.strip()}${other.strip()}" for one, other, *_ in parts]
    found = set(golds) & set(said)
    wrong = sum(each not in found for each in said[: max(len(said) - len(golds), 0)])
    return _class_counts(
        [(1, 1)] * len(found) + [(1, 0)] * (len(golds) - len(found)) + [(0, 1)] * wrong, 2
    )


def _relations(answer: Answer) -> tuple[set[str], set[str]]:
    golds = set(map(_tidy, _gold_items(answer)))
    return golds, _named(answer.reply, "%", golds)


def _relation_counts(answer: Answer) -> list[float]:
    golds, said = _relations(answer)
    return [len(golds), len(said), len(golds & said)]


RELATIONS = Scorer(
    "text",
    {
        "f1": _over_classes(_relation_places, 2),
        "f1_corrected": _over_classes(_relation_counts, 1),
    },
    "f1 is lm-eval's, which rewards finding nothing, punishes the &&NOENT&& that its own examples "
    "teach, and cannot match a percentage. f1_corrected is the F1 of the relations themselves.",
    lambda answer: set.__eq__(*_relations(answer)),
)


# Lexical substitution


def _credit(answer: Answer, said: Sequence[str]) -> list[float]:
    """The share of the annotators' votes that was won, and whether each side has any word."""
    votes = [(word, int(n)) for word, _, n in (g.rpartition("$") for g in _gold_items(answer))]
    by_word, total = dict(reversed(votes)), sum(n for _, n in votes)
    return [sum(by_word.get(word, 0) for word in said) / (total or 1), bool(said), bool(votes)]


def _usual_credit(answer: Answer) -> list[float]:
    pieces = answer.reply.partition("\n")[0].split(",")
    bare = (each[1:-1] if each.startswith('"') and each.endswith('"') else each for each in pieces)
    said = [each.strip().replace('"', "") for each in bare if each][:_MOST_SUBSTITUTES]
    return _credit(answer, [*said[:-1], *("".join(filter(str.isalpha, w)) for w in said[-1:])])


def _corrected_credit(answer: Answer) -> list[float]:
    pieces = normalise(answer.reply).strip().partition("\n")[0].split(",")
    said = dict.fromkeys(each.strip(' \t".;') for each in pieces if NO_SYNONYM not in each)
    return _credit(answer, list(filter(None, said))[:_MOST_SUBSTITUTES])


def _harmonic_mean(sums: Floats) -> Floats:
    """Of the credit for each item that was answered, and for each that has a gold."""
    return np.asarray(2 * sums[..., 0] / np.maximum(sums[..., 1:], 1).sum(axis=-1))


_CREDIT_F1 = CountMetric(_harmonic_mean, np.array([[[1.0, 1, 1]], [[0, 1, 1]]]))
SUBSTITUTES = Scorer(
    "text",
    {
        "f1": Counted(_usual_credit, _CREDIT_F1),
        "f1_corrected": Counted(_corrected_credit, _CREDIT_F1),
    },
    "f1 is lm-eval's, which credits a word each time it is repeated, and takes the spaces out of "
    "the last one. f1_corrected does neither. An item is marked right if it earns any credit.",
    lambda answer: _corrected_credit(answer)[0] > 0,
)
