"""Each item in its author's words: question, passage and options, without the prompt around."""

import re
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field

from pagella import benchmarks
from pagella.core.task import Task
from pagella.results.result import Result
from pagella.scorers.answer import is_right, read_answer
from pagella.task.items import Item, Question, render_question
from pagella.task.labels import labels_of
from pagella.task.templates import cells_in_prompts

ClassWords = Mapping[str, Mapping[str, str]]  # by label, and then by class
_FIRST_LETTER = re.compile(r"\(?[Aa][.):]?[ \t]*(?:- )?\Z")


@dataclass(frozen=True)
class ItemText:
    question: str
    content: Hashable  # equal for items that ask the same, whatever their gold or order of options
    passage: str = ""
    options: Mapping[str, str] = field(default_factory=dict)  # the words that each answer means
    golds: frozenset[str] = frozenset()  # in those words
    id: str = ""  # in the data
    open_question: Question | None = None  # where the gold can be spelt in several ways

    def shares_gold(self, other: "ItemText") -> bool:
        """Tell whether a gold of one item, given as a reply, would be right for the other."""
        return not self.golds.isdisjoint(other.golds) or any(
            is_right(question, read_answer(question, gold).answer)
            for question, golds in (
                (self.open_question, other.golds),
                (other.open_question, self.golds),
            )
            if question
            for gold in golds
        )

    def name(self, answer: str) -> str:
        """Give a letter or a class its words, as in `B (Bari)`."""
        words = self.options.get(answer, answer)
        return answer if words == answer else f"{answer} ({words})"

    @property
    def listed_options(self) -> list[str]:
        return [words if words == a else f"{a}. {words}" for a, words in self.options.items()]


def item_texts(result: Result) -> dict[tuple[int, str], ItemText]:
    """Describe the items by row and label. A task without questions gives its prompts."""
    task = result.definition
    if task.kind not in ("choice", "label", "text"):
        return {(item.row, ""): ItemText(item.prompt, item.key) for item in reversed(result.items)}
    apart = {name for name, key in cells_in_prompts(task).items() if key == "answer"}
    # A benchmark's category only heads its question. A user's column, such as a tense, may be
    # what is asked.
    if not task.own_file and (file := benchmarks.bundled().get(task.name)):
        by = file.keys.get("by", ())
        apart.update([by] if isinstance(by, str) else by)
    words = class_words(result)
    return {
        (item.row, label): text
        for item in result.evaluation.items(Item)
        for label, text in _describe(task, item, result.is_written, apart, words)
    }


def class_words(result: Result) -> ClassWords:
    """Give each class of a classification its first word or, if it has none, its own name."""
    task, by_label = result.definition, {}
    for label in labels_of(task, task.prompts[0]) if task.kind == "label" else ():
        words = {name: words[0] for name, words in label.words.items()}
        # Imported predictions need no words, so their classes are stored with numbers for words.
        is_numbered = {*words.values()} == {*map(str, range(len(words)))}
        has_none = is_numbered and result.method == "imported"
        by_label[label.name] = {name: name for name in words} if has_none else words
    return by_label


def _describe(
    task: Task, item: Item, written: bool, apart: set[str], words: ClassWords
) -> Iterator[tuple[str, ItemText]]:
    question = render_question(task, task.prompts[0], item, written)
    choices = (
        () if task.kind == "label" else question.shown_choices if written else question.choices
    )
    options = {choice: question.options.get(choice) or choice for choice in choices}
    cells = {n: t for n, t in item.cells.items() if n not in apart and t not in options.values()}
    if item.form:
        cells.pop("type", None)  # which may follow from an exam's gold
    if item.option_spans:
        before, after = item.option_spans[0][0], item.option_spans[-1][1]
        text = item.cells["question"]
        cells["question"] = (_FIRST_LETTER.sub("", text[:before]) + text[after:]).strip()
    content = (
        *map(_spaced, cells.values()),
        *sorted(map(_spaced, options.values())),
        item.pictures,
    )
    passage = cells.pop(task.passage, "")
    asked = _in_order(cells, question) or passage or question.text
    passage, id_ = "" if asked == passage else passage, item.id if item.id != str(item.row) else ""
    if task.kind != "label":
        golds = frozenset(_spaced(options.get(gold, gold)) for gold in question.accepted if gold)
        open_question = None if question.form in ("letter", "choice") else question
        yield "", ItemText(asked, content, passage, options, golds, id_, open_question)
        return
    for position, (label, classes) in enumerate(words.items()):
        golds = frozenset(item.gold[position : position + 1])
        yield label, ItemText(asked, (content, label), passage, classes, golds, id_)


def _in_order(cells: Mapping[str, str], question: Question) -> str:
    """Join the cells that the prompt shows, as it orders them."""
    whole = question.text + question.reply
    return "\n".join(sorted((t for t in cells.values() if t and t in whole), key=whole.find))


def _spaced(text: str) -> str:
    return " ".join(text.split())
