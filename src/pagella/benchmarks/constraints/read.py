"""The sentences to ask for: so many samples of each value of each property, with examples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

from pagella.benchmarks.constraints import examples
from pagella.benchmarks.constraints.examples import Example
from pagella.core.digests import sample
from pagella.core.errors import InputError, listing
from pagella.core.options import Options
from pagella.core.requests import Decoding
from pagella.core.task import Task
from pagella.data.dataset import Dataset
from pagella.data.sources import Source
from pagella.linguistics.properties import PROPERTIES
from pagella.task.prompts import decoding
from pagella.task.read import Data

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
class Item:
    """One request for a sentence. It holds its examples, so copies are found without the data."""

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
        source = examples.locate_treebanks(data.path)
        trees = examples.read_candidates(source)
    elif data.path is not None:
        raise InputError("--data has no effect with --shots 0 and no --judge: leave it out.")

    items: list[Item] = []
    baselines, warnings = [], []
    for each, wanted in values.items():
        pools = examples.by_value(trees, each, options.seed)
        shown = examples.draw_examples(pools, each, wanted, options.shots, options.seed)
        for value, number in product(wanted, range(1, (options.samples or 0) + 1)):
            items.append(Item(len(items) + 1, each, value, number, shown))
        if options.shots:
            warnings += _example_warnings(each, wanted, pools, len(shown), options.shots)
        if options.judge:
            judged = shown or examples.draw_examples(pools, each, wanted, 5, options.seed)
            baselines.append(Item(0, each, 0, 0, judged))
    chosen = sample(items, options.limit, options.seed)
    return Dataset(source, chosen, len(items), warnings, baselines)


def _example_warnings(
    name: str, values: Sequence[int], pools: Mapping[int, object], found: int, shots: int
) -> list[str]:
    warnings = []
    if missing := [value for value in values if value not in pools]:
        warnings.append(
            f"The treebank has no sentence of {examples.SHORTEST} to {examples.LONGEST} words with "
            f"{name} = {listing(missing)}, so that was requested without an example of it."
        )
    if found < shots:
        warnings.append(f"The treebank has only {found} of the {shots} examples for {name}.")
    return warnings
