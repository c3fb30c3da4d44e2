import copy
from functools import cache

import numpy as np
import pytest
import tiny
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from pagella.core.errors import PagellaError
from pagella.models.local.engine import attention, matmul, routes, tree
from pagella.models.local.engine.network import Network
from pagella.models.local.engine.prefixes import Trie, cohorts, lineage, pack
from pagella.models.local.engine.routes import choose_route
from pagella.models.local.engine.scoring import Target, by_batches, by_cache, by_tree


@cache
def engine(family):
    network = Network(tiny.causal(family))
    return network, choose_route(network)


def target(context, continuation):
    return Target(pack([*context, *continuation][:-1]), continuation)


def scores(scorer, network, pairs):
    results = list(scorer(network, [target(*pair) for pair in pairs]))
    assert sorted(index for index, *_ in results) == list(range(len(pairs)))
    return [
        likelihood.logprob for _, likelihood, *_ in sorted(results, key=lambda result: result[0])
    ]


def oracle(network, pairs):
    return pytest.approx([tiny.logprob(network.module, *pair) for pair in pairs], abs=2e-4)


def counted(network):
    """The number of tokens in each pass from now on."""
    passes = []
    embeddings = network.module.get_input_embeddings()
    embeddings.register_forward_hook(lambda _, inputs, __: passes.append(inputs[0].numel()))
    return passes


# Few distinct tokens, so that sequences often share, repeat and contain one another.
words = st.lists(st.integers(4, 6), min_size=1, max_size=6)
passages = st.sampled_from([[], list(range(10, 22)), list(range(10, 50)), list(range(60, 96))])
pairs = st.lists(st.tuples(st.builds(list.__add__, passages, words), words), min_size=1, max_size=7)
SHARED = [
    ([*range(10, 90), question, 7], [8, option]) for question in (4, 5, 6) for option in (1, 2)
]


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_each_family_takes_its_path(family):
    assert engine(family)[1].path == tiny.FAMILIES[family][2]


@pytest.mark.parametrize("family", tiny.FAMILIES)
@settings(max_examples=12)
@given(
    pairs=pairs,
    pass_tokens=st.integers(3, 80),
    block=st.integers(2, 20),
    reads=st.integers(1, 30),
    onednn=st.booleans(),
)
def test_engine_equals_a_plain_forward_pass(family, pairs, pass_tokens, block, reads, onednn):
    network, route = engine(family)
    network = copy.copy(network)
    network.pass_tokens, network.pass_reads = pass_tokens, reads
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tree, "_CPU_BLOCK", block)
        patch.setattr(tree, "_WORTH_A_PART", 3)
        patch.setattr(attention, "_LONG", 16)  # so that both kernels run
        patch.setattr(attention, "MKL_LAGS", onednn)
        patch.setattr(matmul, "_PREFERS_ONEDNN", onednn)
        assert scores(route.score, network, pairs) == oracle(network, pairs)


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_a_shared_passage_equals_a_plain_forward_pass(family):
    network, route = engine(family)
    assert scores(route.score, network, SHARED) == oracle(network, SHARED)


@pytest.mark.parametrize("family", ["long rope", "dynamic rope", "stray window"])
def test_only_sequences_past_a_threshold_leave_the_tree(family):
    network, route = engine(family)
    targets = [target([5] * 10, [6]), target([5] * 30, [6])]
    assert [path for *_, path in route.score(network, targets)] == ["tree", "plain"]


def test_a_window_too_long_for_the_check_is_still_applied():
    network = Network(tiny.causal("mistral", sliding_window=64))
    route = choose_route(network)
    assert route == routes.Route("tree")
    assert scores(route.score, network, SHARED) == oracle(network, SHARED)


def test_the_check_catches_a_model_that_ignores_positions():
    model = tiny.causal("gpt2")
    model.transformer.register_forward_pre_hook(
        lambda _, args, kwargs: (args, kwargs | {"position_ids": None}), with_kwargs=True
    )
    assert choose_route(Network(model)).path == "cached"


def test_bfloat16_keeps_the_tree():
    assert choose_route(Network(tiny.causal().to(torch.bfloat16))).path == "tree"


@pytest.mark.parametrize(
    ("scorer", "family", "tokens"),
    [
        (by_tree, "llama", 80 + 3 * 3),
        (by_cache, "qwen3.5", 80 + 3 * 3),
        (by_batches, "llama", 3 * 83),
    ],
)
def test_shared_tokens_are_computed_once(scorer, family, tokens):
    network = Network(tiny.causal(family))
    passes = counted(network)
    scores(scorer, network, SHARED)
    assert sum(passes) == tokens


@pytest.mark.parametrize("scorer", [by_tree, by_batches])
def test_no_logits_for_unread_positions(scorer):
    network = Network(tiny.causal(vocab_size=150_000))
    rows = []
    head = network.module.lm_head
    head.register_forward_hook(lambda _, __, logits: rows.append(logits.numel() // 150_000))
    scores(scorer, network, [([5] * 2047, [6, 7])])
    assert sum(rows) == 2


def test_memory_follows_the_longest_path_not_the_trie():
    network = Network(tiny.causal())
    network.pass_tokens = 16
    sequences = [pack([first] * 30) for first in range(100)]
    for step, _, _ in tree.walk(network, Trie.of(sequences, [1] * 100), np.array([0])):
        assert all(keys.shape[1] < 30 + 16 for keys, _ in step.memory.values())


def test_greedy_says_whether_every_token_was_the_likeliest():
    network, _ = engine("llama")
    best = int(network.module(tiny.batch([4, 5])).logits[0, -1].argmax())
    results = dict(by_tree(network, [target([4, 5], [best]), target([4, 5], [best + 1])]))
    assert (results[0].greedy, results[1].greedy) == (True, False)


@pytest.mark.parametrize("scorer", [by_tree, by_batches])
def test_nan_is_an_error_never_a_score(scorer):
    network = Network(tiny.causal())
    network.module.lm_head.weight.data[300, 0] = torch.nan
    with pytest.raises(PagellaError, match="float16"):
        scores(scorer, network, SHARED)


def test_a_model_in_training_is_left_as_it_was():
    model = tiny.causal("gpt2")
    expected = oracle(Network(model), SHARED)
    network = Network(model.train())
    assert scores(choose_route(network).score, network, SHARED) == expected
    assert all(part.training and "forward" not in vars(part) for part in model.modules())
    model(tiny.batch([4, 5, 6]), labels=tiny.batch([4, 5, 6])).loss.backward()


@given(st.lists(words, min_size=1, max_size=12))
def test_a_trie_has_one_node_for_each_distinct_prefix(sequences):
    sequences.sort()
    trie = Trie.of([pack(ids) for ids in sequences], [len(ids) for ids in sequences])
    assert len(trie.tokens) == len({tuple(s[: n + 1]) for s in sequences for n in range(len(s))})
    for sequence, nodes in zip(sequences, trie.tails, strict=True):
        assert trie.tokens[nodes].tolist() == sequence
        assert lineage(trie.depths, nodes[-1]).tolist() == nodes.tolist()


def test_cohorts_set_apart_the_runs_that_share_a_passage():
    sequences = [[1, 2], [1, 3], *([2] * 40 + [n] for n in range(3)), [3]]
    results = cohorts([pack(ids) for ids in sequences], least_saving=80)
    assert [(list(c.members), c.shared) for c in results] == [
        ([0, 1], 1),
        ([2, 3, 4], 40),
        ([5], 1),
    ]
