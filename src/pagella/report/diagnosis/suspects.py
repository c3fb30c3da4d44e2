"""List the items that a test's author should check: likely wrong golds, and duplicates."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np

from pagella.core.errors import listing
from pagella.report.diagnosis.answers import AnswerSheet
from pagella.report.diagnosis.votes import Dissent, Voter, better_models, could_doubt, find_dissents
from pagella.report.formatting import shortened
from pagella.report.names import training_step
from pagella.report.questions import ItemText, item_texts
from pagella.results.items import ScoredItem

REASONS = DIFFERENT_GOLDS, MODELS_AGREE, DUPLICATE = "different golds", "models agree", "duplicate"
SHEET_COLUMNS = (
    *("task", "row", "id", "label", "reason", "question", "options", "gold", "preferred"),
    *("evidence", "models", "same_as", "passage"),
)
Copy = tuple[ScoredItem, ItemText]
_LONGEST_ANSWER = 100  # characters, in a sentence
_MOST_COPIES = 10  # that an item names


@dataclass(frozen=True)
class Suspect:
    item: ScoredItem
    label: str  # where the task has several
    text: ItemText
    dissent: Dissent | None
    copies: Sequence[Copy]  # the other items that ask the same
    conflict: Copy | None  # the first of them with another gold

    @property
    def reason(self) -> str:
        if self.conflict:
            return DIFFERENT_GOLDS
        return MODELS_AGREE if self.dissent else DUPLICATE

    @property
    def evidence(self) -> str:
        sentences = [self._dissent_sentence(self.dissent)] if self.dissent else []
        if self.conflict:
            item, text = self.conflict
            gold = shortened(text.name(item.gold or ""), _LONGEST_ANSWER)
            sentences.append(f"Row {item.row} asks the same, and its gold is {gold}.")
        elif self.copies:
            noun = "Row {} asks" if len(self.copies) == 1 else "Rows {} ask"
            sentences.append(
                f"{noun.format(listing(item.row for item, _ in self.copies))} the same."
            )
        return " ".join(sentences)

    @property
    def sentence(self) -> str:
        """The gold, and then the evidence against it."""
        gold = shortened(self.text.name(self.item.gold), _LONGEST_ANSWER) if self.item.gold else ""
        of_label = f" of {self.label}" if self.label else ""
        return f"The gold{of_label} is {gold}. {self.evidence}" if gold else self.evidence

    def as_row(self) -> dict[str, Any]:
        dissent, text = self.dissent, self.text
        return {
            "row": self.item.row,
            "id": text.id or None,
            "label": self.label or None,
            "reason": self.reason,
            "question": text.question,
            "options": text.listed_options,
            "gold": self.item.gold,
            "preferred": dissent and dissent.answer,
            "evidence": self.evidence,
            "models": list(dissent.models) if dissent else [],
            "probability": dissent and dissent.probability,
            "same_as": [item.row for item, _ in self.copies],
            "passage": text.passage or None,
        }

    def _dissent_sentence(self, dissent: Dissent) -> str:
        answer, count = shortened(self.text.name(dissent.answer), _LONGEST_ANSWER), dissent.voters
        who = f"{len(dissent.models)} of the {count} better models"
        if len(dissent.models) == count:
            who = "Both better models" if count == 2 else f"All {count} better models"
        sure = (
            f", with a mean probability of {dissent.probability:.2f}" if dissent.probability else ""
        )
        rest = len(dissent.models) < count
        for_gold = f" The gold has {dissent.for_gold or 'none'}." if rest else ""
        return f"{who} answer {answer}{sure}.{for_gold}"


@dataclass(frozen=True)
class Suspects:
    items: Sequence[Suspect]  # the most suspect first
    voters: Sequence[str]  # the runs whose answers counted
    notes: Sequence[str]  # who they are, or why no gold could be checked


def find_suspects(sheet: AnswerSheet) -> Suspects:
    reference, result = sheet.reference, sheet.reference.result
    by_row = item_texts(result)
    items = {
        p: item for p, (item, *_) in zip(reference.positions.tolist(), reference.items, strict=True)
    }
    texts = {p: by_row[item.row, result.label_of(item)] for p, item in items.items()}
    keys = {
        p: (i.gold, tuple(texts[p].options)) for p, i in items.items() if i.gold and texts[p].golds
    }
    has_key = bool(keys) and reference.metric.is_binary
    voters = better_models(sheet, keys) if has_key and len(sheet.runs) > 1 else []
    dissents, copies = dict(find_dissents(voters, keys)), _copies(texts)

    labels = list(dict.fromkeys(result.label_of(item) for item in items.values()))
    suspects = []
    for position in sorted(dissents.keys() | copies.keys(), key=lambda p: (items[p].row, p)):
        item, label = items[position], result.label_of(items[position])
        others = [(items[p], texts[p]) for p in copies.get(position, ()) if p != position]
        shown = label if len(labels) > 1 else ""
        text = texts[position]
        # By a score such as chrF, a question may well have two different references.
        rivals = others if reference.metric.is_binary and text.golds else []
        conflict = next((copy for copy in rivals if not text.shares_gold(copy[1])), None)
        suspect = Suspect(item, shown, text, dissents.get(position), others, conflict)
        # Of plain duplicates the first may stay, and a text is one whatever its labels.
        if suspect.reason != DUPLICATE or (others[0][0].row < item.row and label == labels[0]):
            suspects.append(suspect)
    suspects.sort(
        key=lambda s: (REASONS.index(s.reason), -s.dissent.evidence if s.dissent else inf)
    )
    checked = sum(p in dissents or could_doubt(voters, p, *key) for p, key in keys.items())
    voters = voters if checked else []
    notes = list(_notes(sheet, voters, checked, len(keys), bool(dissents))) if has_key else []
    return Suspects(suspects, [voter.run.name for voter in voters], notes)


def _copies(texts: Mapping[int, ItemText]) -> dict[int, list[int]]:
    """Map each repeated item's position to those of its copies: the first few of each gold."""
    alike = defaultdict(list)
    for position, text in texts.items():
        alike[text.content].append(position)
    copies: dict[int, list[int]] = {}
    for positions in (positions for positions in alike.values() if len(positions) > 1):
        first_of_gold = {texts[position].golds: position for position in reversed(positions)}
        named = sorted({*positions[:_MOST_COPIES], *[*first_of_gold.values()][-_MOST_COPIES:]})
        copies |= dict.fromkeys(positions, named)
    return copies


