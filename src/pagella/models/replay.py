"""Backends that replay outputs made elsewhere."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import get_args

from pagella.core.digests import digest, file_digest
from pagella.core.requests import Backend, Output, Request, Verb


class Replay(Backend):
    """The outputs in a file of predictions."""

    verbs = frozenset(get_args(Verb))
    by_item = True

    def __init__(self, path: Path, outputs: Mapping[str, Output]) -> None:
        self.outputs, checksum = outputs, file_digest(path)[:16]
        # Any file may join any run of imported predictions: a system submits one for each task.
        self.identity = {"name": path.name, "label": path.stem, "origin": "", "file": checksum}

    def answer(self, requests: Mapping[str, Request]) -> Iterator[tuple[str, Output]]:
        return ((key, self.outputs[key]) for key in requests)


class LoggedReplay(Replay):
    """A model's outputs as lm-evaluation-harness logged them."""

    def __init__(self, name: str, checksums: Sequence[str], outputs: Mapping[str, Output]) -> None:
        self.outputs, checksum = outputs, digest(checksums)[:16]
        label, origin = f"{name.rstrip('/').rpartition('/')[2]}-lm-eval", f"lm-eval {name}"
        self.identity = {"name": name, "label": label, "origin": origin, "lm-eval": checksum}


class OtherRun(Replay):
    """Another run's replies, which a judge compares with the model's."""

    def __init__(self, name: str, setup: str, replies: Mapping[str, Output]) -> None:
        """`setup` is a checksum of that run's model and of how it was asked."""
        self.outputs, checksum = replies, digest(sorted(replies.items()))[:8]
        self.identity = {"name": name, "origin": "", "setup": setup, "replies": checksum}
