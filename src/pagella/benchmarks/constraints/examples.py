"""Few-shot examples, drawn from the Italian treebanks of Universal Dependencies 2.5."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice, zip_longest

from pagella.benchmarks.constraints.sentences import find_sentence
from pagella.core.digests import digest, shuffled
from pagella.core.errors import InputError, MissingDataError
from pagella.core.task import Download
from pagella.data.downloads import download
from pagella.data.sources import Source, find_files, unpack
from pagella.linguistics.properties import PROPERTIES
from pagella.linguistics.trees import Tree, read_conllu

SHORTEST, LONGEST = 5, 40
# The SHA-256 of each treebank's training file, where it is known.
TREEBANKS = {
    "ISDT": None,
    "VIT": None,
    "ParTUT": "c9f7030e48913a66cc1f25ea25b0310f5fd71ef069ff4560123085aa11369cea",
    "PoSTWITA": None,
    "TWITTIRO": "cc30b63a14ce4bfddbf382861bc69dc6aa827a4bec2bbfebd417eabeb34313d8",
}


@dataclass(frozen=True)
class Example:
    value: int
    sentence: str


def locate_treebanks(data: str | None) -> Source:
    """The five training files, downloaded or found in `data`; failing that, all its CoNLL-U."""
    if data is None:
        files = tuple(file for name in TREEBANKS for file in download(_published(name)).files)
        return Source("github.com/UniversalDependencies/UD_Italian-*@r2.5", files)
    place = unpack(data)
    if place.is_file():
        return Source(data, (place,))
    training = [find_files(place, _training_file(name)) for name in TREEBANKS]
    found = list(chain(*training)) if all(training) else find_files(place, "*.conllu")
    if not found:
        raise MissingDataError(f"{data} has no .conllu file: pass a treebank, or --shots 0.")
    return Source(data, tuple(found))


def _published(name: str) -> Download:
    files = {_training_file(name): TREEBANKS[name]}
    return Download(f"UniversalDependencies/UD_Italian-{name}", "r2.5", files)


def _training_file(name: str) -> str:
    return f"it_{name.lower()}-ud-train.conllu"


def read_candidates(source: Source) -> list[Tree]:
    trees = [
        tree
        for file in source.files
        for tree in read_conllu(file)
        if SHORTEST <= len(tree.words) <= LONGEST and _stands_alone(tree.text)
    ]
    if not trees:
        raise InputError(
            f"{source.name} has no single sentence of {SHORTEST} to {LONGEST} words to show as an "
            "example: pass another treebank, or --shots 0."
        )
    return trees


def _stands_alone(text: str) -> bool:
    """It would be taken whole if a model wrote it, and is not one end of a longer quotation."""
    paired = all(text.count(opening) == text.count(closing) for opening, closing in ("«»", "“”"))
    return paired and text.count('"') % 2 == 0 and find_sentence(text).text == text


def by_value(trees: Sequence[Tree], name: str, seed: int) -> dict[int, list[Example]]:
    """The sentences with each value of a property, in an order that the files' own cannot sway."""
    counts = {(PROPERTIES[name].count(tree), tree.text) for tree in trees}
    pools: dict[int, list[Example]] = {}
    for value, sentence in sorted(counts, key=lambda pair: digest(seed, name, pair)):
        pools.setdefault(value, []).append(Example(value, sentence))
    return pools


def draw_examples(
    pools: Mapping[int, Sequence[Example]], name: str, values: Sequence[int], shots: int, seed: int
) -> tuple[Example, ...]:
    """One example a value, round after round, in a shuffled order.

    The property's usual values follow the requested ones: with `--values 3` alone, every example
    of counting would otherwise give away the answer.
    """
    usual = [value for value in PROPERTIES[name].values if value not in values]
    order = shuffled(values, seed, name, "values") + shuffled(usual, seed, name, "usual")
    rounds = zip_longest(*(pools.get(value, ()) for value in order))
    examples: Iterator[Example] = filter(None, chain.from_iterable(rounds))
    return tuple(shuffled(list(islice(examples, shots)), seed, name, "order"))
