"""No tensor is left on the wrong device, shown without a GPU."""

import json
from pathlib import Path

import pytest
import tiny
import torch
from pretend_gpu import GPU, PretendGpu, WrongDevice

import pagella
from pagella.core.requests import (
    Decoding,
    FillRequest,
    GenerateRequest,
    Prompt,
    RollingRequest,
    ScoreRequest,
)
from pagella.models.local import loading
from pagella.models.local.engine import attention, matmul, network, tree
from pagella.models.local.generation import continuous, pages
from pagella.models.local.tuning import training
from pagella.models.opening import open_model

pytestmark = pytest.mark.skipif(tiny.DEVICE != "cpu", reason="the other tests are on a real GPU")
PASSAGE = "Il gatto dorme sul divano e il cane corre nel prato con la palla rossa. " * 3
PROMPTS = [Prompt(text) for text in ("Il cane", PASSAGE + "A", PASSAGE + "B", PASSAGE + "C D")]
DECODINGS = [
    Decoding(4, min_tokens=2, repetition_penalty=1.3),
    Decoding(4, temperature=1.0, top_p=0.5),
    Decoding(4, beams=2),
]
REQUESTS = {
    "score": [ScoreRequest(prompt, ("A", "il cane")) for prompt in PROMPTS],
    "roll": [RollingRequest(PASSAGE, 30)],
    "generate": [
        GenerateRequest(prompt, decoding, 1) for prompt in PROMPTS for decoding in DECODINGS
    ],
    "fill": [FillRequest((p.text, "."), 1, 0, ("gattone",), n > 1) for n, p in enumerate(PROMPTS)],
}
MODELS = {
    **{
        family: lambda family=family: (tiny.causal(family), tiny.tokenizer())
        for family in ("mistral", "gemma2", "lfm2", "mamba")
    },
    "bfloat16": lambda: (tiny.causal().to(torch.bfloat16), tiny.tokenizer()),
    "bert": tiny.masked,
    "t5": tiny.encoder_decoder,
}


@pytest.fixture(autouse=True)
def a_gpu(monkeypatch):
    monkeypatch.setattr(network, "free_memory", lambda device: 10**9)
    monkeypatch.setattr(continuous, "PAGE", 8)
    monkeypatch.setattr(continuous, "_LEAST_SAVING", 1)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: False)
    matmul._has_float32_products.cache_clear()


def answers(name, device, **hardware):
    module, tokenizer = MODELS[name]()
    with PretendGpu(**hardware):
        model = open_model(module.to(device), {"tokenizer": tokenizer})
        assert model.loaded.network.device == device
        model.loaded.network.pass_tokens, model.loaded.network.most_rows = 20, 3
        requests = [dict(enumerate(REQUESTS[verb])) for verb in sorted(model.verbs)]
        return [dict(model.answer(requests)) for requests in requests]


def rounded(outputs):
    text = json.dumps([{key: vars(by_key[key]) for key in sorted(by_key)} for by_key in outputs])
    return json.loads(text, parse_float=lambda number: pytest.approx(float(number), abs=1e-3))


@pytest.mark.parametrize("name", MODELS)
def test_scores_masks_and_replies_are_those_of_the_cpu(name, monkeypatch):
    if name == "bfloat16":  # whose rounding would show that a CPU has kernels of its own
        monkeypatch.setattr(attention, "_is_better_by_products", lambda *_: True)
        monkeypatch.setattr(matmul, "TYPES", (torch.float32,))
    expected = [{key: vars(by_key[key]) for key in sorted(by_key)} for by_key in answers(name, GPU)]
    assert json.loads(json.dumps(expected)) == rounded(answers(name, torch.device("cpu")))


def test_a_gpu_without_products_into_float32_writes_the_same_on_the_tree():
    replies, *_ = answers("bfloat16", GPU, has_out_dtype=False)
    assert replies[0].path == "tree"
    matmul._has_float32_products.cache_clear()
    assert replies == answers("bfloat16", GPU)[0]


def test_widening_is_one_product_however_many_the_rows():
    left, right = torch.randn(2, 512, 4, 32, 32).bfloat16()
    with PretendGpu(has_out_dtype=False) as gpu:
        matmul._has_float32_products(GPU, torch.bfloat16)
        gpu.products = 0
        product = matmul.float32_product(left.to(GPU), right.to(GPU)).cpu()
    assert gpu.products == 1
    assert torch.allclose(product.double(), left.double() @ right.double(), atol=1e-4)


def test_capped_attention_takes_all_its_heads_at_once():
    query, (keys, values) = torch.randn(16, 5, 8), torch.randn(2, 8, 7, 8)
    layer, inputs = attention.Layer(0, 0.3, None, 2.0), (query, keys, values, torch.randn(5, 7))
    with PretendGpu() as gpu:
        mixed = layer.attend(*(tensor.to(GPU) for tensor in inputs)).cpu()
    assert gpu.products == 2  # for the scores, and for the values
    scores = 2 * torch.tanh(0.3 * query @ keys.repeat_interleave(2, 0).mT / 2) + inputs[3]
    assert torch.allclose(mixed, scores.softmax(-1) @ values.repeat_interleave(2, 0), atol=1e-5)


def tune(tmp_path, monkeypatch):
    load = loading.load_module
    monkeypatch.setattr(loading, "load_module", lambda *arguments: load(*arguments).to(GPU))
    monkeypatch.setattr(
        training._OneProcess, "device", property(lambda self: self._setup_devices and GPU)
    )
    monkeypatch.setattr("accelerate.Accelerator.device", GPU)
    monkeypatch.setattr("peft.PeftModel.save_pretrained", lambda *_, **__: None)  # native code
    base, data = tiny.save(tmp_path / "base", tiny.causal()), "tuning/model-written.jsonl"
    options = {"epochs": 1, "batch_size": 8, "limit": 16, "held_out": 0.25, "learning_rate": 0.01}
    monkeypatch.setattr("transformers.Trainer._save_checkpoint", lambda *_: None)
    with PretendGpu():
        folder = pagella.tune(base, Path(__file__).parent / data, tmp_path / "out", **options)
    return json.loads((folder / "tuning.json").read_text())["outcome"]


def test_tuning_lowers_the_loss(tmp_path, monkeypatch):
    outcome = tune(tmp_path, monkeypatch)
    assert outcome["held_out_loss_after"] < outcome["held_out_loss_before"]


def leave_on_cpu(monkeypatch, owner, name):
    """The function's tensors stay on the CPU, as if `.to(device)` had been left out."""
    right = getattr(owner, name)

    def wrong(*arguments):
        result = right(*arguments)
        if torch.is_tensor(result):
            return result.cpu()
        return tuple(value.cpu() if torch.is_tensor(value) else value for value in result)

    monkeypatch.setattr(owner, name, wrong)


@pytest.mark.parametrize(
    ("name", "owner", "function"),
    [
        ("mistral", tree.Block, "_view"),
        ("mistral", pages.Pages, "_step"),
        ("bert", network.Network, "tensor"),
        ("t5", network.Network, "tensor"),
    ],
)
def test_a_planted_mistake_is_caught(monkeypatch, name, owner, function):
    leave_on_cpu(monkeypatch, owner, function)
    with pytest.raises(WrongDevice):
        answers(name, GPU)


def test_a_planted_mistake_in_tuning_is_caught(tmp_path, monkeypatch):
    monkeypatch.setattr("transformers.PreTrainedModel.device", torch.device("cpu"))
    with pytest.raises(WrongDevice):
        tune(tmp_path, monkeypatch)
