"""What tokenizers cost on a text: fertility, unknown tokens, and parity with English."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import inf
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any

import numpy as np

from pagella import benchmarks
from pagella.api.options import TOKENS
from pagella.api.results import data_frame
from pagella.core.digests import sample
from pagella.core.errors import InputError
from pagella.core.options import Options
from pagella.data.documents import TEXT, TextFolder, locate_corpus, stream_documents
from pagella.data.sources import Source, data_location
from pagella.data.tables import Row, RowError, Table, is_table, read_table, usable_rows
from pagella.data.tables.lines import parallel_files, read_lines
from pagella.linguistics.language import is_wrong_language
from pagella.models.checkpoint import TOKENIZER_MARKERS, find_checkpoint
from pagella.models.encoding import gives_back, text_tokens
from pagella.models.served.llama.files import names_gguf
from pagella.report.terminal import warn
from pagella.scorers.corpus import FERTILITY
from pagella.stats.bootstrap import estimate_from_counts
from pagella.stats.metric import Floats, Metric, ratio
from pagella.task.columns import column_roles, find_columns
from pagella.task.corpus import read_documents

if TYPE_CHECKING:
    import pandas

PARITY = Metric("parity", 0, inf, lower_is_better=True, from_counts=ratio)
_ENGLISH, _ITALIAN = "english", "italian"
_BATCH_CHARACTERS = 1_000_000


@dataclass(frozen=True)
class _Texts:
    italian: Sequence[str]
    english: Sequence[str] = ()  # their translations, where the text is parallel
    warnings: Sequence[str] = ()


def tokens(models: Any, data: Any, **options: Any) -> "pandas.DataFrame":
    """Count the tokens that each model's tokenizer makes of a text. No weights are loaded.

    `models` are Hub ids or folders. `data` is a corpus, or Italian text beside its English.
    `options` are `limit`, `seed`, `column` and `trust_remote_code`.
    """
    return data_frame(token_rows(models, data, options))


def token_rows(models: Any, data: Any, options: dict[str, Any]) -> list[dict[str, Any]]:
    from pagella.models.tokenizer import load_tokenizer

    is_trusted = bool(options.pop("trust_remote_code", False))
    checked = Options.of("tokens", options)
    checked.refuse(Options.declarations.keys() - TOKENS.keys(), "on a tokenizer")
    names = [fspath(m) for m in ([models] if isinstance(models, str | PathLike) else models)]
    if gguf := next(filter(names_gguf, names), None):
        raise InputError(f"{gguf} is a GGUF file: name the model that it was made from.")
    checkpoints = {name: find_checkpoint(name, markers=TOKENIZER_MARKERS) for name in names}
    texts = _read(locate_corpus(str(data_location(data))), checked)
    warn(texts.warnings)
    return [
        {"model": name, **_measure(load_tokenizer(checkpoint, is_trusted), texts, checked.seed)}
        for name, checkpoint in checkpoints.items()
    ]


def _measure(tokenizer: Any, texts: _Texts, seed: int) -> dict[str, Any]:
    counts, unknown, lossy = _count(tokenizer, texts.italian).T
    words = np.array([len(text.split()) for text in texts.italian], float)

    def estimate(metric: Metric, denominators: Floats) -> dict[str, float | None]:
        pairs = np.column_stack([counts, denominators])
        score = estimate_from_counts(metric, pairs, range(len(pairs)), seed)
        name = metric.name
        return {name: score.value, f"{name}_low": score.low, f"{name}_high": score.high}

    row = {"vocabulary": len(tokenizer), "n": len(words), "words": int(words.sum())}
    row |= {"tokens": int(counts.sum()), "unknown_tokens": int(unknown.sum())}
    measures = row | {"lossless": not lossy.any()} | estimate(FERTILITY, words)
    if not texts.english:
        return measures
    english = np.array([len(ids) for _, ids in _tokenized(tokenizer, texts.english)], float)
    return measures | {"english_tokens": int(english.sum())} | estimate(PARITY, english)


def _count(tokenizer: Any, texts: Sequence[str]) -> Floats:
    """Count each text's tokens and unknown tokens, and note whether it cannot be given back."""
    rows = (
        (len(ids), ids.count(tokenizer.unk_token_id), not gives_back(tokenizer, ids, text))
        for text, ids in _tokenized(tokenizer, texts)
    )
    return np.array(list(rows), float)


