"""`pagella profile`: the linguistic profile of a text, or a parser's accuracy."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from typer import Argument, Option

from pagella.cli.options import Json
from pagella.cli.printing import echo, print_json
from pagella.core.errors import InputError

Rows = Sequence[Mapping[str, Any]]
_SIDE_BY_SIDE = 4  # documents in one table
_SENTENCE_COLUMNS = ("n_tokens", "NOUN", "VERB", "ADJ", "ADV", "subj", "obj", "subord", "text")


def profile(
    file: Path | None = Argument(None, help="Plain text or CoNLL-U, or a folder of such files."),
    parser: str | None = Option(
        None, metavar="DIR", help="A folder of Stanza models, instead of the official ones."
    ),
    per_sentence: bool = Option(
        False, "--per-sentence", help="Profile each sentence, not each file."
    ),
    check: Path | None = Option(
        None, metavar="TREEBANK", help="Measure how often the parser's counts are right."
    ),
    as_csv: bool = Option(False, "--csv", help="Print every feature as CSV."),
    as_json: Json = False,
) -> None:
    """Print the Profiling-UD features of a text.

    pagella profile texts.conllu --csv > profile.csv
    """
    from pagella.api.profiling import check_rows, profile_rows
    from pagella.report.spreadsheet import to_csv

    if as_csv and as_json:
        raise InputError("--csv and --json are two formats: choose one.")
    if check and (file or per_sentence):
        raise InputError("--check measures the parser alone: leave out FILE and --per-sentence.")
    if check:
        rows = check_rows(check, parser)
    elif file:
        rows = profile_rows(file, parser, per_sentence)
    else:
        raise InputError("Name a file to profile, or a treebank with --check.")

    if as_json:
        for row in rows:
            print_json(row)
    elif as_csv:
        print(to_csv(rows), end="")
    elif check:
        _print_table(list(rows[0]), [list(row.values()) for row in rows])
    elif per_sentence:
        _print_sentences(rows)
    else:
        _print_documents(rows)


def _print_documents(rows: Rows) -> None:
    """Print a line for each feature, without the labels that a document never uses."""
    for start in range(0, len(rows), _SIDE_BY_SIDE):
        group = rows[start : start + _SIDE_BY_SIDE]
        names, *lines = ([name, *(row[name] for row in group)] for name in group[0])
        _print_table(names, [line for line in lines if "_dist_" not in line[0] or any(line[1:])])


def _print_sentences(rows: Rows) -> None:
    several = len({row["document"] for row in rows}) > 1
    columns = [*(["document"] if several else []), "sentence", *_SENTENCE_COLUMNS]
    _print_table(columns, [[row[name] for name in columns] for row in rows])
    echo("--csv or --json gives every feature of each sentence.", stderr=True)


def _print_table(header: Sequence[str], lines: Sequence[Sequence[object]]) -> None:
    from pagella.report.formatting import number
    from pagella.report.terminal import console, table

    def cell(value: object) -> str:
        return number(value) if isinstance(value, float | None) else str(value)

    console().print(table(header, [[cell(value) for value in line] for line in lines]))
