"""Which path a model takes: chosen from its configuration, then confirmed on a small example.

Nearly every mistake here would give wrong numbers without any error, so a path is taken only
once it has reproduced the model's own forward pass.
"""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from textwrap import shorten
from typing import Any, Literal

import numpy as np

from pagella.models.local.engine.network import Network
from pagella.models.local.engine.prefixes import Trie, length, pack
from pagella.models.local.engine.scoring import Likelihood, Target, by_batches, by_cache, by_tree
from pagella.models.local.engine.tree import KVCache, walk

Path = Literal["tree", "cached", "plain"]
Algorithm = Callable[[Network, Sequence[Target]], Iterator[tuple[int, Likelihood]]]
_ALGORITHMS: dict[Path, Algorithm] = {"tree": by_tree, "cached": by_cache, "plain": by_batches}
WORTH_FUSING = 1000  # tokens. Fewer take less time than copying the weights and confirming them


@dataclass(frozen=True)
class Route:
    path: Path
    longest: float = math.inf  # longer sequences go through the model's own attention, alone
    refused: tuple[str, ...] = ()  # each faster path that it cannot take, with the reason

    def explained(self, path: str) -> str:
        """Name a path that was taken, as records and the card give it."""
        return f"{path} [{'; '.join(self.refused)}]" if self.refused else path

    def score(
        self, network: Network, targets: Sequence[Target]
    ) -> Iterator[tuple[int, Likelihood, Path]]:
        def score(indexes: Sequence[int]) -> Iterator[tuple[int, tuple[Likelihood, Path]]]:
            short = [i for i in indexes if length(targets[i].inputs) <= self.longest]
            if short:
                algorithm = _ALGORITHMS[self.path]
                for position, likelihood in algorithm(network, [targets[i] for i in short]):
                    yield short[position], (likelihood, self.path)
            for index in sorted(set(indexes) - set(short)):
                reset_rope(network)
                [(_, likelihood)] = by_batches(network, [targets[index]])
                yield index, (likelihood, "plain")

        for index, (likelihood, path) in network.with_oom_retry(range(len(targets)), score):
            yield index, likelihood, path


def choose_route(network: Network) -> Route:
    longest = _stable_rotary_length(network.config)
    if not (fault := _obstacle_to_branching(network) or _scoring_fault(network, by_tree)):
        memory = probe_memory(network)
        if len(memory) == network.config.num_hidden_layers:
            return Route("tree", min(longest, _undisputed_length(network.config, memory)))
        fault = "some layers attend in their own way"
    no_tree = f"no tree: {fault}"
    if fault := _scoring_fault(network, by_cache):
        return Route("plain", longest, (no_tree, f"no cache: {fault}"))
    return Route("cached", longest, (no_tree,))


def fuse_if_worthwhile(network: Network, route: Route, tokens: int = WORTH_FUSING) -> Network:
    """Fuse the network's layers, if the job is worth it and they agree with the model's own."""
    if route.path != "tree" or tokens < WORTH_FUSING:
        return network
    fused = network.fused(list(probe_memory(network)))
    return fused if fused and not _scoring_fault(fused, by_tree, network) else network


def probe_memory(network: Network) -> KVCache:
    """Run a single token, to learn how each layer describes its attention."""
    [(step, _, _)] = walk(network, Trie.of([pack([0])], [1]), np.array([0]))
    return step.memory


def reset_rope(network: Network) -> None:
    """Run one token: dynamic RoPE keeps a long sequence's frequencies until it sees a short one."""
    network.logits(network.tensor([[0]]), network.tensor([0]), use_cache=False)


def tolerance(network: Network) -> float:
    """The mean difference in a token's log-probability that rounding alone explains."""
    return 1e-4 if network.is_exact else 0.1


def fault_in(network: Network, trial: Callable[[], float]) -> str | None:
    """Say why a trial fails, if it does. It returns its mean error in a log-probability."""
    try:
        error = trial()
    except Exception as failure:  # whatever an unknown architecture raises, another path serves it
        return shorten(f"{type(failure).__name__}: {failure}", 100, placeholder="...")
    return None if error <= tolerance(network) else "a trial differed from the model's own pass"


def _obstacle_to_branching(network: Network) -> str | None:
    layer_types = set(getattr(network.config, "layer_types", None) or ())
    if others := layer_types - {"full_attention", "sliding_attention"}:
        return f"it has {min(others)} layers"
    return "its layers keep a state" if getattr(network.module, "_is_stateful", False) else None


def _stable_rotary_length(config: Any) -> float:
    """Find the length past which rotary frequencies depend on the pass's longest position."""
    parameters = getattr(config, "rope_parameters", None) or {}
    lengths = [math.inf]
    for rope in [parameters, *(part for part in parameters.values() if isinstance(part, dict))]:
        if rope.get("rope_type") == "longrope":
            lengths.append(rope["original_max_position_embeddings"])
        elif "dynamic" in rope.get("rope_type", ""):
            lengths.append(config.max_position_embeddings - 1)
    return min(lengths)


def _undisputed_length(config: Any, memory: KVCache) -> float:
    """Find the length up to which the layers and the configuration agree on sliding windows."""
    window = getattr(config, "sliding_window", None) or None
    layer_types = getattr(config, "layer_types", None) or ["sliding_attention"] * len(memory)
    lengths = [math.inf]
    for layer in memory:
        configured = window if layer_types[layer.index] == "sliding_attention" else None
        if layer.window != configured:
            lengths += filter(None, [layer.window, configured])
    return min(lengths)


def _scoring_fault(
    network: Network, algorithm: Algorithm, plain: Network | None = None
) -> str | None:
    """Score a branching example over several passes, beside one unpadded sequence at a time."""
    words = np.random.default_rng(0).integers(min(network.config.vocab_size, 5000), size=60)
    trunk = words[: 4 if algorithm is by_tree else 40].tolist()
    branches = [words[40:46], words[46:52], np.append(words[46:48], words[52:56])]
    targets = [Target(pack([*trunk, *branch[:-1]]), branch[1:].tolist()) for branch in branches]
    expected = dict(by_batches(plain or network, targets, alone=True))
    small = copy.copy(network)
    small.pass_tokens = 7

    def error(on: Network) -> float:
        actual = dict(algorithm(on, targets))
        errors = [abs(actual[index].logprob - expected[index].logprob) for index in expected]
        return sum(errors) / sum(len(target.tokens) for target in targets)

    fault = fault_in(network, lambda: error(small))
    if algorithm is by_cache and network.on_gpu:  # so small a pass holds no batch of continuations
        return fault or fault_in(network, lambda: error(network))
    return fault
