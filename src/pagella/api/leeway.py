"""In a run of several tasks, an option applies where it can, and is refused if that is nowhere."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeVar

from pagella.core.errors import InapplicableError, listing
from pagella.core.settings import flag

T = TypeVar("T")


class Leeway:
    def __init__(self) -> None:
        self._applied: set[str] = set()
        self._refusals: defaultdict[str, dict[str, InapplicableError]] = defaultdict(dict)

    def fit(
        self,
        task: str,
        options: Mapping[str, Any],
        attempt: Callable[[Mapping[str, Any]], T],
        firm: Collection[str] = (),
    ) -> T:
        """What the attempt gives with the options that suit this task. `firm` ones are its own."""
        try:
            found = attempt(options)
        except InapplicableError as error:
            if error.option not in options or error.option in firm:
                raise
            others = {name: value for name, value in options.items() if name != error.option}
            found = self.fit(task, others, attempt, firm)
            self._refusals[error.option][task] = error
        else:
            self._applied.update(options)
        return found

    def warnings(self) -> list[str]:
        """Once every task has been tried."""
        for option in self._refusals.keys() - self._applied:
            raise next(iter(self._refusals[option].values()))
        return [
            f"{flag(option)} does not apply to {listing(tasks, 50)}, and was left out there."
            for option, tasks in self._refusals.items()
        ]
