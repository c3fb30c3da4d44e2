"""Score replies by their instructions: strict and loose, by prompt and by instruction."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from pagella.core.digests import digest
from pagella.core.errors import InputError, listing, rows_warning
from pagella.data.dataset import Dataset
from pagella.data.tables import RowError
from pagella.data.text import normalise
from pagella.results.items import ItemScore, Mark, ScoredItem
from pagella.results.tallies import ByItem, tally_of
from pagella.scorers.base import Sample, Scorer
from pagella.scorers.instructions import rows
from pagella.scorers.instructions.ifeval import FAMILIES, Rules
from pagella.scorers.instructions.italian import ItalianRules
from pagella.stats.metric import Floats, Metric
from pagella.stats.scores import Score
from pagella.task.items import Item, Question, render_question


def _share_followed(sums: Floats) -> Floats:
    return np.asarray(sums[..., 0] / np.maximum(sums[..., 1], 1))


# An item's counts are the instructions that it follows, and all its instructions.
_EXAMPLES = np.array([[[1.0, 1.0]], [[0.0, 1.0]]])
PROMPT_STRICT = Metric("prompt_strict", is_binary=True)
PROMPT_LOOSE = Metric("prompt_loose", is_binary=True)
INSTRUCTION_STRICT = Metric("instruction_strict", from_counts=_share_followed, examples=_EXAMPLES)
INSTRUCTION_LOOSE = replace(INSTRUCTION_STRICT, name="instruction_loose")


class InstructionScorer(Scorer):
    metrics = (PROMPT_STRICT, INSTRUCTION_STRICT, PROMPT_LOOSE, INSTRUCTION_LOOSE)
    columns = (rows.ID_COLUMN, rows.ARGUMENT_COLUMN)
    needs_gold = False
    note = (
        "A prompt counts if its reply follows all its instructions. A loose score also tries the "
        "reply without its first line, its last line and its asterisks."
    )

    def check_items(self, dataset: Dataset[Item]) -> Dataset[Item]:
        """Skip the rows that cannot be checked, and name those that the prompt makes unfair.

        The unfair ones are scored, as they are in published figures.
        """
        items, skipped = [], defaultdict[str, list[int]](list)
        faults = defaultdict[str, dict[int, str]](dict)  # by instruction, and then by row
        for item in dataset.items:
            try:
                for id_, fault in self._faults(item):
                    faults[id_][item.row] = fault
                # Runs pair on an item only where they were checked for the same instructions.
                key = digest(item.key, *map(item.columns.get, self.columns))[:16]
                items.append(replace(item, key=key))
            except RowError as error:
                skipped[f"skipped: {error}"].append(item.row)
        warnings = [rows_warning(reason, numbers) for reason, numbers in skipped.items()]
        for id_, by_row in faults.items():
            examples = listing(dict.fromkeys(by_row.values()), 3)
            problem = f"scored all the same, with a fault in {id_}: {examples}"
            warnings.append(rows_warning(problem, list(by_row)))
        if not items:
            raise InputError(
                f"{dataset.source.name} has no row whose instructions can be checked: correct "
                f"its columns {rows.ID_COLUMN} and {rows.ARGUMENT_COLUMN}. {' '.join(warnings[:3])}"
            )
        size = dataset.size - (len(dataset.items) - len(items))
        return replace(dataset, items=items, size=size, warnings=[*dataset.warnings, *warnings])

    def score(self, sample: Sample) -> ItemScore:
        reply = normalise(sample.reply)
        instructions = rows.read_instructions(sample.question.item)
        rules = self._rules(sample.question, instructions, reply)
        texts = _loose_texts(reply)
        strict, loose, broken, doubts = [], [], [], []
        for instruction in instructions:
            followed, reason, doubt = instruction.check(rules, reply)
            strict.append(followed)
            loose.append(followed or any(instruction.check(rules, t).followed for t in texts))
            if not followed:
                broken.append(f"{instruction.id}: {reason}.")
            reasons = filter(None, [doubt, *instruction.faults(rules)])
            doubts += [f"{instruction.id}: {reason}." for reason in reasons]
        return ItemScore(
            _marks(strict, loose),
            correct=all(strict),
            prediction=reply.strip(),
            doubtful=bool(doubts),
            flags=("doubtful",) if doubts else (),
            details={
                "instructions": [instruction.id for instruction in instructions],
                "followed": strict,
                "followed_loose": loose,
                "broken": " ".join(broken) or None,
                "doubts": " ".join(doubts) or None,
            },
        )

    def language_of(self, sample: Sample) -> str:
        instructions = rows.read_instructions(sample.question.item)
        return rows.requested_language(instructions, sample.question.text, self.task.language)

    def extra_scores(self, by_item: ByItem) -> Iterator[Score]:
        """Score each family of instructions, on the items that have one of it."""
        metrics = [m for m in self.metrics if m.from_counts and m.name in self.task.metrics]
        for family in sorted(FAMILIES):
            members = [
                [_within_family(item, family) for item in items]
                for items in by_item
                if any(_are_in_family(items[0], family))
            ]
            for metric in metrics if members else ():
                estimate = tally_of(metric, members).estimate(self.options.seed)
                yield Score(metric, estimate, {"family": family})

    def _rules(
        self, question: Question, instructions: Sequence[rows.Instruction], reply: str = ""
    ) -> Rules:
        prompt = f"{question.description}\n{question.text}"
        if self.task.language == "en":
            return Rules(prompt, reply)
        language = rows.requested_language(instructions, prompt, self.task.language)
        return ItalianRules(prompt, reply, language)

    def _faults(self, item: Item) -> Iterator[tuple[str, str]]:
        """Yield each instruction that a prompt does not ask for, with what is wrong."""
        instructions = rows.read_instructions(item)
        for prompt in self.task.prompts:
            question = render_question(self.task, prompt, item, written=True)
            rules = self._rules(question, instructions)
            for instruction in instructions:
                yield from ((instruction.id, fault) for fault in instruction.faults(rules))


def _loose_texts(reply: str) -> list[str]:
    """Return the reply without its first line, its last or both, and also without asterisks."""
    lines = reply.split("\n")
    shortened = ["\n".join(part).strip() for part in (lines[1:], lines[:-1], lines[1:-1])]
    plain = [text.replace("*", "") for text in (reply, *shortened)]
    return [text for text in dict.fromkeys([*shortened, *plain]) if text != reply]


def _marks(strict: Sequence[bool], loose: Sequence[bool]) -> dict[str, Mark]:
    return {
        PROMPT_STRICT.name: float(all(strict)),
        INSTRUCTION_STRICT.name: (sum(strict), len(strict)),
        PROMPT_LOOSE.name: float(all(loose)),
        INSTRUCTION_LOOSE.name: (sum(loose), len(loose)),
    }


def _are_in_family(item: ScoredItem, family: str) -> list[bool]:
    return [id_.startswith(f"{family}:") for id_ in item.details["instructions"]]


def _within_family(item: ScoredItem, family: str) -> ScoredItem:
    """Mark an item by its instructions of one family alone."""
    chosen = _are_in_family(item, family)
    strict = list(compress(item.details["followed"], chosen))
    loose = list(compress(item.details["followed_loose"], chosen))
    return replace(item, marks=_marks(strict, loose))
