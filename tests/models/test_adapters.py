"""A PEFT adapter is applied whole, with the model that was trained as the oracle, or refused."""

import peft
import pytest
import tiny
import torch
import transformers
from safetensors.torch import load_file, save_file

from pagella.core.errors import InputError
from pagella.core.requests import Prompt, ScoreRequest
from pagella.models.opening import open_model

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")
ADDED = ["<|inizio|>", "<|fine|>"]
CHAT = "<|inizio|>{% for m in messages %}{{ m.content }}<|fine|>{% endfor %}"


def scored(folder, chat=False):
    request = ScoreRequest(Prompt("Il gatto", chat=chat, separator=""), (" dorme",))
    return dict(open_model(folder, {}).answer({"1": request}))["1"].logprobs[0]


def oracle(module, tokenizer, text="Il gatto"):
    following = tokenizer.encode(" dorme", add_special_tokens=False)
    return pytest.approx(tiny.logprob(module, tokenizer.encode(text), following), abs=1e-4)


def saved_base(folder, **changes):
    saved = tiny.save(folder / "base", tiny.causal(**changes))
    return transformers.AutoModelForCausalLM.from_pretrained(saved)


def trained(base, **options):
    """Whatever would be trained has moved."""
    config = peft.LoraConfig(**{"target_modules": ["q_proj", "v_proj"]} | options)
    adapted = peft.get_peft_model(base, config).eval()
    for weight in adapted.parameters():
        if weight.requires_grad:
            weight.data += 0.1 * torch.randn_like(weight)
    return adapted


def renamed(old, new):
    return lambda tensors: {name.replace(old, new): tensor for name, tensor in tensors.items()}


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda _: {}, "holds no tensors"),
        (renamed("base_model.", "module.base_model."), "fit no layer"),
        (renamed("layers.1", "layers.7"), "fit no layer"),
        (
            lambda tensors: {n: t for n, t in tensors.items() if "v_proj" not in n},
            "no tensor for .*v_proj",
        ),
        (
            lambda tensors: tensors | {"base_model.model.x.lora_A.weight": torch.ones(2)},
            "fit no layer",
        ),
    ],
)
def test_an_adapter_that_would_not_be_applied_whole_is_refused(tmp_path, damage, message):
    trained(saved_base(tmp_path)).save_pretrained(tmp_path / "adapter")
    file = tmp_path / "adapter/adapter_model.safetensors"
    save_file(damage(load_file(file)), file)
    with pytest.raises(InputError, match=message):
        scored(tmp_path / "adapter")
    with pytest.raises(InputError, match=message):  # so that no stored record passes for its own
        _ = open_model(tmp_path / "adapter", {}).identity


def test_an_adapter_without_its_file_of_weights_is_refused(tmp_path):
    trained(saved_base(tmp_path)).save_pretrained(tmp_path / "adapter")
    (tmp_path / "adapter/adapter_model.safetensors").unlink()
    with pytest.raises(InputError, match="holds no tensors"):
        scored(tmp_path / "adapter")


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ({}, 402),
        ({}, 448),
        ({"modules_to_save": ["embed_tokens", "lm_head"]}, 402),
        ({"target_modules": ["q_proj", "embed_tokens", "lm_head"]}, 402),
        ({"target_modules": ["q_proj", "embed_tokens"]}, 402),
        ({"trainable_token_indices": [400, 401]}, 402),
    ],
)
def test_an_adapter_that_adds_tokens_runs(tmp_path, options, rows, tied):
    base = saved_base(tmp_path, tie_word_embeddings=tied)
    tokenizer = tiny.tokenizer(chat_template=CHAT)
    tokenizer.add_tokens([f"<x{n}>" for n in range(400 - len(tokenizer))])
    tokenizer.add_tokens(ADDED, special_tokens=True)
    base.resize_token_embeddings(rows)
    adapted = trained(base, **options)
    tiny.save(tmp_path / "adapter", adapted, tokenizer)
    expected = oracle(adapted, tokenizer, "<|inizio|>Il gatto<|fine|>")
    assert scored(tmp_path / "adapter", chat=True) == expected


@pytest.mark.parametrize(
    "options",
    [
        {"use_dora": True},
        {"bias": "all"},
        {"init_lora_weights": "pissa"},
        {"target_modules": "all-linear", "task_type": "CAUSAL_LM"},
        {"modules_to_save": ["norm", "lm_head"]},
    ],
)
def test_a_sound_adapter_is_not_refused(tmp_path, options):
    adapted = trained(saved_base(tmp_path, attention_bias=True), **options)
    adapted.save_pretrained(tmp_path / "adapter")
    assert scored(tmp_path / "adapter") == oracle(adapted, tiny.tokenizer())


def test_an_adapter_may_drop_its_bases_spare_rows(tmp_path):
    base = saved_base(tmp_path, vocab_size=448)
    base.resize_token_embeddings(402)
    adapted = trained(base)
    adapted.save_pretrained(tmp_path / "adapter")
    assert scored(tmp_path / "adapter") == oracle(adapted, tiny.tokenizer())


def test_a_token_without_an_embedding_is_refused_where_a_prompt_has_it(tmp_path):
    tokenizer = tiny.tokenizer(chat_template=CHAT)
    adapted = trained(saved_base(tmp_path, vocab_size=len(tokenizer)))
    tokenizer.add_tokens(ADDED, special_tokens=True)
    tiny.save(tmp_path / "adapter", adapted, tokenizer)
    assert scored(tmp_path / "adapter") == oracle(adapted, tokenizer)
    with pytest.raises(InputError, match=r"no embedding for <\|inizio\|>"):
        scored(tmp_path / "adapter", chat=True)


@pytest.mark.parametrize("loader", ["AutoModelForImageTextToText", "AutoModelForCausalLM"])
def test_an_adapter_goes_on_the_class_that_it_was_trained_on(tmp_path, loader):
    """Qwen3.5 has one class with its vision encoder and one without, whose layers' names differ."""
    config = transformers.AutoConfig.for_model(
        "qwen3_5",
        text_config=tiny.causal("qwen3.5").config.to_dict(),
        vision_config={"depth": 1, "num_heads": 2, "hidden_size": 16, "out_hidden_size": 32},
    )
    whole = transformers.AutoModelForImageTextToText.from_config(config)
    base = getattr(transformers, loader).from_pretrained(tiny.save(tmp_path / "base", whole))
    adapted = trained(base)
    adapted.save_pretrained(tmp_path / "adapter")
    assert scored(tmp_path / "adapter") == oracle(adapted, tiny.tokenizer())
    adapts = open_model(tmp_path / "adapter", {}).identity.get("adapts")
    assert adapts == ("whole" if "Image" in loader else None)
