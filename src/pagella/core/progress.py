"""Progress on standard error: a bar in a terminal, and now and then a line in a log."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_LOG_SECONDS = 30


@contextmanager
def progress(
    label: str, total: int, done: int = 0, work: int | None = None
) -> Iterator[Callable[..., None]]:
    """Call what it gives as each of `total` things is finished.

    Where they are unlike, the bar and the time follow the `work` that is left, and each call says
    how much of that it was.
    """
    from tqdm.auto import tqdm

    interval = 0.2 if sys.stderr.isatty() or "ipykernel" in sys.modules else _LOG_SECONDS
    with tqdm(
        desc=label,
        total=total - done if work is None else work,
        unit=f"{done}/{total}",
        mininterval=interval,
        maxinterval=4 * interval,
        miniters=1,
        smoothing=0,  # results come in bursts, so only the overall rate predicts the end
        dynamic_ncols=True,
        bar_format="{desc} {bar} {unit}, {elapsed} gone, {remaining} left",
    ) as bar:

        def advance(amount: int = 1) -> None:
            nonlocal done
            done += 1
            bar.unit = f"{done}/{total}"
            bar.update(amount)

        yield advance
