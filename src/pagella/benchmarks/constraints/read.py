"""The options of the kind constraints, and the sentences that they come to ask for."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from pydantic import Field, field_validator

from pagella.benchmarks.constraints import examples
from pagella.benchmarks.constraints.examples import Example
from pagella.core.digests import sample
from pagella.core.errors import InputError, listing
from pagella.core.plan import Dataset
from pagella.core.requests import Decoding, Prompt
from pagella.core.settings import ChatSettings, DecodingSettings
from pagella.core.task import Task
from pagella.data.sources import Source
from pagella.linguistics.properties import PROPERTIES
from pagella.task.read import Data

NO_PARSER = "none"
LARGEST_VALUE = 100
# A model without a chat template goes on to write the next question itself.
_NEXT_TURN = ("\nGenera una frase", "\nQuanti ", "\nQuante ")


class ConstraintSettings(ChatSettings, DecodingSettings):
    properties: tuple[str, ...] = tuple(PROPERTIES)
    values: tuple[int, ...] | None = None  # None: each property's own
    samples: int = Field(100, ge=1, le=10_000)
    shots: int = Field(5, ge=0, le=100)
    parser: str | None = None  # None: Stanza's official models
    judge: str | None = None

    @field_validator("properties", "values", mode="before")
    @classmethod
    def _listed(cls, given: Any) -> Any:
        if isinstance(given, str):
            return re.findall(r"[^,;\s]+", given)
        return [given] if isinstance(given, int) else given

    @field_validator("properties")
    @classmethod
    def _known_properties(cls, given: tuple[str, ...]) -> tuple[str, ...]:
        wanted = {name.lower() for name in given}
        known = tuple(name for name in PROPERTIES if name.lower() in wanted)
        if not known or len(known) < len(wanted):
            raise ValueError(f"choose from {', '.join(PROPERTIES)}")
        return known

    @field_validator("values")
    @classmethod
    def _possible_values(cls, given: tuple[int, ...] | None) -> tuple[int, ...] | None:
        if given is None:
            return None
        if not given or not all(0 <= value <= LARGEST_VALUE for value in given):
            raise ValueError(f"give whole numbers from 0 to {LARGEST_VALUE}, such as 0,1,3")
        return tuple(sorted(set(given)))

    @field_validator("parser", "judge", mode="before")
    @classmethod
    def _named(cls, given: Any) -> Any:
        if given == "":
            raise ValueError("name one, or leave the option out")
        return str(given) if isinstance(given, Path) else given

    @field_validator("parser")
    @classmethod
    def _none_in_any_case(cls, given: str | None) -> str | None:
        return NO_PARSER if given and given.lower() == NO_PARSER else given

    def values_of(self, name: str) -> tuple[int, ...]:
        values = self.values or PROPERTIES[name].values
        if name == "n_tokens" and 0 in values:
            raise InputError(
                "No sentence has 0 tokens: take 0 out of --values, or n_tokens out of --properties."
            )
        return values

    def asking(self, text: str, turns: tuple[tuple[str, str], ...] = ()) -> Prompt:
        return self.conversation(text, chat_by_default=True, examples=turns, separator="\n")

    def sampling(self) -> Decoding:
        """How the model writes, in both of its stages."""
        decoding = self.decoding(Decoding(128, temperature=0.8, top_p=0.9, stop=_NEXT_TURN))
        if decoding.temperature == 0 and self.samples > 1:
            raise InputError(
                f"At --temperature 0 all {self.samples:,} samples of a value would be one "
                "sentence: pass --samples 1, or a higher temperature."
            )
        return decoding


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


def read(task: Task, data: Data, settings: ConstraintSettings) -> Dataset[Item]:
    # Options that cannot work together are refused here, before any download.
    values = {each: settings.values_of(each) for each in settings.properties}
    settings.asking("")
    settings.sampling()
    source, trees = Source("none", ()), []
    if settings.shots or settings.judge:
        source = examples.locate_treebanks(data.path)
        trees = examples.read_candidates(source)
    elif data.path is not None:
        raise InputError("--data has no effect with --shots 0 and no --judge: leave it out.")

    items: list[Item] = []
    baselines, warnings = [], []
    for each, wanted in values.items():
        pools = examples.by_value(trees, each, settings.seed)
        shown = examples.draw_examples(pools, each, wanted, settings.shots, settings.seed)
        for value, number in product(wanted, range(1, settings.samples + 1)):
            items.append(Item(len(items) + 1, each, value, number, shown))
        if settings.shots:
            warnings += _example_warnings(each, wanted, pools, len(shown), settings.shots)
        if settings.judge:
            judged = shown or examples.draw_examples(pools, each, wanted, 5, settings.seed)
            baselines.append(Item(0, each, 0, 0, judged))
    chosen = sample(items, settings.limit, settings.seed)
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
