"""The six models of the paper, for context."""

import json
from collections.abc import Sequence
from pathlib import Path

from pagella.constraints.properties import PROPERTIES
from pagella.constraints.settings import ConstraintSettings
from pagella.core.scores import Reference, Score
from pagella.core.task import Finished


def published(scores: Sequence[Score], evaluation: Finished) -> tuple[list[Reference], list[str]]:
    """The figures for these scores, and notes on how far they compare."""
    paper = json.loads(Path(__file__).with_name("published.json").read_bytes())
    has_all = {score.slice["property"] for score in scores if score.slice} == set(PROPERTIES)
    figures = [
        Reference(model, "published", score.metric, value, score.slice, paper["source"])
        for score in scores
        if not score.detail and (score.slice or has_all)  # their averages are over all eight
        for model, metrics in paper["models"].items()
        # A correlation that the paper found not significant has no figure.
        if (value := metrics.get(score.metric, {}).get(score.slice.get("property", "average")))
    ]
    notes = [
        "The published figures come from the authors' own values, examples, sampling settings "
        "and parser: compare only roughly."
    ]
    if evaluation.settings(ConstraintSettings).limit:
        notes.append("This is a --limit sample; the published figures are for the whole protocol.")
    return figures, notes if figures else []
