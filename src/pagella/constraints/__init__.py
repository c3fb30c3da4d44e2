"""Linguistic control: constrained generation and self-validation (Ciaccio et al. 2024)."""

from pathlib import Path

from pagella.constraints.assessment import assess
from pagella.constraints.export import conllu_export
from pagella.constraints.protocol import plan, read
from pagella.constraints.settings import NO_PARSER, ConstraintSettings
from pagella.core.task import Suite, TaskInfo

__all__ = ["NO_PARSER", "SAMPLE", "SAMPLE_OPTIONS", "SUITE", "ConstraintSettings", "conllu_export"]

SUITE = Suite(
    name="constraints",
    tasks={
        "constraints": TaskInfo(
            "Write sentences with a given count of verbs, subjects..., then count them",
            4_000,
            "examples downloaded from Universal Dependencies 2.5",
            "linguistic control",
        )
    },
    settings=ConstraintSettings,
    read=read,
    plan=plan,
    assess=assess,
)

# Model-written and model-labelled, in the place of a treebank.
SAMPLE = Path(__file__).with_name("sample.conllu")
SAMPLE_OPTIONS = {
    "properties": "VERB,ADJ",
    "values": "0,1,2",
    "samples": 4,
    "shots": 3,
    "max_tokens": 32,
}
