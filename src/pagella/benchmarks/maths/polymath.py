"""PolyMath in Italian: its script's reading of a reply beside Pagella's, weighted by level."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from math import isclose

import numpy as np

from pagella import italian
from pagella.benchmarks.maths import answers
from pagella.core.errors import InputError, listing
from pagella.core.replies import answer_span
from pagella.core.requests import Generated
from pagella.core.task import Task
from pagella.data.dataset import Dataset
from pagella.data.sources import Source
from pagella.data.tables import Table
from pagella.results.items import ItemScore
from pagella.results.result import Result
from pagella.results.tallies import sliced_scores, tally_of
from pagella.scorers.base import Sample, Scorer
from pagella.stats.metric import CORRECTED, JUDGED, Floats, Metric
from pagella.task.items import Item
from pagella.task.layout import read_files

WEIGHTS = {"low": 1, "medium": 2, "high": 4, "top": 8}
_SCRIPT_TOLERANCE = 1e-4

_BOX_OR_BRACE = re.compile(r"boxed ?\\?\{|[{}]")
_BETWEEN_BOXES = re.compile(r"[\s$,;\\()]*(?:\b(?:e|ed|o|oppure|and|or)\b[\s$\\(]*)?\\boxed ?\{")
_CLOSING_FORMULA = re.compile(r"(?:\$|\\[(\[])([^$]{1,300}?)(?:\$+|\\[)\]])[\s.*]*\Z")
_LEADING_APPROX = re.compile(r"\A\s*(?:[a-df-zA-Z]\s*)?(?:\\approx|≈)")  # no exact value
_WORD = re.compile(r"[^\W\d_]{4}| (?:[kcm][mgl]|ore|min)\b")
_COMMA_IN_BRACKETS = re.compile(r"(?:[(\[]|\\\{|\A\{)[^()\[\]]*[0-9],[0-9]")
_ONLY_THOUSANDS = re.compile(
    r"(?<![0-9.,])[1-9][0-9]{0,2}"
    r"(?:(?: [0-9]{3})+|([.,])(?:[0-9]{3}(?:\1[0-9]{3})+|000))(?![0-9])"
)


def read_polymath(task: Task, source: Source, header: Sequence[str]) -> tuple[Table, list[str]]:
    """Give each row its `level`: that of its file, or else the start of its id, as in `top-it-7`.

    The subsets' column goes, since subsets would weigh as their size.
    """
    table, warnings = read_files(task, source, header)
    subset = task.subsets.by if task.subsets else ""
    rows = []
    for row in table.rows:
        cells = dict(row.cells)
        level = cells.pop(subset, "") or cells.get("level") or str(cells.get("id")).split("-")[0]
        problem = "" if level in [*WEIGHTS] else f"its level is none of {listing(WEIGHTS)}"
        rows.append(replace(row, cells=cells | {"level": level}, problem=row.problem or problem))
    columns = dict.fromkeys(name for name in (*table.columns, "level") if name != subset)
    return Table(table.path, tuple(columns), rows), warnings


def _counts(level: str, is_right: bool) -> list[float]:
    """Count one item: the right ones of each level, and then all of each level."""
    seen = [float(level == name) for name in WEIGHTS]
    return [count * is_right for count in seen] + seen


def _weighted_accuracy(sums: Floats) -> Floats:
    """Weigh the accuracies of the levels that have items."""
    right, seen = np.split(sums, 2, axis=-1)
    weights = np.where(seen > 0, list(WEIGHTS.values()), 0)
    accuracies = right / np.where(seen > 0, seen, 1)
    return np.asarray((weights * accuracies).sum(axis=-1) / np.maximum(weights.sum(axis=-1), 1))


_WEIGHTED = Metric("weighted_accuracy", from_counts=_weighted_accuracy)
_CORRECTED = _WEIGHTED.with_variant(CORRECTED)


class PolyMathScorer(Scorer):
    metrics = (_WEIGHTED, _CORRECTED)
    columns = ("level",)
    reads_answers = True
    note = (
        "The four levels weigh 1, 2, 4 and 8. weighted_accuracy follows the authors' script, which "
        "takes a reply's first box, deletes its commas and accepts 100 times the gold. "
        "weighted_accuracy_corrected is by Pagella's reading, as are the items' marks."
    )

    def check_items(self, dataset: Dataset[Item]) -> Dataset[Item]:
        if not all(item.columns.get("level") in WEIGHTS for item in dataset.items):
            raise InputError(
                f'{self.task.where} needs each row\'s level: set prepare = "polymath".'
            )
        return dataset

    def score(self, sample: Sample) -> ItemScore:
        reply, gold = sample.output, sample.golds[0]
        assert isinstance(reply, Generated)
        score = _score_answer(reply, gold)
        box = first_box(sample.reply)
        level = sample.question.item.columns["level"]
        marks = {
            _WEIGHTED.name: _counts(level, box is not None and script_accepts(box, gold)),
            _CORRECTED.name: _counts(level, bool(score.correct)),
        }
        return replace(score, marks=marks, details={"prediction_script": box})

    def complete(self, result: Result) -> Result:
        """Weigh the levels again, now with a judge's verdicts on the doubtful replies."""
        plain = next((t.metric for t in result.tallies if t.metric.variant == JUDGED), None)
        if not plain:
            return result
        metric = _WEIGHTED.with_variant(JUDGED, checksum=plain.checksum)
        levels = {item.row: item.columns["level"] for item in result.evaluation.items(Item)}
        by_item = [
            [
                replace(item, marks={metric.name: _counts(levels[item.row], bool(item.correct))})
                for item in items
            ]
            for items in result.by_item
        ]
        tally = tally_of(metric, by_item, samples=self.options.samples or 1)
        scores = sliced_scores([tally], by_item, self.options.seed)
        return replace(result, scores=[*result.scores, *scores], tallies=[*result.tallies, tally])


