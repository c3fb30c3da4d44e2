"""Finding, naming and loading a model."""

import json
import shutil

import peft
import pytest
import tiny
import torch
import transformers

from pagella.core.errors import InputError
from pagella.core.requests import Prompt, ScoreRequest
from pagella.core.runs import run_folder
from pagella.models import hardware
from pagella.models.opening import open_model

ASKED = {"1": ScoreRequest(Prompt("Il gatto"), ("dorme",))}


def logprob(model):
    return dict(model.answer(ASKED))["1"].logprobs[0]


def oracle(module):
    encode = tiny.tokenizer().encode
    return tiny.logprob(module, encode("Il gatto"), encode(" dorme")[1:])


def test_a_folder_is_known_by_its_weights_not_by_its_path(tmp_path):
    folder = tiny.save(tmp_path / "model", tiny.causal(seed=0))
    before = open_model(folder, {}).identity["revision"]
    copy = shutil.copytree(folder, tmp_path / "copy")
    (copy / "trainer_state.json").write_text("{}")
    assert open_model(copy, {}).identity["revision"] == before
    tiny.save(folder, tiny.causal(seed=1))
    assert open_model(folder, {}).identity["revision"] != before


def test_default_run_names_keep_checkpoints_apart(tmp_path):
    folders = [tiny.save(tmp_path / name / "checkpoint-500", tiny.causal()) for name in ("a", "b")]
    names = [run_folder(open_model(folder, {}).identity, None).name for folder in folders]
    assert names == ["a-checkpoint-500", "b-checkpoint-500"]


@pytest.mark.parametrize("family", ["llama", "gpt2", "gemma2", "mamba"])
def test_a_saved_model_scores_as_it_did_in_memory(tmp_path, family):
    module = tiny.causal(family)
    assert logprob(open_model(tiny.save(tmp_path, module), {})) == pytest.approx(
        oracle(module), abs=1e-4
    )


def test_an_adapter_is_applied_to_its_base(tmp_path):
    base = transformers.AutoModelForCausalLM.from_pretrained(
        tiny.save(tmp_path / "b", tiny.causal())
    )
    untouched = oracle(base)
    adapted = peft.get_peft_model(base, peft.LoraConfig(init_lora_weights=False)).eval()
    adapted.save_pretrained(tmp_path / "adapter")
    expected = pytest.approx(oracle(adapted), abs=1e-4)
    assert logprob(open_model(tmp_path / "adapter", {})) == expected != untouched
    assert logprob(open_model(adapted, {"tokenizer": tiny.tokenizer()})) == expected


@pytest.mark.parametrize("bits", ["4bit", "8bit"])
def test_a_quantised_model_scores_near_the_original(tmp_path, bits):
    module = tiny.causal(hidden_size=64, intermediate_size=128, head_dim=16, initializer_range=0.05)
    model = open_model(tiny.save(tmp_path, module), {"quantize": bits, "device": "cpu"})
    assert 0 < abs(logprob(model) - oracle(module)) < 0.3
    assert model.loaded.route.path == "tree"


def test_a_checkpoint_without_a_head_is_refused(tmp_path):
    model = open_model(tiny.save(tmp_path, tiny.causal().model), {})
    with pytest.raises(InputError, match=r"no weights for lm_head\.weight"):
        model.prepare()


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"architectures": ["LlamaForSequenceClassification"]}, "LlamaForSequenceClassification"),
        (
            {"architectures": ["T5ForConditionalGeneration"], "is_encoder_decoder": True},
            "causal or masked",
        ),
        ({"architectures": ["LlamaForCausalLM"]}, "no safetensors"),
    ],
)
def test_the_wrong_kind_is_refused_from_its_configuration(tmp_path, config, message):
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match=message):
        open_model(tmp_path, {})


def test_an_old_bert_that_names_no_architecture_is_masked(tmp_path):
    tiny.save(tmp_path, *tiny.masked())
    config = json.loads((tmp_path / "config.json").read_text()) | {"architectures": None}
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert open_model(tmp_path, {}).verbs == {"fill"}


def test_a_missing_tokenizer_can_be_named(tmp_path):
    module = tiny.causal()
    module.save_pretrained(tmp_path / "bare")
    tiny.tokenizer().save_pretrained(tmp_path / "words")
    with pytest.raises(InputError, match="--tokenizer"):
        open_model(tmp_path / "bare", {}).prepare()
    model = open_model(tmp_path / "bare", {"tokenizer": str(tmp_path / "words")})
    assert logprob(model) == pytest.approx(oracle(module), abs=1e-4)


def test_cut_weights_and_remote_code_get_a_sentence(tmp_path):
    folder = tiny.save(tmp_path, tiny.causal())
    (tmp_path / "model.safetensors").write_bytes(b"\x10\x00\x00")
    with pytest.raises(InputError, match="cannot be loaded"):
        open_model(folder, {}).prepare()
    own = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}
    (tmp_path / "config.json").write_text(json.dumps(own))
    with pytest.raises(InputError, match="--trust-remote-code"):
        open_model(folder, {}).prepare()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dtype": "half"}, "--dtype cannot be 'half'"),
        ({"device": "cuda:99"}, "no cuda:99"),
        ({"revision": "v2"}, "--revision has no effect"),
        ({"concurrency": 2}, "without --endpoint"),
    ],
)
def test_impossible_options_are_refused(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        open_model(tiny.save(tmp_path, tiny.causal()), options).prepare()


@pytest.mark.parametrize(
    ("device", "stored", "size", "dtype"),
    [
        ("cpu", "bfloat16", 10**6, "float32"),
        ("cpu", "bfloat16", 10**15, "bfloat16"),
        ("cuda", "bfloat16", 10**6, "bfloat16"),
        ("mps", "float16", 10**6, "float16"),
    ],
)
def test_the_automatic_dtype(device, stored, size, dtype):
    assert hardware.choose_dtype(torch.device(device), stored, size) == dtype


def test_only_a_model_that_would_crowd_one_gpu_is_spread(monkeypatch):
    monkeypatch.setattr(hardware, "free_memory", lambda device: 80)
    assert hardware.device_map(torch.device("cuda"), 16) == {"": "cuda"}
    assert hardware.device_map(torch.device("cuda"), 140) == "auto"
    assert hardware.device_map(torch.device("cuda:1"), 140) == {"": "cuda:1"}
