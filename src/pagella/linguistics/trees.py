"""Dependency trees, and reading them from CoNLL-U."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from conllu import Token, parser
from conllu.exceptions import ParseException

from pagella.core.errors import InputError
from pagella.data.text import read_text

UPOS = (
    *("ADJ", "ADP", "ADV", "AUX", "CCONJ", "DET", "INTJ", "NOUN", "NUM"),
    *("PART", "PRON", "PROPN", "PUNCT", "SCONJ", "SYM", "VERB", "X"),
)
# The other fields stay text, which takes less memory than a dictionary for each word.
_FIELD_PARSERS = {name: parser.DEFAULT_FIELD_PARSERS[name] for name in ("id", "head")}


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
        return (parser.parse_dict_value(self.feats) or {}).get(name)


@dataclass(frozen=True)
class Tree:
    words: tuple[Word, ...]
    text: str
    id: str = ""  # treebanks repeat or omit them

    def root(self) -> Word:
        return next(word for word in self.words if word.head == 0)

    def top_down(self) -> list[Word]:
        """List the words that the root reaches, each after its head."""
        children: list[list[Word]] = [[] for _ in range(len(self.words) + 1)]
        for word in self.words:
            children[word.head].append(word)
        order = list(children[0])
        for word in order:
            order.extend(children[word.id])
        return order


class _MalformedError(Exception):
    """Raised with a line's number and what is wrong there."""


def read_conllu(path: Path) -> list[Tree]:
    trees = parse_conllu(read_text(path), str(path))
    if not trees:
        raise InputError(f"{path} has no sentences: pass a CoNLL-U file with at least one.")
    return trees


def parse_conllu(text: str, source: str) -> list[Tree]:
    """Parse a line at a time, since `conllu.parse` does not say on which line it failed."""
    trees: list[Tree] = []
    tokens: dict[int, Token] = {}  # by line number
    comments: dict[str, str | None] = {}
    # Not splitlines(), which also breaks at characters that a word may hold.
    lines = [line.strip(" \t\ufeff") for line in text.split("\n")]
    try:
        for number, line in enumerate([*lines, ""], 1):
            if line.startswith("#"):
                comments.update(parser.parse_comment_line(line))
            elif line:
                tokens[number] = _parse_token(number, line)
            elif tokens:
                trees.append(_build_tree(tokens, comments))
                tokens, comments = {}, {}
    except _MalformedError as error:
        number, problem = error.args
        raise InputError(f"{source}, line {number:,}, is not valid CoNLL-U: {problem}.") from None
    return trees


def _parse_token(number: int, line: str) -> Token:
    if (columns := line.count("\t") + 1) != 10:
        raise _MalformedError(number, f"a word needs 10 tab-separated columns, not {columns}")
    try:
        return parser.parse_line(line, parser.DEFAULT_FIELDS, _FIELD_PARSERS)
    except (ParseException, ValueError):
        raise _MalformedError(number, "ID and HEAD must be numbers, as in 3, or 3-4") from None


def _build_tree(tokens: Mapping[int, Token], comments: Mapping[str, str | None]) -> Tree:
    """A range such as 3-4 gives the text of its words. An empty node such as 4.1 is skipped."""
    words: dict[int, Word] = {}  # by line number
    text, range_end = "", 0
    for line, token in tokens.items():
        surface = token["form"] + ("" if "SpaceAfter=No" in token["misc"] else " ")
        if not isinstance(token["id"], tuple):
            words[line] = _build_word(line, token, len(words) + 1)
            text += surface if len(words) > range_end else ""
        elif token["id"][1] == "-":
            text, range_end = text + surface, token["id"][2]
    if not words or range_end > len(words):
        raise _MalformedError(max(tokens), "the sentence ends before its words do: add them")
    text = comments.get("text") or text.strip()
    tree = Tree(tuple(words.values()), text, comments.get("sent_id") or "")
    _check_heads(tree, list(words))
    return tree


def _build_word(line: int, token: Token, position: int) -> Word:
    upos, head, relation = token["upos"].upper(), token["head"], token["deprel"].lower()
    if token["id"] != position:
        remedy = (
            "put a blank line between sentences" if token["id"] == 1 else f"expected {position}"
        )
        raise _MalformedError(line, f"ID is {token['id'] or '_'}: {remedy}")
    if upos not in UPOS:
        raise _MalformedError(line, f"UPOS is {upos[:20]!r}: use one of {', '.join(UPOS)}")
    if head is None or head < 0:
        raise _MalformedError(line, f"HEAD is {head or '_'}: give a word's ID, or 0 for the root")
    if relation in ("", "_"):
        raise _MalformedError(line, "DEPREL is empty: give the word's relation to its head")
    return Word(position, token["form"], token["lemma"], upos, token["feats"], head, relation)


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