# Pagella's reading.


def _score_answer(reply: Generated, gold: str) -> ItemScore:
    """Read the answer that follows any thought, and compare it with the gold."""
    start, end = answer_span(reply.text, reply.starts_thinking)
    reading = read_formula(reply.text[start:end])
    if not (reading.answer and reading.span) or (reply.cut_off and reading.doubtful):
        flags = () if reply.cut_off or reply.blocked else ("unreadable",)
        return ItemScore({}, correct=False, doubtful=True, flags=flags)
    answer = _LEADING_APPROX.sub("", reading.answer)
    answer, gold = map(answers.tidy, answers.in_one_angle_unit(answer, gold))
    if ("%" in answer) == ("%" in gold):
        answer, gold = (re.sub(r"\\?%", "", text) for text in (answer, gold))
    golds = [answers.parse(text) for text in _with_percentages(_in_english(gold))]
    notations = dict.fromkeys([_in_italian(answer), _in_english(answer)])
    meanings = [answers.parse(text) for n in notations for text in _with_percentages(n)]
    if not isinstance(golds[0], answers.Equation):  # a value is wanted, as the 113 of `m + n = 113`
        meanings = [m.right if isinstance(m, answers.Equation) else m for m in meanings]
    right = [m for m in meanings if any(answers.same_answer(m, gold) for gold in golds)]
    is_unsure = not right and (
        answer.casefold() == gold.casefold() or not answers.are_comparable(meanings[0], golds[0])
    )
    is_ambiguous = bool(right) and len(notations) > 1 and right[0] != meanings[0]
    return ItemScore(
        {},
        correct=bool(right),
        prediction=answers.plain_value((right or meanings)[0]),
        doubtful=reading.doubtful or reply.cut_off or is_unsure or is_ambiguous,
        span=(start + reading.span[0], start + reading.span[1]),
    )


def read_formula(reply: str) -> italian.Reading:
    """Read the last box. A reply without one is read for a closing formula, or for a number."""
    boxes = [(start, end) for start, end in _boxes(reply) if reply[start:end].strip(" \\")]
    if not boxes:
        formula = _CLOSING_FORMULA.search(reply, max(0, len(reply) - answers.MAX_LENGTH))
        if formula and re.search(r"\\(?!boxed|\{|\})|\^", formula[1]):
            return italian.Reading(formula[1], formula.span(1), doubtful=True)
        return _read_number(reply)
    # Boxes side by side are one list of solutions.
    last = [boxes.pop()]
    while boxes and _BETWEEN_BOXES.fullmatch(reply, boxes[-1][1] + 1, last[-1][0]):
        last.append(boxes.pop())
    contents = dict.fromkeys(reply[start:end].removesuffix("\\") for start, end in reversed(last))
    answer = "; ".join(contents)
    if not re.search(r"[\\^=]", words := answers.tidy(answer)) and _WORD.search(words):
        answer = _read_number(words).answer or answer  # `18 mele`
    return italian.Reading(answer, (last[-1][0], last[0][1]), doubtful=False)


