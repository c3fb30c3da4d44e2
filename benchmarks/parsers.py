"""Does any parser's time grow faster than its input? `python benchmarks/parsers.py [NAME...]`

Each gets seeded patterns of its own syntax, repeated to one length and to eight times that.
"""

import json
import random
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from pagella import italian
from pagella.benchmarks.constraints.counts import read_count
from pagella.benchmarks.constraints.sentences import find_sentence
from pagella.benchmarks.evalita.readers import read_documents, read_sentipolc
from pagella.benchmarks.maths import gsm8k, polymath
from pagella.core.errors import InputError
from pagella.core.options import Options
from pagella.core.requests import Generated
from pagella.data.sources import Source
from pagella.data.tables import RowError, read_table
from pagella.italian.numbers import find_numbers
from pagella.linguistics.properties import PROPERTIES
from pagella.linguistics.trees import parse_conllu
from pagella.scorers import json_fields
from pagella.scorers.instructions.ifeval import FAMILIES, Rules
from pagella.scorers.instructions.italian import ItalianRules
from pagella.scorers.instructions.rows import read_instructions
from pagella.scorers.judge.verdicts import Rating
from pagella.task import corpus
from pagella.task.choices import inline_options, listed_options
from pagella.task.conversations import read_conversation
from pagella.task.items import Item

PATTERNS, LENGTH, FACTOR = 150, 4_000, 8
WORST_GROWTH = 3 * FACTOR  # a quadratic parser shows 64
SIGNS = [*" \n\t.,;:()[]{}*$^/\\-\"'%=|", "  ", "1", "000", "a", "A", "B", "e"]
PROSE = [*SIGNS, "Risposta", "la ", "non ", "è ", "vero", "anzi ", "tre", "mila", "verbi", "cm"]
PROSE += ["\\boxed{", "\\frac{", "<think>", "quindi ", " o ", "A. ", "B) ", "Roma"]
FILES = [*SIGNS, '"1001",', '"0",', '\\"', '<doc id="1" genre="a" gender="?">', "</doc>", "text"]
VERDICTS = [*SIGNS, "[[", "]]", "[[7]]", "/10", "yes"]
FORMULAS = [*SIGNS, "\\boxed{", "\\boxed{1}", "\\frac{", "\\text{", "\\pm", "x", "!", "{,}", " e "]
LAYOUT = [*SIGNS, "***", "<<", ">>", "\n\n", "- ", "1. ", "P.S.", "```", "È ", "l'", "«", "Roma"]
LISTS = [*SIGNS, '["', '","', "['", "', '", '{"a":', '{"role":"user","content":"', '"},', "\\u00e8"]
ARGUMENTS = {
    **dict.fromkeys(["keywords", "forbidden_words"], ("Roma", "a a")),
    **dict.fromkeys(["keyword", "first_word", "section_spliter", "letter"], "a"),
    **dict.fromkeys(["postscript_marker", "prompt_to_repeat", "end_phrase"], "P.S."),
    **dict.fromkeys(["relation", "let_relation", "capital_relation"], "at least"),
    **dict.fromkeys(["frequency", "let_frequency", "capital_frequency", "nth_paragraph"], 1),
    **dict.fromkeys(["num_words", "num_sentences", "num_paragraphs", "num_placeholders"], 1),
    **dict.fromkeys(["num_bullets", "num_highlights", "num_sections"], 1),
    "language": "it",
}


def checker(rules):
    """Make a function that checks a reply against all the instructions."""
    ids = [f"{family}:{name}" for family, names in FAMILIES.items() for name in names]
    columns = {"instruction_id_list": json.dumps(ids), "kwargs": json.dumps([ARGUMENTS] * len(ids))}
    instructions = read_instructions(Item(1, "", {}, (), columns=columns))
    return lambda text: [instruction.check(rules("", text), text) for instruction in instructions]


def read_maths(reply):
    polymath._score_answer(Generated("", reply), "1"), polymath.first_box(reply)
    gsm8k.read_flexibly(gsm8k._regrouped(reply))


def read_corpus(path):
    return corpus.read_documents(Source(path.name, (path,)), Options())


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
        "verdicts": (Rating(1, 10).read, VERDICTS),
        "mathematics": (read_maths, FORMULAS),
        "English instructions": (checker(Rules), LAYOUT),
        "Italian instructions": (checker(ItalianRules), LAYOUT),
        "JSON fields": (lambda text: json_fields._object_in('{"a":["' + text), LISTS),
        "conversations": (lambda text: read_conversation(f'["{text}"]', "turns"), LISTS),
        "corpus": on_file(read_corpus, "file.txt"),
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
            if name in sys.argv[1:] or not sys.argv[1:]
        }
    for name, (ratio, pattern) in worst.items():
        print(f"{name}: at worst {ratio:.0f}x the time for {FACTOR}x the text, on {pattern}")
    if max(worst.values())[0] > WORST_GROWTH:
        raise SystemExit("A parser's time grows faster than its input.")
