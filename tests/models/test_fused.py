"""Fused layers, beside the model's own."""

import numpy as np
import peft
import pytest
import tiny
import torch

from pagella.core.requests import Decoding, GenerateRequest, Prompt
from pagella.models.local.causal import CausalModel
from pagella.models.local.engine import fused, matmul
from pagella.models.local.engine.network import Network
from pagella.models.local.engine.prefixes import pack
from pagella.models.local.engine.routes import choose_route, fuse_if_worthwhile
from pagella.models.local.engine.scoring import Target, by_tree

pytestmark = pytest.mark.skipif(
    not matmul._HAS_ONEDNN or tiny.DEVICE != "cpu", reason="fusing takes oneDNN on a CPU"
)
KIN = {
    "llama": {},
    "mistral": {},
    "qwen2": {},
    "qwen3": {},
    "stray window": {"attention_bias": True, "mlp_bias": True},
}


def uneven(family):
    """A new model's norms are all ones and its biases zeros, which would hide their loss."""
    model = tiny.causal(family, **KIN.get(family, {}))
    for name, weight in model.named_parameters():
        if "norm" in name or "bias" in name:
            torch.nn.init.uniform_(weight, 0.5, 1.5)
    return model


def fused_twin(model):
    network = Network(model)
    twin = fuse_if_worthwhile(network, choose_route(network))
    return None if twin is network else twin


def branches(seed):
    draw = np.random.default_rng(seed)
    trunk = draw.integers(tiny.VOCABULARY, size=300).tolist()
    ends = (draw.integers(tiny.VOCABULARY, size=(2, draw.integers(1, 40))) for _ in range(12))
    return [([*trunk[: draw.integers(300)], *one], other[:3].tolist()) for one, other in ends]


@pytest.mark.parametrize("family", KIN)
@pytest.mark.parametrize(("pass_tokens", "by_mkl"), [(37, False), (37, True), (1024, True)])
def test_likelihoods_are_those_of_a_plain_pass(family, pass_tokens, by_mkl, monkeypatch):
    monkeypatch.setattr(matmul, "_PACKS_BY_MKL", by_mkl and torch.backends.mkl.is_available())
    model, pairs = uneven(family), branches(pass_tokens)
    network = fused_twin(model)
    network.pass_tokens = pass_tokens
    targets = [Target(pack([*context, *tokens[:-1]]), tokens) for context, tokens in pairs]
    for index, likelihood in by_tree(network, targets):
        assert likelihood.logprob == pytest.approx(tiny.logprob(model, *pairs[index]), abs=1e-3)
    assert not any("forward" in vars(part) for part in model.modules())


@pytest.mark.parametrize("family", KIN)
def test_a_long_job_is_fused_and_writes_the_same(family):
    texts = [f"{tiny.CORPUS[2] * 4} {tiny.CORPUS[n % 3][:n]}" for n in range(30)]
    requests = {text: GenerateRequest(Prompt(text), Decoding(9)) for text in texts}
    quick, plain = (CausalModel(uneven(family), tiny.tokenizer()) for _ in range(2))
    plain.has_tried_fusing = True
    assert dict(quick.generate(requests)) == dict(plain.generate(requests))
    assert quick.network._fused and not plain.network._fused


def test_bfloat16_stays_as_close_to_float32_as_the_models_own_layers(monkeypatch):
    if not torch.ops.mkldnn._is_mkldnn_bf16_supported():
        pytest.skip("oneDNN has no bfloat16 here")
    monkeypatch.setattr(matmul, "TYPES", (torch.float32, torch.bfloat16))
    model, pairs = uneven("qwen3").to(torch.bfloat16), branches(0)
    exact = [tiny.logprob(uneven("qwen3").to(torch.bfloat16).float(), *pair) for pair in pairs]
    targets = [Target(pack([*context, *tokens[:-1]]), tokens) for context, tokens in pairs]
    ours, unfused = (
        np.mean(
            [
                abs(likelihood.logprob - exact[index])
                for index, likelihood in by_tree(network, targets)
            ]
        )
        for network in (fused_twin(model), Network(model))
    )
    assert ours < 2 * unfused


def test_an_adapter_a_hook_or_another_family_keeps_its_own_layers():
    adapted = peft.get_peft_model(uneven("llama"), peft.LoraConfig(init_lora_weights=False))
    hooked = uneven("llama")
    hooked.model.layers[1].mlp.register_forward_hook(lambda *_: None)
    assert list(map(fused_twin, [adapted.eval(), hooked, uneven("gemma3")])) == [None] * 3


def test_fused_layers_that_disagree_are_not_used(monkeypatch):
    monkeypatch.setattr(fused.FusedLayer, "_paired", lambda self, rows: rows)
    assert fused_twin(uneven("llama")) is None
