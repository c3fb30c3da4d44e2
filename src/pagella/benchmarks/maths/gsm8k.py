"""GSM8K in Italian: ITA-Bench's two readings of a reply, with their faults, beside Pagella's."""

import re
from dataclasses import replace

from pagella.core.requests import Generated
from pagella.data.dataset import Dataset
from pagella.results.items import ItemScore
from pagella.scorers.answer import AnswerScorer
from pagella.scorers.base import Sample
from pagella.stats.metric import ACCURACY, CORRECTED
from pagella.task.items import Item

_STRICT = re.compile(r"#### (-?[0-9.,]+)")
_FLEXIBLE = re.compile(r"-?[$0-9.,]{2,}|-?[0-9]+")
_THOUSANDS = re.compile(
    r"(?<![0-9.,])([1-9][0-9]{0,2})(?:[.,]|\{[.,]\})([0-9]{3})(?![0-9]|\{?[.,]\}?[0-9])"
)
_ENGLISH_GOLD = re.compile(r"-?[1-9][0-9]{0,2}(?:,[0-9]{3})+")


class Gsm8kScorer(AnswerScorer):
    metrics = (ACCURACY, ACCURACY.with_variant(CORRECTED), ACCURACY.with_variant("strict"))
    note = (
        "accuracy is by ITA-Bench's flexible rule, which takes a reply's last number and deletes "
        "its commas, so that 2,5 is 25 and 70.000 is not 70000. accuracy_strict takes the number "
        "after the first ####. accuracy_corrected is by Pagella's reading, as are the items' marks."
    )

    def check_items(self, dataset: Dataset[Item]) -> Dataset[Item]:
        """Write a gold such as `2,125` as 2125, since GSM8K's commas group thousands."""
        items = [replace(item, gold=tuple(map(_ungrouped, item.gold))) for item in dataset.items]
        return replace(dataset, items=items)

    def score(self, sample: Sample) -> ItemScore:
        reply = sample.output
        assert isinstance(reply, Generated)
        score = super().score(replace(sample, output=replace(reply, text=_regrouped(reply.text))))
        golds = set(map(_as_compared, sample.golds))
        flexible, strict = read_flexibly(sample.reply), read_strictly(sample.reply)
        marks = {
            "accuracy": float(flexible in golds),
            "accuracy_corrected": score.marks["accuracy"],
            "accuracy_strict": float(strict in golds),
        }
        return replace(
            score,
            marks=marks,
            prediction=score.prediction and score.prediction.removesuffix("%"),
            details={"prediction_script": flexible},
        )


def read_flexibly(reply: str) -> str | None:
    """Return the last run of digits, dots, commas and dollars, as ITA-Bench compares it."""
    numbers = _FLEXIBLE.findall(reply)
    return _as_compared(numbers[-1]) if numbers else None


def read_strictly(reply: str) -> str | None:
    """Return the first number after `#### `, as ITA-Bench compares it."""
    number = _STRICT.search(reply)
    return _as_compared(number[1]) if number else None


def _as_compared(number: str) -> str:
    return number.replace(",", "").replace("$", "").removesuffix(".")


def _ungrouped(gold: str) -> str:
    return gold.replace(",", "") if _ENGLISH_GOLD.fullmatch(gold) else gold


def _regrouped(reply: str) -> str:
    """Write `1.250` and `1,250` as `1 250`, since GSM8K's results are whole numbers.

    The reply keeps its length, so that the answer's span holds for the original.
    """
    return _THOUSANDS.sub(lambda n: f"{n[1]}\N{THIN SPACE}{n[2]}".ljust(len(n[0])), reply)
