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
    """Show a progress bar, and yield a function to call as each of `total` items is finished.

    Where items differ in size, pass the `work` that is left, and give each call its item's share.
    The bar and the remaining time then follow the work.
    """
    from tqdm.auto import tqdm

    interval = 0.5 if sys.stderr.isatty() or "ipykernel" in sys.modules else _LOG_SECONDS
    # Results come in bursts, so a clock draws the bar and the overall rate predicts the end.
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

    def redraw() -> None:
        while not ended.wait(interval):
            bar.refresh()

    ended, clock = threading.Event(), threading.Thread(target=redraw, daemon=True)
    with bar:
        clock.start()
        try:
            yield advance
        finally:
            ended.set()
            clock.join()
