"""F1 of named entities and of relations, which a reply lists as `Roma$LOC` and `12 mg$sodio`."""

import re
from collections.abc import Callable, Collection, Sequence

import numpy as np

from pagella.benchmarks.evalita_llm.pairs import NO_ENTITY, NO_RELATION, PairScorer, gold_pairs
from pagella.data.text import normalise
from pagella.results.items import ItemScore
from pagella.scorers.base import Sample
from pagella.stats.classes import f1, flat_counts, flat_examples, mean_of_defined
from pagella.stats.metric import CORRECTED, Floats, Metric

TYPES = ("PER", "LOC", "ORG")
_PER, _ORG, _OUTSIDE = 0, 2, 3
_TYPE = re.compile(r"\$\s?(per|loc|org)\b\.?", re.IGNORECASE)


def _f1_by_class(sums: Floats) -> Floats:
    return f1(sums.reshape(*sums.shape[:-1], 3, -1))


def _macro_f1(sums: Floats) -> Floats:
    return mean_of_defined(_f1_by_class(sums))


def _macro_f1_without_last_class(sums: Floats) -> Floats:
    """lm-eval means to drop the class O, and drops the last type where no position has an O."""
    f1s = _f1_by_class(sums)
    seen = (~np.isnan(f1s)).cumsum(axis=-1)
    is_last = (seen == seen[..., -1:]) & (seen > 1)
    return mean_of_defined(np.where(is_last, np.nan, f1s))


def _metrics(lm_eval: Callable[[Floats], Floats], classes: int, types: int) -> Sequence[Metric]:
    official = Metric("f1", from_counts=lm_eval, examples=flat_examples(classes))
    return official, official.with_variant(
        CORRECTED, from_counts=_macro_f1, examples=flat_examples(types)
    )


class EntityScorer(PairScorer):
    metrics = _metrics(_macro_f1_without_last_class, len(TYPES) + 1, len(TYPES))
    note = (
        "f1 is lm-eval's: where a reply lists more pieces than the gold has entities, every person "
        "counts as found, and most wrong entities cost nothing. f1_corrected is the mean over the "
        "types of the F1 of distinct entities."
    )

    def score(self, sample: Sample) -> ItemScore:
        golds = set(map(_tidy, gold_pairs(sample)))
        pieces = _pieces(_TYPE.sub(lambda match: f"${match[1].upper()}", sample.reply), ",", golds)
        counts = [
            sum((entity.endswith(f"${name}") for entity in entities), 0.0)
            for entities in (golds, pieces, golds & pieces)
            for name in TYPES
        ]
        marks = {"f1": _lm_eval_entity_counts(sample), "f1_corrected": counts}
        return ItemScore(marks, correct=_lists_just(golds, pieces))


class RelationScorer(PairScorer):
    metrics = _metrics(_macro_f1, 2, 1)
    note = (
        "f1 is lm-eval's, which rewards finding nothing, punishes the &&NOENT&& that its own "
        "examples teach, and cannot match a percentage. f1_corrected is the F1 of the relations "
        "themselves."
    )

    def score(self, sample: Sample) -> ItemScore:
        golds = set(map(_tidy, gold_pairs(sample)))
        pieces = _pieces(sample.reply, "%", golds)
        counts: list[float] = [
            len(golds),
            sum("$" in piece for piece in pieces),
            len(golds & pieces),
        ]
        marks = {"f1": _lm_eval_relation_counts(sample), "f1_corrected": counts}
        return ItemScore(marks, correct=_lists_just(golds, pieces))


def _tidy(pair: str) -> str:
    return "$".join(part.strip() for part in normalise(pair).split("$"))


def _pieces(reply: str, separator: str, golds: Collection[str]) -> set[str]:
    """Split a reply's first line. A right pair may hold the separator itself."""
    parts, pieces, start = reply.strip().partition("\n")[0].split(separator), set(), 0
    longest = 1 + max((gold.count(separator) for gold in golds), default=0)
    while start < len(parts):
        joined = (_tidy(separator.join(parts[start : start + n])) for n in range(longest, 1, -1))
        piece = next((text for text in joined if text in golds), _tidy(parts[start]))
        pieces.add(piece)
        start += 1 + piece.count(separator)
    return pieces


def _lists_just(golds: set[str], pieces: set[str]) -> bool:
    """Check that a reply lists the golds and nothing else, or says that there are none."""
    listed = {piece for piece in pieces if piece.strip(".")}
    if golds:
        return listed == golds
    return bool(listed) and all(piece.strip(".") in (NO_ENTITY, NO_RELATION) for piece in listed)


def _lm_eval_entity_counts(sample: Sample) -> list[float]:
    golds, reply = gold_pairs(sample), sample.reply
    parts = [piece.strip().split("$") for piece in reply.split(",")]
    listed = [f"{text}${''.join(rest[:1]).upper()}" for text, *rest in parts if text]
    listed = [] if NO_ENTITY in reply else listed if reply else ["an empty reply"]
    extra = len(listed) - len(golds)
    types = [TYPES.index(gold.rpartition("$")[2]) for gold in golds]
    if_missed = _PER if extra > 0 else _OUTSIDE
    pairs = [(t, t if gold in listed else if_missed) for gold, t in zip(golds, types, strict=True)]
    return flat_counts(pairs + [(_OUTSIDE, _ORG)] * extra or [(_OUTSIDE, _OUTSIDE)], 4)


def _lm_eval_relation_counts(sample: Sample) -> list[float]:
    golds, has_none = gold_pairs(sample), NO_RELATION in sample.reply
    if not golds:
        return flat_counts([(0, int(not has_none))], 2)
    parts = ([*piece.split("$"), ""] for piece in sample.reply.split("%"))
    listed = [] if has_none else [f"{one.strip()}${other.strip()}" for one, other, *_ in parts]
    hits = set(golds) & set(listed)
    wrong = sum(pair not in hits for pair in listed[: max(len(listed) - len(golds), 0)])
    pairs = [(1, 1)] * len(hits) + [(1, 0)] * (len(golds) - len(hits)) + [(0, 1)] * wrong
    return flat_counts(pairs, 2)
