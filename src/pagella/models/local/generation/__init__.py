"""Writing replies: on the tree where the model allows, and otherwise through transformers."""

from collections.abc import Iterator, Sequence
from functools import partial

from pagella.models.local.engine.batches import with_oom_retry
from pagella.models.local.engine.network import Network
from pagella.models.local.engine.routes import Path, Route
from pagella.models.local.generation.continuous import write_continuously
from pagella.models.local.generation.delegated import write_alone, write_in_batches
from pagella.models.local.generation.reply import Reply


def write(network: Network, route: Route, replies: Sequence[Reply]) -> Iterator[tuple[Reply, Path]]:
    return with_oom_retry(network, replies, partial(_write, network, route))


def _write(
    network: Network, route: Route, replies: Sequence[Reply]
) -> Iterator[tuple[Reply, Path]]:
    together: list[Reply] = []
    alone: list[Reply] = []
    for reply in replies:
        reply.restart()
        fits = reply.decoding.beams == 1 and reply.longest <= route.longest
        (together if fits else alone).append(reply)
    if together and route.path == "tree":
        yield from ((reply, "tree") for reply in write_continuously(network, together))
    elif together:
        yield from ((reply, "plain") for reply in write_in_batches(network, route, together))
    for reply in alone:
        write_alone(network, route, reply)
        yield reply, "plain"