def _notes(
    sheet: AnswerSheet, voters: Sequence[Voter], checked: int, golds: int, has_dissent: bool
) -> Iterator[str]:
    if len(sheet.runs) < 2:
        yield "One run cannot tell a wrong gold from its own mistake: add runs of other models."
    elif not voters:
        yield (
            "These runs are too few or too weak to tell which golds are wrong. With four options, "
            "that takes two models that score 0.75, or three that score 0.6."
        )
    else:
        names = listing((voter.run.name for voter in voters), 5)
        if checked == golds:
            ending = "." if has_dissent else ": none is in doubt."
            yield f"The golds were checked against {names}{ending}"
        else:
            ending = "." if has_dissent else ", and none of those is in doubt."
            yield (
                f"Only {checked:,} of the {golds:,} golds could be checked against {names}{ending} "
                "For the others, add full runs of good models."
            )
        paths = (voter.run.result.model_path for voter in voters)
        if len({(training_step(path) or [path])[0] for path in paths}) == 1 and has_dissent:
            yield "These are versions of one model, so what they agree on may be its own mistake."
    current = sheet.reference
    lacking = (run for run in sheet.runs if not np.isin(run.positions, current.positions).all())
    if older := [run.name for run in lacking if "data" in current.result.newer(run.result)]:
        yield (
            f"{listing(older, 5)} {'were' if older[1:] else 'was'} scored on older data than "
            f"{current.name}: give the same command again, which asks only what is new."
        )
