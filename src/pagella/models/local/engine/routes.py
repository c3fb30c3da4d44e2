"""Which path a model takes: chosen from its configuration, then confirmed on a small example.

Nearly every mistake here would give wrong numbers without any error, so a path is taken only
once it has reproduced the model's own forward pass.
"""

import copy
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from pagella.models.local.engine.batches import within_memory
from pagella.models.local.engine.network import Network
from pagella.models.local.engine.prefixes import Trie, length, pack
from pagella.models.local.engine.scoring import (
    Likelihood,
    Scorer,
    Target,
    by_batches,
    by_cache,
    by_tree,
)
from pagella.models.local.engine.tree import Memory, walk

Path = Literal["tree", "cached", "plain"]
_SCORERS: dict[Path, Scorer] = {"tree": by_tree, "cached": by_cache, "plain": by_batches}
WORTH_FUSING = 1000  # tokens. Fewer take less time than copying the weights and confirming them


@dataclass(frozen=True)
class Route:
    path: Path
    longest: float = math.inf  # longer sequences go through the model's own attention, alone

    def score(
        self, network: Network, targets: Sequence[Target]
    ) -> Iterator[tuple[int, Likelihood, Path]]:
        def score(indexes: Sequence[int]) -> Iterator[tuple[int, tuple[Likelihood, Path]]]:
            usual = [i for i in indexes if length(targets[i].inputs) <= self.longest]
            if usual:
                for position, found in _SCORERS[self.path](network, [targets[i] for i in usual]):
                    yield usual[position], (found, self.path)
            for index in sorted(set(indexes) - set(usual)):
                forget_frequencies(network)
                [(_, found)] = by_batches(network, [targets[index]])
                yield index, (found, "plain")

        for index, (found, path) in within_memory(network, range(len(targets)), score):
            yield index, found, path


def choose_route(network: Network) -> Route:
    longest = _stable_rotary_length(network.config)
    if _may_branch(network) and _agrees(network, by_tree):
        memory = probe_memory(network)
        if len(memory) == network.config.num_hidden_layers:
            return Route("tree", min(longest, _undisputed_length(network.config, memory)))
    return Route("cached" if _agrees(network, by_cache) else "plain", longest)


def fastest(network: Network, route: Route, tokens: int = WORTH_FUSING) -> Network:
    """With fused layers, if the job is worth it and they agree with the model's own."""
    if route.path != "tree" or tokens < WORTH_FUSING:
        return network
    fused = network.fused(list(probe_memory(network)))
    return fused if fused and _agrees(fused, by_tree, network) else network


def probe_memory(network: Network) -> Memory:
    """The keys and values of a single token, for each layer as it describes itself."""
    [(step, _, _)] = walk(network, Trie.of([pack([0])], [1]), np.array([0]))
    return step.memory


def forget_frequencies(network: Network) -> None:
    """Dynamic RoPE keeps its longest sequence's frequencies until it sees a short one."""
    network.logits(network.tensor([[0]]), network.tensor([0]), use_cache=False)


def tolerance(network: Network) -> float:
    """For the mean difference in a token's log-probability that rounding alone explains."""
    return 1e-4 if network.is_exact else 0.1


def _may_branch(network: Network) -> bool:
    kinds = set(getattr(network.config, "layer_types", None) or ())
    stateful = getattr(network.module, "_is_stateful", False)
    return kinds <= {"full_attention", "sliding_attention"} and not stateful


def _stable_rotary_length(config: Any) -> float:
    """Past this, rotary frequencies depend on the longest position in the pass."""
    parameters = getattr(config, "rope_parameters", None) or {}
    lengths = [math.inf]
    for rope in [parameters, *(each for each in parameters.values() if isinstance(each, dict))]:
        if rope.get("rope_type") == "longrope":
            lengths.append(rope["original_max_position_embeddings"])
        elif "dynamic" in rope.get("rope_type", ""):
            lengths.append(config.max_position_embeddings - 1)
    return min(lengths)


def _undisputed_length(config: Any, memory: Memory) -> float:
    """A short check cannot see a long window, so a layer must name the configuration's."""
    window = getattr(config, "sliding_window", None) or None
    kinds = getattr(config, "layer_types", None) or ["sliding_attention"] * len(memory)
    lengths = [math.inf]
    for layer in memory:
        configured = window if kinds[layer.index] == "sliding_attention" else None
        if layer.window != configured:
            lengths += filter(None, [layer.window, configured])
    return min(lengths)


def _agrees(network: Network, scorer: Scorer, plain: Network | None = None) -> bool:
    """Score a branching example over several passes, beside one unpadded sequence at a time."""
    words = np.random.default_rng(0).integers(min(network.config.vocab_size, 5000), size=60)
    trunk = words[: 4 if scorer is by_tree else 40].tolist()
    branches = [words[40:46], words[46:52], np.append(words[46:48], words[52:56])]
    targets = [Target(pack([*trunk, *branch[:-1]]), branch[1:].tolist()) for branch in branches]
    expected = dict(by_batches(plain or network, targets, alone=True))
    small = copy.copy(network)
    small.pass_tokens = 7
    try:
        found = dict(scorer(small, targets))
    except Exception:  # whatever an unknown architecture raises, the plain path still serves it
        return False
    errors = [abs(found[index].logprob - expected[index].logprob) for index in expected]
    return sum(errors) / sum(len(target.tokens) for target in targets) <= tolerance(network)
