"""The six models of the paper, for context."""

import json
from collections.abc import Sequence
from pathlib import Path

from pagella.constraints.properties import PROPERTIES
from pagella.constraints.settings import ConstraintSettings
from pagella.core.scores import Reference, Score
from pagella.core.task import Finished

_CAVEAT = "with the authors' own values, examples, sampling settings and parser"


def published(scores: Sequence[Score], evaluation: Finished) -> list[Reference]:
    """The published figure of each score that has one. Averages need all eight properties."""
    paper = json.loads(Path(__file__).with_name("published.json").read_bytes())
    measured = {str(score.slice["property"]) for score in scores if score.slice}
    settings = evaluation.settings(ConstraintSettings)
    note = _CAVEAT + ("; this run is a --limit sample" if settings.limit else "")
    references = []
    for score in scores:
        if score.detail or not (score.slice or measured == set(PROPERTIES)):
            continue
        for model, metrics in paper["models"].items():
            # A correlation that the paper found not significant has no figure.
            value = metrics.get(score.metric, {}).get(score.slice.get("property", "average"))
            if value is not None:
                place = score.slice
                references.append(
                    Reference(model, "published", score.metric, value, place, paper["source"], note)
                )
    return references
