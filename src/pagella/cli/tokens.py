"""`pagella tokens`: what tokenizers cost on a text."""

from collections.abc import Mapping, Sequence
from typing import Any

from typer import Option

from pagella.api.options import TOKENS
from pagella.cli.options import Json, with_options
from pagella.cli.printing import print_json


@with_options(TOKENS)
def tokens(
    models: list[str] = Option(..., "--model", "-m", help="A Hub id or a folder. Repeat it."),
    data: str = Option(..., metavar="PATH", help="A corpus, or parallel text as two files: EN,IT."),
    as_json: Json = False,
    **options: Any,
) -> None:
    """Compare tokenizers on a text, without loading any weights.

    pagella tokens -m openai-community/gpt2 -m FacebookAI/xlm-roberta-base --data testi.txt
    """
    from pagella.api.tokenizing import token_rows

    rows = token_rows(models, data, options)
    if as_json:
        print_json({"tokenizers": rows})
    else:
        _print_table(rows)


def _print_table(rows: Sequence[Mapping[str, Any]]) -> None:
    from pagella.report.formatting import interval, number
    from pagella.report.terminal import console, plain, table
    from pagella.stats.scores import Estimate

    ratios = [name for name in ("fertility", "parity") if name in rows[0]]

    def cells(row: Mapping[str, Any]) -> list[str]:
        ends = (Estimate(None, 0, None, row[f"{name}_low"], row[f"{name}_high"]) for name in ratios)
        scores = (f"{number(row[n])} {interval(e)}" for n, e in zip(ratios, ends, strict=True))
        name = row["model"] + ("" if row["lossless"] else " *")
        return [name, *scores, f"{row['tokens']:,}", f"{row['unknown_tokens']:,}"]

    out, first = console(), rows[0]
    out.print(table(["tokenizer", *ratios, "tokens", "unknown"], map(cells, rows)))
    texts = "pairs of texts" if "parity" in ratios else "documents"
    notes = [
        f"Fertility is tokens per word, on {first['words']:,} words in {first['n']:,} {texts}."
    ]
    if "parity" in ratios:
        notes.append("Parity is Italian tokens per English token.")
    notes.append("Lower is cheaper. In brackets are 95% intervals.")
    if not all(row["lossless"] for row in rows):
        notes.append("*: it cannot give the text back, as when it drops accents or capitals.")
    out.print(plain(" ".join(notes)))
