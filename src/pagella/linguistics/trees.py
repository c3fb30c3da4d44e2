"""Dependency trees, and reading them from CoNLL-U."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from pagella.core.errors import InputError
from pagella.data.text import read_text

UPOS = (
    *("ADJ", "ADP", "ADV", "AUX", "CCONJ", "DET", "INTJ", "NOUN", "NUM"),
    *("PART", "PRON", "PROPN", "PUNCT", "SCONJ", "SYM", "VERB", "X"),
)
_NUMBER = re.compile(r"[0-9]{1,9}")
_RANGE_OR_EMPTY_NODE = re.compile(r"[0-9]{1,9}([-.])([0-9]{1,9})")


class Word(NamedTuple):
    """A syntactic word: `della` is two. A tuple, since a treebank has a million of them."""

    id: int
    form: str
    lemma: str
    upos: str
    feats: str
    head: int
    relation: str

    def feature(self, name: str) -> str | None:
        pairs = (pair.partition("=") for pair in self.feats.split("|"))
        return next((value for key, _, value in pairs if key == name), None)


@dataclass(frozen=True)
class Tree:
    words: tuple[Word, ...]
    text: str
    id: str = ""  # treebanks repeat or omit them

    def root(self) -> Word:
        return next(word for word in self.words if word.head == 0)

    def top_down(self) -> list[Word]:
        """The words that the root reaches, each after its head."""
        children: list[list[Word]] = [[] for _ in range(len(self.words) + 1)]
        for word in self.words:
            children[word.head].append(word)
        order = list(children[0])
        for word in order:
            order.extend(children[word.id])
        return order


class _MalformedError(Exception):
    """Its arguments are a line's number and what is wrong there."""


def read_conllu(path: Path) -> list[Tree]:
    trees = parse_conllu(read_text(path), str(path))
    if not trees:
        raise InputError(f"{path} has no sentences: pass a CoNLL-U file with at least one.")
    return trees


def parse_conllu(text: str, source: str) -> list[Tree]:
    try:
        return list(_trees(text))
    except _MalformedError as error:
        line, problem = error.args
        raise InputError(f"{source}, line {line:,}, is not valid CoNLL-U: {problem}.") from None


def _trees(text: str) -> Iterator[Tree]:
    # Not splitlines(), which also breaks at characters that a word may hold.
    lines = enumerate((line.strip(" \t\ufeff") for line in text.split("\n")), 1)
    comments: dict[str, str] = {}
    for filled, block in groupby(lines, key=lambda numbered: bool(numbered[1])):
        rows = []
        for number, line in block if filled else ():
            if line.startswith("#"):
                name, _, value = line[1:].partition("=")
                comments[name.strip()] = value.strip()
            else:
                rows.append((number, line.split("\t")))
        if rows:
            yield _tree(rows, comments)
            comments = {}


def _tree(rows: Sequence[tuple[int, list[str]]], comments: dict[str, str]) -> Tree:
    words: list[Word] = []
    lines, surface, spelt_up_to = [], [], 0
    for line, cells in rows:
        if len(cells) != 10:
            raise _MalformedError(line, f"a word needs 10 tab-separated columns, not {len(cells)}")
        spelling = cells[1] + ("" if "SpaceAfter=No" in cells[9] else " ")
        if other := _RANGE_OR_EMPTY_NODE.fullmatch(cells[0]):
            if other[1] == "-":
                surface.append(spelling)
                spelt_up_to = int(other[2])
            continue
        words.append(_word(line, cells, len(words) + 1))
        lines.append(line)
        if len(words) > spelt_up_to:
            surface.append(spelling)
    if not words or spelt_up_to > len(words):
        raise _MalformedError(rows[-1][0], "the sentence ends before its words do: add them")
    text = comments.get("text") or "".join(surface).strip()
    tree = Tree(tuple(words), text, comments.get("sent_id", ""))
    _check_heads(tree, lines)
    return tree


def _word(line: int, cells: Sequence[str], position: int) -> Word:
    number, form, lemma, upos, _, feats, head, relation, *_ = cells
    if number != str(position):
        remedy = "put a blank line between sentences" if number == "1" else f"expected {position}"
        raise _MalformedError(line, f"ID is {number[:20]!r}: {remedy}")
    if upos.upper() not in UPOS:
        raise _MalformedError(line, f"UPOS is {upos[:20]!r}: use one of {', '.join(UPOS)}")
    if not _NUMBER.fullmatch(head):
        raise _MalformedError(line, f"HEAD is {head[:20]!r}: give a word's ID, or 0 for the root")
    if relation in ("", "_"):
        raise _MalformedError(line, "DEPREL is empty: give the word's relation to its head")
    return Word(position, form, lemma, upos.upper(), feats, int(head), relation.lower())


def _check_heads(tree: Tree, lines: Sequence[int]) -> None:
    size = len(tree.words)
    for word in tree.words:
        if word.head > size:
            problem = f"HEAD is {word.head}, and the sentence ends at word {size}"
            raise _MalformedError(lines[word.id - 1], problem)
    roots = [word for word in tree.words if word.head == 0]
    if len(roots) > 1:
        raise _MalformedError(lines[roots[1].id - 1], "a second word has HEAD 0: keep one root")
    reached = {word.id for word in tree.top_down()}
    if len(reached) < size:
        # Heads lead from any word that the root misses into a cycle, within `size` steps.
        word = next(word for word in tree.words if word.id not in reached)
        for _ in range(size):
            word = tree.words[word.head - 1]
        problem = "this word's heads lead back to itself: attach the cycle to the root"
        raise _MalformedError(lines[word.id - 1], problem)
