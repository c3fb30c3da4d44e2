"""A stage: requests for one backend, which may be built from the outputs of earlier stages."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, Protocol, TypeVar

from pagella.core.requests import Request, Verb

T = TypeVar("T")
Role = Literal["model", "judge", "parser", "reader", "against"]


class Records(Protocol):
    """The outputs that an evaluation has so far."""

    def outputs(self, stage: str, kind: type[T]) -> dict[str, T]: ...


@dataclass(frozen=True)
class Stage:
    name: str
    verb: Verb
    requests: Callable[[Records], Mapping[str, Request]]  # each under a name of its own
    role: Role = "model"
