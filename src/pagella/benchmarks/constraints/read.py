"""The sentences to ask for, with examples from the treebanks of Universal Dependencies 2.5."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice, product, zip_longest

from pagella.benchmarks.constraints.sentences import find_sentence
from pagella.core import limits
from pagella.core.digests import digest, sample, shuffled
from pagella.core.errors import InputError, MissingDataError, listing
from pagella.core.options import Options
from pagella.core.requests import Decoding
from pagella.core.task import Download, Task
from pagella.data.dataset import Dataset
from pagella.data.downloads import download
from pagella.data.sources import Source, find_files, unpack
from pagella.linguistics.properties import PROPERTIES
from pagella.linguistics.trees import Tree, read_conllu
from pagella.task.prompts import decoding
from pagella.task.read import Data

SHORTEST, LONGEST = 5, 40
# The SHA-256 of each treebank's training file, where it is known.
TREEBANKS = {
    "ISDT": None,
    "VIT": None,
    "ParTUT": "c9f7030e48913a66cc1f25ea25b0310f5fd71ef069ff4560123085aa11369cea",
    "PoSTWITA": None,
    "TWITTIRO": "cc30b63a14ce4bfddbf382861bc69dc6aa827a4bec2bbfebd417eabeb34313d8",
}
_MOST_SHOTS = 100
# A model without a chat template goes on to write the next question itself.
_NEXT_TURN = ("\nGenera una frase", "\nQuanti ", "\nQuante ")


def decoding_of(options: Options) -> Decoding:
    """Return how the model writes, in both of its stages."""
    chosen = decoding(options, Decoding(128, temperature=0.8, top_p=0.9, stop=_NEXT_TURN))
    if chosen.temperature == 0 and options.samples != 1:
        raise InputError(
            f"At --temperature 0 all {options.samples:,} samples of a value would be one "
            "sentence: pass --samples 1, or a higher temperature."
        )
    return chosen


@dataclass(frozen=True)
class Example:
    value: int
    sentence: str


@dataclass(frozen=True)
class Item:
    """One request for a sentence. It holds its examples, so copies are count without the data."""

    row: int
    property: str
    value: int
    sample: int
    examples: tuple[Example, ...] = ()

    def key(self) -> str:
        return f"{self.property}-{self.value}-{self.sample}"


def read_constraints(task: Task, data: Data, options: Options) -> Dataset[Item]:
    # Options that cannot work together are refused here, before any download.
    values = {name: options.values or PROPERTIES[name].values for name in options.properties}
    if 0 in values.get("n_tokens", ()):
        raise InputError(
            "No sentence has 0 tokens: take 0 out of --values, or n_tokens out of --properties."
        )
    if options.shots > _MOST_SHOTS:
        raise InputError(f"--shots cannot be {options.shots}: give at most {_MOST_SHOTS}.")
    decoding_of(options)
    source, trees = Source("none", ()), []
    if options.shots or options.judge:
        source = locate_treebanks(data.path)
        trees = read_candidates(source)
    elif data.path is not None:
        raise InputError("--data has no effect with --shots 0 and no --judge: leave it out.")

    limits.enforce_replies(task.name, sum(map(len, values.values())) * (options.samples or 0))
    items: list[Item] = []
    baselines, warnings = [], []
    for name, requested in values.items():
        pools = by_value(trees, name, options.seed)
        drawn = draw_examples(pools, name, requested, options.shots, options.seed)
        for value, number in product(requested, range(1, (options.samples or 0) + 1)):
            items.append(Item(len(items) + 1, name, value, number, drawn))
        if options.shots:
            warnings += _example_warnings(name, requested, pools, len(drawn), options.shots)
        if options.judge:
            judged = drawn or draw_examples(pools, name, requested, 5, options.seed)
            baselines.append(Item(0, name, 0, 0, judged))
    chosen = sample(items, options.limit, options.seed)
    return Dataset(source, chosen, len(items), warnings, baselines)


def _example_warnings(
    name: str, values: Sequence[int], pools: Mapping[int, object], count: int, shots: int
) -> list[str]:
    warnings = []
    if missing := [value for value in values if value not in pools]:
        warnings.append(
            f"The treebank has no sentence of {SHORTEST} to {LONGEST} words with "
            f"{name} = {listing(missing)}, so that was requested without an example of it."
        )
    if count < shots:
        warnings.append(f"The treebank has only {count} of the {shots} examples for {name}.")
    return warnings


def locate_treebanks(data: str | None) -> Source:
    """Download the five training files, or find them in `data`, or else take all its CoNLL-U."""
    if data is None:
        files = tuple(file for name in TREEBANKS for file in _download_treebank(name).files)
        return Source("github.com/UniversalDependencies/UD_Italian-*@r2.5", files)
    location = unpack(data)
    if location.is_file():
        return Source(data, (location,))
    training = [find_files(location, _training_file(name)) for name in TREEBANKS]
    paths = list(chain(*training)) if all(training) else find_files(location, "*.conllu")
    if not paths:
        raise MissingDataError(f"{data} has no .conllu file: pass a treebank, or --shots 0.")
    return Source(data, tuple(paths))


def _download_treebank(name: str) -> Source:
    files = {_training_file(name): TREEBANKS[name]}
    return download(Download(f"UniversalDependencies/UD_Italian-{name}", "r2.5", files))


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
    """Tell whether a text reads as one whole sentence, with no quotation left open."""
    paired = all(text.count(opening) == text.count(closing) for opening, closing in ("«»", "“”"))
    return paired and text.count('"') % 2 == 0 and find_sentence(text).text == text


def by_value(trees: Sequence[Tree], name: str, seed: int) -> dict[int, list[Example]]:
    """Group sentences by a property's value, in an order that does not depend on the files'."""
    counts = {(PROPERTIES[name].count(tree), tree.text) for tree in trees}
    pools: dict[int, list[Example]] = {}
    for value, sentence in sorted(counts, key=lambda pair: digest(seed, name, pair)):
        pools.setdefault(value, []).append(Example(value, sentence))
    return pools


def draw_examples(
    pools: Mapping[int, Sequence[Example]], name: str, values: Sequence[int], shots: int, seed: int
) -> tuple[Example, ...]:
    """Draw one example for each value, round after round, in a shuffled order.

    The property's usual values follow the requested ones: with `--values 3` alone, every example
    of counting would otherwise give away the answer.
    """
    usual = [value for value in PROPERTIES[name].values if value not in values]
    order = shuffled(values, seed, name, "values") + shuffled(usual, seed, name, "usual")
    rounds = zip_longest(*(pools.get(value, ()) for value in order))
    examples: Iterator[Example] = filter(None, chain.from_iterable(rounds))
    return tuple(shuffled(list(islice(examples, shots)), seed, name, "order"))