def _tokenized(tokenizer: Any, texts: Sequence[str]) -> Iterator[tuple[str, list[int]]]:
    for batch in _batches(texts):
        yield from zip(batch, text_tokens(tokenizer, batch), strict=True)


def _batches(texts: Iterable[str]) -> Iterator[list[str]]:
    batch, characters = [], 0
    for text in texts:
        batch.append(text)
        characters += len(text)
        if characters >= _BATCH_CHARACTERS:
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch


def _read(source: Source, options: Options) -> _Texts:
    """Read parallel text as a translation task does, and any other as a corpus."""
    roles = benchmarks.bundled()["ntrex-en-it"].keys["columns"]
    named = column_roles(options.column, [TEXT, *roles])
    expected = [*roles[_ENGLISH], *roles[_ITALIAN], *named.values()]
    if TEXT not in named and (table := _parallel_table(source, roles, named, expected)):
        columns = find_columns(table, roles, named)
        return _read_pairs(table, columns[_ITALIAN], columns[_ENGLISH], options, bool(named))
    if missing := named and TEXT not in named and next(iter(roles.keys() - named.keys()), None):
        raise InputError(f"{source.name} has no {missing} text: pass --column {missing}=NAME too.")
    corpus = read_documents(source, options)
    return _Texts([item.cells[TEXT] for item in corpus.items], warnings=corpus.warnings)


def _parallel_table(
    source: Source, roles: dict[str, list[str]], named: dict[str, str], expected: Sequence[str]
) -> Table | None:
    files = [file for file in source.files if not is_table(file)]
    if not files:
        first_rows, _ = stream_documents(source, expected)
        is_parallel = len(find_columns(first_rows, roles, named)) == len(roles)
        return read_table(source.files, expected) if is_parallel else None
    if len(files) > len(roles):
        return None
    in_order = () if isinstance(source, TextFolder) else (_ENGLISH, _ITALIAN)
    by_column = parallel_files(files, expected, in_order)
    table = read_lines(by_column) if len(by_column) > 1 else None
    return table if table and len(find_columns(table, roles, named)) == len(roles) else None


def _read_pairs(
    table: Table, italian: str, english: str, options: Options, is_named: bool
) -> _Texts:
    def read_pair(row: Row) -> tuple[str, str]:
        if not (row.text(italian) and row.text(english)):
            raise RowError("one of its two texts is empty")
        return str(row.text(italian)), str(row.text(english))

    rows = [row for row in table.rows if row.problem or any(row.cells.values())]
    pairs, warnings = usable_rows(replace(table, rows=rows), read_pair)
    first, second = zip(*sample(pairs, options.limit, options.seed), strict=True)
    # The order of two files, or names such as `source`, say nothing of their languages.
    is_italian = [
        is_wrong_language(" ".join(side[:200]), "it") is False for side in (first, second)
    ]
    if not is_named and is_italian == [False, True]:
        first, second = second, first
    elif not is_named and is_italian == [True, True]:
        raise InputError(
            f"{italian} and {english} are both Italian, so they are no parallel text: "
            "pass one of them, or put both in a folder."
        )
    for side, language, name in (first, "it", "Italian"), (second, "en", "English"):
        if is_wrong_language(" ".join(side[:200]), language):
            warnings.append(
                f"The text that was taken for {name} seems to be in another language, so the "
                "parity is not of Italian to English: check --data and --column."
            )
    return _Texts(first, second, warnings)
