"""Confusion matrices, counted from a classification's outcomes."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from urllib.parse import urlencode

from pagella.report.page import links
from pagella.report.page.entries import Entry, Place
from pagella.results.items import ScoredItem
from pagella.stats.metric import CALIBRATED

NO_GOLD = "all texts"


@dataclass(frozen=True)
class Confusion:
    entry: Entry
    place: Place  # its label and prompt, where the task has several
    calibrated: bool
    classes: Sequence[str]
    counts: dict[str, list[int]]  # for each gold class, how often each class was predicted

    @property
    def title(self) -> str:
        names = [f"prompt {value}" if key == "prompt" else str(value) for key, value in self.place]
        return ", ".join([*names, "calibrated" if self.calibrated else "plain"])

    def link(self, gold: str, answer: str) -> str:
        cell = {"answer": answer} | ({} if gold == NO_GOLD else {"gold": gold})
        whole = links.to_score(self.entry, "_calibrated" if self.calibrated else "", self.place)
        return f"{whole}&{urlencode(cell)}"


def confusions(entry: Entry) -> Iterator[Confusion]:
    by_label: defaultdict[tuple[str, str | int], list[ScoredItem]] = defaultdict(list)
    for outcome in entry.result.items:
        by_label[str(outcome.slice["label"]), outcome.slice.get("prompt", 0)].append(outcome)
    has_several = len({label for label, _ in by_label}) > 1
    for (label, prompt), outcomes in by_label.items():
        decisions = [[outcome.prediction for outcome in outcomes]]
        if CALIBRATED in outcomes[0].variants:
            decisions.append([outcome.variants[CALIBRATED].prediction for outcome in outcomes])
        golds = [outcome.gold for outcome in outcomes]
        classes = sorted(filter(None, set(golds).union(*decisions)))
        names = [entry.class_name(each, label) for each in classes]
        rows = dict(zip(names, classes, strict=True)) if golds[0] else {NO_GOLD: ""}
        place: Place = (("label", label),) * has_several + (("prompt", prompt),) * bool(prompt)
        for predictions in decisions:
            pairs = Counter(zip(golds, predictions, strict=True))
            counts = {
                n: [pairs[gold or None, each] for each in classes] for n, gold in rows.items()
            }
            yield Confusion(entry, place, predictions is not decisions[0], names, counts)
