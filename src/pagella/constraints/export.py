"""A run's parses as one CoNLL-U file."""

from pagella.constraints.protocol import Item
from pagella.core.errors import InputError
from pagella.core.requests import Parsed
from pagella.core.task import Finished


def conllu_export(evaluation: Finished) -> str:
    """Each parsed sentence, with what was requested in its comments. Empty replies have none."""
    if "parsing" not in evaluation.stages:
        raise InputError(
            f"This {evaluation.task} evaluation has no parses: only constraints has them, "
            "when it is run without --parser none."
        )
    parses = evaluation.records("parsing", Parsed)
    blocks = []
    for item in evaluation.items(Item):
        trees = parses.get(item.key(), Parsed("")).conllu.strip().split("\n\n")
        for number, tree in enumerate(filter(None, trees), 1):
            lines = [
                f"# sent_id = {item.key()}" + (f"-{number}" if number > 1 else ""),
                f"# row = {item.row}",
                f"# property = {item.property}",
                f"# requested = {item.value}",
                *(line for line in tree.split("\n") if not line.startswith("# sent_id")),
            ]
            blocks.append("\n".join(lines) + "\n\n")
    return "".join(blocks)
