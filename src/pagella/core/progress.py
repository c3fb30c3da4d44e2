"""Progress on standard error: a bar in a terminal, and now and then a line in a log."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_LOG_SECONDS = 30


@contextmanager
def progress(label: str, total: int, done: int = 0) -> Iterator[Callable[[], object]]:
    from tqdm.auto import tqdm

    interval = 0.2 if sys.stderr.isatty() or "ipykernel" in sys.modules else _LOG_SECONDS
    with tqdm(
        desc=label,
        total=total,
        initial=done,
        mininterval=interval,
        maxinterval=4 * interval,
        smoothing=0,  # results come in bursts, so only the overall rate predicts the end
        dynamic_ncols=True,
        bar_format="{desc} {bar} {n_fmt}/{total_fmt}, {elapsed} gone, {remaining} left",
    ) as bar:
        yield bar.update
