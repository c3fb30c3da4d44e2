"""The linguistic profile of a text, and how far a parser's counts can be trusted."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pagella.core.errors import InputError
from pagella.core.options import NO_PARSER
from pagella.core.progress import progress
from pagella.core.requests import ParseRequest
from pagella.data.sources import find_files, unpack
from pagella.data.text import read_text
from pagella.linguistics.profile import profiles
from pagella.linguistics.properties import PROPERTIES
from pagella.linguistics.trees import Tree, parse_conllu, read_conllu
from pagella.models.parser import Parser
from pagella.stats.intervals import proportion

if TYPE_CHECKING:
    import pandas

Rows = list[dict[str, Any]]
_TREEBANK_SUFFIXES = (".conllu", ".conll")
_OTHER_FORMATS = (".pdf", ".doc", ".docx", ".odt", ".rtf", ".xlsx", ".csv", ".json", ".jsonl")
_CONLLU_LINE = re.compile(r"^(?:1(?:\t[^\t\n]*){5}|# (?:sent_id|text) =)", re.MULTILINE)


def profile(
    path: str | Path, *, parser: str | Path | None = None, per_sentence: bool = False
) -> "pandas.DataFrame":
    """Compute the Profiling-UD features of plain text or CoNLL-U, by document or by sentence.

    `path` is a file, or a folder or archive of them. Plain text is parsed by Stanza, with its
    official Italian models or those in the folder `parser`.
    """
    import pandas

    frame = pandas.DataFrame(profile_rows(path, parser, per_sentence))
    return frame.astype({name: float for name in frame.columns if name.startswith("ttr_")})


def check_parser(treebank: str | Path, *, parser: str | Path | None = None) -> "pandas.DataFrame":
    """Measure, for each property, the share of a treebank's sentences that are counted exactly."""
    import pandas

    return pandas.DataFrame(check_rows(treebank, parser))


def profile_rows(path: str | Path, parser: str | Path | None, per_sentence: bool) -> Rows:
    documents = _read_documents(path, parser).items()
    if per_sentence:
        labelled = [
            ({"document": name, "sentence": number, "sent_id": tree.id, "text": tree.text}, [tree])
            for name, trees in documents
            for number, tree in enumerate(trees, 1)
        ]
    else:
        labelled = [({"document": name}, trees) for name, trees in documents]
    labels, texts = zip(*labelled, strict=True)
    return [label | features for label, features in zip(labels, profiles(texts), strict=True)]


def check_rows(treebank: str | Path, parser: str | Path | None) -> Rows:
    files = _list_files(treebank, _TREEBANK_SUFFIXES).values()
    gold = [tree for file in files for tree in read_conllu(file)]
    parses = _parse([tree.text for tree in gold], parser, splits=False)
    rows = []
    for name, counter in PROPERTIES.items():
        pairs = zip(gold, parses, strict=True)
        exact = proportion([counter.count(tree) == counter.count(*parse) for tree, parse in pairs])
        interval = {"n": exact.n, "low": exact.low, "high": exact.high}
        rows.append({"property": name, "accuracy": exact.value, **interval})
    return rows


def _read_documents(path: str | Path, parser: str | Path | None) -> dict[str, list[Tree]]:
    """Read each file as one document, as Profiling-UD does, and parse it if it is plain text."""
    trees: dict[str, list[Tree]] = {}
    paragraphs: list[tuple[str, str]] = []
    for name, file in _list_files(path, (*_TREEBANK_SUFFIXES, ".txt")).items():
        if file.suffix.lower() in _OTHER_FORMATS:
            raise InputError(f"{file} is not plain text or CoNLL-U: save its text as a .txt file.")
        text = read_text(file)
        if file.suffix.lower() in _TREEBANK_SUFFIXES or _CONLLU_LINE.search(text):
            trees[name] = parse_conllu(text, str(file))
        else:
            trees[name] = []
            paragraphs += [(name, part) for part in re.split(r"\n[^\S\n]*\n", text) if part.strip()]

    if paragraphs:
        parses = _parse([text for _, text in paragraphs], parser, splits=True)
        for (name, _), parsed in zip(paragraphs, parses, strict=True):
            trees[name] += [Tree(tree.words, tree.text) for tree in parsed]
    if empty := [name for name, sentences in trees.items() if not sentences]:
        raise InputError(f"{empty[0]} has no sentences: there is nothing to profile in it.")
    if parser is not None and not paragraphs:
        raise InputError(
            f"--parser has no effect on {path}, which is parsed already: leave it out."
        )
    return trees


def _list_files(path: str | Path, suffixes: Sequence[str]) -> dict[str, Path]:
    location = unpack(str(path))
    if location.is_file():
        return {location.name: location}
    files = sorted(file for suffix in suffixes for file in find_files(location, f"*{suffix}"))
    if not files:
        raise InputError(f"{path} has no file that ends in {' or '.join(suffixes)}: pass a file.")
    return {file.relative_to(location).as_posix(): file for file in files}


def _parse(texts: Sequence[str], folder: str | Path | None, splits: bool) -> list[list[Tree]]:
    if str(folder).lower() == NO_PARSER and folder is not None:
        raise InputError("A profile needs a parser: give --parser a folder, or leave it out.")
    parser = Parser(None if folder is None else str(folder), splits)
    parser.prepare()
    requests = {str(number): ParseRequest(text) for number, text in enumerate(texts)}
    parses = {}
    with progress("parsing", len(requests)) as advance:
        for key, parsed in parser.answer(requests):
            parses[key] = parse_conllu(parsed.conllu, "The parser's output")
            advance()
    return [parses[key] for key in requests]
