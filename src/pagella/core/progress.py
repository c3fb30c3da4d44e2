"""Progress on standard error: a bar in a terminal, and now and then a line in a log."""

import math
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_LOG_SECONDS = 30.0


@contextmanager
def progress(
    label: str, total: int, done: int = 0, work: int | None = None
) -> Iterator[Callable[..., None]]:
    """Call what it gives as each of `total` things is finished.

    Where they are unlike, the bar and the time follow the `work` that is left, and each call says
    how much of that it was.
    """
    from tqdm.auto import tqdm

    interval = 0.5 if sys.stderr.isatty() or "ipykernel" in sys.modules else _LOG_SECONDS
    # Results come in bursts. So the clock draws the bar, where the first of a burst would count the
    # whole pass as its own, and only the overall rate predicts the end.
    bar = tqdm(
        desc=label,
        total=total - done if work is None else work,
        unit=f"{done}/{total}",
        mininterval=math.inf,
        miniters=1,
        smoothing=0,
        dynamic_ncols=True,
        bar_format="{desc} {bar} {unit}, {elapsed} gone, {remaining} left",
    )

    def advance(amount: int = 1) -> None:
        nonlocal done
        done += 1
        bar.unit = f"{done}/{total}"
        bar.update(amount)

    with bar, _every(interval, bar.refresh):
        yield advance


@contextmanager
def _every(seconds: float, action: Callable[[], object]) -> Iterator[None]:
    ended = threading.Event()

    def repeat() -> None:
        while not ended.wait(seconds):
            action()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
