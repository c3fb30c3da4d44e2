"""Where the data of lm-eval's tasks is from."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from pagella.data.sources import Source


@dataclass(frozen=True)
class Rows(Source):
    """Data that lm-eval read, and that is known by its rows alone."""

    digests: Mapping[str, str] = field(default_factory=dict)  # by subtask

    def checksums(self) -> dict[str, str]:
        return dict(self.digests)
