import json

import pytest
import tiny
import torch
from commands import pagella as command
from standin import StandIn

import pagella
from pagella.models.local import masked
from pagella.models.local.engine.attention import Layer
from pagella.models.local.generation.continuous import Rows


@pytest.fixture
def folder(tmp_path):
    return tiny.save(tmp_path, tiny.causal())


def failures(*arguments):
    finished = command("check", *arguments, "--json")
    report = json.loads(finished.out)
    assert finished.status == (0 if report["passed"] else 1)
    return [row["what"] for row in report["comparisons"] if not row["passed"]]


@pytest.mark.parametrize("family", ["llama", "gemma2", "sinks", "qwen3.5", "mamba"])
def test_a_right_model_passes_on_its_own_path(family):
    report = pagella.check(tiny.causal(family), tokenizer=tiny.tokenizer())
    assert report["passed"]
    assert report["comparisons"][0]["path"] == tiny.FAMILIES[family][2]


def test_every_kind_of_model_and_half_precision_pass(tmp_path, folder):
    assert failures("-m", folder, "--dtype", "bfloat16") == []
    assert failures("-m", tiny.save(tmp_path / "masked", *tiny.masked())) == []
    assert failures("-m", tiny.save(tmp_path / "t5", *tiny.encoder_decoder())) == []


def test_the_block_shows_tokens_and_reasoning(tmp_path):
    vocabulary = tiny.tokenizer(chat_template=tiny.CHAT + "<think>\n")
    finished = command("check", "-m", tiny.save(tmp_path, tiny.causal(), vocabulary))
    lines = {line.split()[0]: line for line in finished.out.splitlines() if line}
    assert finished.status == 0
    assert lines["plain"].split()[1] == "<s>"
    assert lines["plain"].endswith("? ĠA")
    assert lines["chat"].split()[1:3] == ["<s>", "<|turn|>"]
    assert "thinks by default, from <think> to </think>" in lines["reasoning"]


def test_attention_that_goes_wrong_past_the_short_check_fails(folder, monkeypatch):
    right = Layer.attend

    def forgetful(layer, query, keys, values, mask):
        return right(layer, query, keys[:, -300:], values[:, -300:], mask[:, -300:])

    monkeypatch.setattr(Layer, "attend", forgetful)
    monkeypatch.setattr(Layer, "can_attend_in_parts", lambda *_: False)
    assert failures("-m", folder) == ["log-probabilities, shared passage", "greedy decoding"]
    finished = command("check", "-m", folder)
    assert "FAILED log-probabilities, shared passage: tree path" in finished.out
    assert "DISAGREES" in finished.out


def test_decoding_that_alone_goes_wrong_fails(folder, monkeypatch):
    right = Rows.extend
    monkeypatch.setattr(Rows, "extend", lambda self: [min(n, 50) for n in right(self)])
    assert failures("-m", folder) == ["greedy decoding"]


def test_a_model_whose_attention_looks_ahead_fails():
    module = tiny.causal()
    for layer in module.model.layers:
        layer.self_attn.register_forward_hook(
            lambda _, __, output: (output[0] + output[0].mean(1, keepdim=True), *output[1:])
        )
    assert not pagella.check(module, tokenizer=tiny.tokenizer())["passed"]


def test_masks_that_see_their_padding_fail(tmp_path, monkeypatch):
    folder, right = tiny.save(tmp_path, *tiny.masked()), masked.Network.logits

    def unmasked(network, tokens, reads, attention_mask):
        return right(network, tokens, reads, attention_mask=torch.ones_like(attention_mask))

    monkeypatch.setattr(masked.Network, "logits", unmasked)
    assert failures("-m", folder) == ["masks"]


def test_a_server_with_one_route_cannot_be_checked():
    server = StandIn(None)
    with pytest.raises(pagella.InputError, match="Only vLLM and SGLang"):
        pagella.check("tiny", endpoint=server.url)
    server.stop()
