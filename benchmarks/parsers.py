"""Does any parser's time grow faster than its input? `python benchmarks/parsers.py`

Each gets seeded patterns of its own syntax, repeated to one length and to eight times that.
"""

import random
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from pagella import italian
from pagella.benchmarks.constraints.counts import read_count
from pagella.benchmarks.constraints.sentences import find_sentence
from pagella.benchmarks.evalita.readers import read_documents, read_sentipolc
from pagella.core.errors import InputError
from pagella.data.tables import RowError, read_table
from pagella.italian.numbers import find_numbers
from pagella.linguistics.properties import PROPERTIES
from pagella.linguistics.trees import parse_conllu
from pagella.task.choices import inline_options, listed_options

PATTERNS, LENGTH, FACTOR = 150, 4_000, 8
WORST_GROWTH = 3 * FACTOR  # a quadratic parser shows 64
SIGNS = [*" \n\t.,;:()[]{}*$^/\\-\"'%=|", "  ", "1", "000", "a", "A", "B", "e"]
PROSE = [*SIGNS, "Risposta", "la ", "non ", "è ", "vero", "anzi ", "tre", "mila", "verbi", "cm"]
PROSE += ["\\boxed{", "\\frac{", "<think>", "quindi ", " o ", "A. ", "B) ", "Roma"]
FILES = [*SIGNS, '"1001",', '"0",', '\\"', '<doc id="1" genre="a" gender="?">', "</doc>", "text"]


def parsers(folder):
    def on_file(read, name="file.csv"):
        def parse(text):
            (folder / name).write_text(text, encoding="utf-8")
            return read(folder / name)

        return parse, FILES

    return {
        "letters": (partial(italian.read_letter, options={"A": "Roma", "B": "tre"}), PROSE),
        "true/false": (italian.read_truth, PROSE),
        "choices": (partial(italian.read_choice, choices=["Roma", "tre"]), PROSE),
        "quantities": (italian.read_number, PROSE),
        "words": (italian.read_words, PROSE),
        "numbers": (find_numbers, PROSE),
        "inline options": (inline_options, PROSE),
        "listed options": (listed_options, PROSE),
        "sentences": (find_sentence, PROSE),
        "counts": (partial(read_count, counted=PROPERTIES["VERB"], sentence="Piove."), PROSE),
        "CoNLL-U": (partial(parse_conllu, source=""), [*SIGNS, "# text = ", "1\ta\t_\tX\t_\t_\t0"]),
        "SENTIPOLC": on_file(partial(read_sentipolc, columns=[*"abcdefgh", "text"])),
        "GxG": on_file(read_documents),
        "CSV": on_file(partial(read_table, expected=["text"])),
        "JSON": on_file(partial(read_table, expected=["text"]), "file.json"),
    }


def seconds(parse, text):
    start = time.process_time()
    with suppress(InputError, RowError):
        parse(text)
    return time.process_time() - start


def growth(parse, pieces, seed):
    draw = random.Random(seed)
    start, unit, end = ("".join(draw.choices(pieces, k=draw.randint(1, 3))) for _ in range(3))
    texts = [start + unit * (length // len(unit)) + end for length in (LENGTH, FACTOR * LENGTH)]

    def ratio(tries):
        short, long = (min(seconds(parse, text) for _ in range(tries)) for text in texts)
        return long / max(short, 1e-3)  # below a millisecond, noise is all that shows

    first = ratio(1)
    return (ratio(3) if first > 2 * FACTOR else first), (start, unit, end)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        worst = {
            name: max(growth(*parser, seed) for seed in range(PATTERNS))
            for name, parser in parsers(Path(scratch)).items()
        }
    for name, (ratio, pattern) in worst.items():
        print(f"{name}: at worst {ratio:.0f}x the time for {FACTOR}x the text, on {pattern}")
    if max(worst.values())[0] > WORST_GROWTH:
        raise SystemExit("A parser's time grows faster than its input.")
