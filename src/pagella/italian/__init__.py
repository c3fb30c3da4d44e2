"""Read a model's final answer from its reply, and compare it with the gold.

The `read_*` functions never see the gold, and prefer no answer to a guess.
"""

from pagella.italian.choices import read_choice
from pagella.italian.claims import Reading
from pagella.italian.letters import read_letter
from pagella.italian.matching import same_words
from pagella.italian.quantities import (
    ambiguous_number,
    final_answer,
    plain_number,
    read_number,
    same_number,
)
from pagella.italian.truth import read_truth
from pagella.italian.words import read_words

__all__ = [
    "Reading",
    "ambiguous_number",
    "final_answer",
    "plain_number",
    "read_choice",
    "read_letter",
    "read_number",
    "read_truth",
    "read_words",
    "same_number",
    "same_words",
]