def _boxes(reply: str) -> Iterator[tuple[int, int]]:
    """Yield the span of each closed box's content, in the order in which they close."""
    starts: list[int | None] = []  # None for a brace that opens no box
    for brace in _BOX_OR_BRACE.finditer(reply):
        if brace[0] != "}":
            starts.append(None if brace[0] == "{" else brace.end())
        elif starts and (start := starts.pop()) is not None:
            yield start, brace.start()


def _read_number(text: str) -> italian.Reading:
    """Read a number in prose, and give it as a fraction, which no notation can misread."""
    reading = italian.read_number(text)
    answer = re.sub(
        "[0-9]+,[0-9]+", lambda n: str(Fraction(n[0].replace(",", "."))), reading.answer or ""
    )
    return replace(reading, answer=answer or None)


def _in_italian(text: str) -> str:
    """Rewrite numbers on the view that a dot groups thousands and a comma marks decimals."""
    text = _grouped_by(r"\.", _without_sure_groups(text))
    if ";" in text or not _COMMA_IN_BRACKETS.search(text):
        text = re.sub(r"(?<![0-9.,])([0-9]+),([0-9]+)(?![0-9]|[.,][0-9])", r"\1.\2", text)
    return text.replace("{,}", ".")


def _in_english(text: str) -> str:
    """Rewrite numbers on the view that a comma groups thousands or parts a list."""
    text = _grouped_by(r"\{,\}", _without_sure_groups(text)).replace("{,}", ".")
    return text if _COMMA_IN_BRACKETS.search(text) else _grouped_by(",", text)


def _without_sure_groups(text: str) -> str:
    """Remove what can only group thousands, as in `1 200`, `1.200.000` and `70.000`."""
    text = re.sub(r"\{\.\}|\{,\}(?=000(?![0-9]))", ".", text)
    if _COMMA_IN_BRACKETS.search(text):
        return text
    return _ONLY_THOUSANDS.sub(lambda number: re.sub("[ .,]", "", number[0]), text)


def _grouped_by(separator: str, text: str) -> str:
    number = rf"(?<![0-9.,])[1-9][0-9]{{0,2}}(?:{separator}[0-9]{{3}})+(?![0-9])"
    return re.sub(number, lambda match: re.sub(separator, "", match[0]), text)


def _with_percentages(text: str) -> list[str]:
    """Return `25%` as both 25 and 25/100, since the question may print the sign."""
    return list(dict.fromkeys(re.sub(r"\\?%", meaning, text) for meaning in ("", "/100")))


# The authors' reading. Its faults are kept, since the published figures have them.


def first_box(reply: str) -> str | None:
    text = reply.replace(" ", "")
    boxes = [span for span in _boxes(text) if text.endswith("boxed{", 0, span[0])]
    return text[slice(*min(boxes))] if boxes else None


def script_accepts(box: str, gold: str) -> bool:
    """Compare as the script does: as numbers, as text without brackets, and then as formulas."""
    number, wanted = _script_number(box), _script_number(gold)
    if number is not None and wanted is not None:
        scaled = (wanted / 100, wanted, wanted * 100)
        return any(isclose(number, value, rel_tol=_SCRIPT_TOLERANCE) for value in scaled)
    if re.sub("[{}()]", "", box).lower() == re.sub("[{}()]", "", gold.strip()).lower():
        return True
    answer, expected = (answers.parse(answers.tidy(text)) for text in (box, gold))
    has_words = r"\text" in box  # which the script takes for factors, units too
    return not has_words and answers.same_answer(answer, expected, _SCRIPT_TOLERANCE)


def _script_number(text: str) -> float | None:
    text = text.replace(",", "")
    with suppress(ValueError):
        return float(text)
    with suppress(ValueError):
        return float(text[:-1].removesuffix("\\")) / 100 if text.endswith("%") else None
    return None
