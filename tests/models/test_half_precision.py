"""In half precision the engine strays from float32 no further than transformers does."""

import copy

import pytest
import tiny
import torch

from pagella.core.errors import PagellaError
from pagella.core.requests import Decoding, GenerateRequest, Prompt
from pagella.models.local.causal import CausalModel
from pagella.models.local.engine import attention, matmul
from pagella.models.local.engine.network import Network
from pagella.models.local.generation import continuous, pages, rows

WORDS = tiny.CORPUS[2].split()
TEXTS = [" ".join((WORDS * 3)[start : start + 9]) for start in range(8)]
TEXTS += [text + " vero" for text in TEXTS]
STEPS = 8


def with_large_queries_and_keys(module):
    """Real Qwen's shape of trouble: one dimension near 200 in every query and key.

    Softmax ignores what all of a query's scores share, so rounding q·k is all that it does.
    """
    config = module.config
    size = getattr(config, "head_dim", None) or 8
    offset = torch.zeros(size, device=tiny.DEVICE)
    offset[-1] = 200  # where rotary positions turn slowest

    def raised(_, __, output):
        return output + offset.repeat(output.shape[-1] // size).to(output.dtype)

    names = {name: name.rpartition(".")[2] for name, _ in module.named_modules()}
    last = {"q_norm", "k_norm", "q_layernorm", "k_layernorm"} & set(names.values())
    # Where one layer makes queries, keys and values, the values get the offset too.
    last = last or {"q_proj", "k_proj", "c_attn", "query_key_value", "qkv_proj"}
    for name, part in module.named_modules():
        if names[name] in last:
            part.register_forward_hook(raised)
    return module


def by_pagella(module):
    model = CausalModel(module, tiny.tokenizer(), max_length=200)
    decoding = Decoding(STEPS, min_tokens=STEPS)
    requests = {text: GenerateRequest(Prompt(text), decoding) for text in TEXTS}
    written = {reply.key: (reply.tokens, path) for reply, path in model.write(requests)}
    return [written[text][0] for text in TEXTS], {path for _, path in written.values()}


def by_transformers(module):
    options = {"max_new_tokens": STEPS, "min_new_tokens": STEPS, "pad_token_id": 1}
    prompts = [tiny.batch(tiny.tokenizer().encode(text)) for text in TEXTS]
    return [module.generate(prompt, **options)[0, -STEPS:].tolist() for prompt in prompts]


@torch.no_grad()
def regret(exact, replies):
    """How far each chosen token lies below the likeliest in float32, on average."""
    gaps = []
    for text, reply in zip(TEXTS, replies, strict=True):
        logits = exact(tiny.batch(tiny.tokenizer().encode(text) + reply[:-1])).logits[0, -STEPS:]
        logits[:, 1] = -torch.inf
        gaps.append(logits.amax(-1) - logits[range(STEPS), reply])
    return float(torch.stack(gaps).mean())


def rounded(module, dtype):
    """The same weights in both types, with what transformers keeps in float32 left so."""
    half = copy.deepcopy(module)
    for weight, rounded_weight in zip(module.parameters(), half.parameters(), strict=True):
        rounded_weight.data = weight.data.to(dtype)
        weight.data = rounded_weight.data.float()
    return half


@pytest.mark.parametrize(
    ("family", "dtype"),
    [(family, torch.bfloat16) for family in tiny.FAMILIES]
    + [(family, torch.float16) for family in ("llama", "qwen2", "gemma2", "neo")],
    ids=str,
)
def test_greedy_decoding_with_queries_and_keys_of_200(family, dtype):
    exact = with_large_queries_and_keys(tiny.causal(family))
    half = rounded(exact, dtype)
    if not half(tiny.batch(tiny.tokenizer().encode(TEXTS[0]))).logits.isfinite().all():
        with pytest.raises(PagellaError, match="float16 overflows"):  # transformers writes on
            by_pagella(half)
        return
    ours, _ = by_pagella(half)
    # Which near ties turn is chance, so two right decoders differ by some share.
    assert regret(exact, ours) <= 1.5 * regret(exact, by_transformers(half)) + 0.005


def test_attention_by_products_does_not_round_the_scores(monkeypatch):
    if not torch.ops.mkldnn._is_mkldnn_bf16_supported():
        pytest.skip("oneDNN has no bfloat16 here")
    monkeypatch.setattr(matmul, "TYPES", (torch.float32, torch.bfloat16))
    monkeypatch.setattr(matmul, "_PREFERS_ONEDNN", True)
    monkeypatch.setattr(attention, "MKL_LAGS", True)
    drawn = torch.randn(3, 2, 400, 8, generator=torch.Generator().manual_seed(0))
    drawn[:2, ..., -1] = 200
    query, keys, values = drawn.bfloat16()
    layer, mask = attention.Layer(0, 1.0, None, None), query.new_zeros(400, 400)
    assert not layer.can_attend_in_parts(query, 400)
    exact = (query.double() @ keys.double().mT).softmax(-1) @ values.double()
    assert (layer.attend(query, keys, values, mask) - exact).abs().max() < 0.03


def qwen_like():
    module = tiny.causal("qwen2")
    for layer in module.model.layers:
        layer.self_attn.q_proj.bias.data[7::8] = 60
        layer.self_attn.k_proj.bias.data[7::8] = 160
    return module


@pytest.mark.parametrize("in_pages", [False, True])
def test_qwens_biases_turn_no_more_replies_than_in_transformers(in_pages, monkeypatch):
    if in_pages:  # as on a GPU
        monkeypatch.setattr(Network, "on_gpu", True)
        monkeypatch.setattr(continuous, "PAGE", 4)
    exact = qwen_like()
    half, expected = rounded(exact, torch.bfloat16), by_transformers(exact)
    (ours, paths), theirs = by_pagella(half), by_transformers(half)
    assert paths == {"tree"}
    turned = [sum(map(list.__ne__, expected, replies)) for replies in (ours, theirs)]
    assert turned[0] <= turned[1] + 2


def test_the_check_at_load_time_catches_rounded_products(monkeypatch):
    half = rounded(qwen_like(), torch.bfloat16)
    assert continuous.decoding_fault(Network(half)) is None
    for module in (pages, rows):
        monkeypatch.setattr(module, "float32_product", lambda left, right: (left @ right).float())
    assert by_pagella(half)[1] == {"plain"}
