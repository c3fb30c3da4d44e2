"""Finding, naming and loading a model."""

import json
import shutil
from types import SimpleNamespace

import commands
import peft
import pytest
import samples
import tiny
import torch
import transformers

import pagella
from pagella.core.errors import InputError
from pagella.core.requests import Prompt, ScoreRequest
from pagella.models import checkpoint
from pagella.models.local import hardware
from pagella.models.local.generation import continuous
from pagella.models.opening import open_model
from pagella.store.runs import run_folder

REQUESTS = {"1": ScoreRequest(Prompt("Il gatto"), ("dorme",))}


def logprob(model):
    return dict(model.answer(REQUESTS))["1"].logprobs[0]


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


def test_a_run_named_after_its_model_does_not_hide_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(checkpoint, "_on_hub", lambda name, *_: f"{name} on the Hub")
    (tmp_path / "gpt2").mkdir()
    (tmp_path / "gpt2/run.json").write_text("{}")
    assert checkpoint.find_checkpoint("gpt2") == "gpt2 on the Hub"
    tiny.save(tmp_path / "gpt2", tiny.causal())  # a model with its run beside its weights
    assert checkpoint.find_checkpoint("gpt2").folder == tmp_path / "gpt2"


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
            {"architectures": ["T5ForQuestionAnswering"], "is_encoder_decoder": True},
            "its language-",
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
    custom = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}
    (tmp_path / "config.json").write_text(json.dumps(custom))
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


def test_a_model_that_the_gpus_cannot_hold_is_not_offloaded_in_silence(
    tmp_path, monkeypatch, caplog
):
    folder = tiny.save(tmp_path, tiny.causal())
    open_model(folder, {"device": "cpu"}).prepare()
    assert not caplog.text
    monkeypatch.setattr(hardware, "device_map", lambda *_: "auto")
    monkeypatch.setattr(
        "transformers.integrations.accelerate.get_max_memory", lambda *_: {"cpu": 10**9}
    )
    open_model(folder, {}).prepare()
    assert "does not fit in the GPUs' free memory" in caplog.text


@pytest.mark.parametrize(
    ("family", "said"),
    [
        ("qwen3.5", "cached [no tree: it has linear_attention layers]"),
        ("sinks", "cached [no tree: NotImplementedError: its attention has sinks"),
        ("bloom", "cached [no tree: a trial differed from the model's own pass]"),
        ("llama", "plain [no tree: RuntimeError: no such kernel]"),
    ],
)
def test_the_card_says_why_a_path_was_refused(family, said, tmp_path, monkeypatch):
    def fail(*_):
        raise RuntimeError("no such kernel")

    monkeypatch.setattr(continuous, "_step", fail)
    folder = tiny.save(tmp_path / "model", tiny.causal(family))
    arguments = ["exam", "--data", samples.EXAM, "--limit", 1, "--out", tmp_path / "run"]
    written = ["--method", "written", "--max-tokens", 2] if family == "llama" else []
    card = commands.pagella("run", *arguments, "-m", folder, *written).out
    assert said in " ".join(card.split())


VISION = {"hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "depth": 1}
ROPE = {"rope_parameters": {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 1, 1]}}
VISION_MODELS = {
    "mistral3": ("mistral", {}, {"num_hidden_layers": 1, "num_attention_heads": 2, "head_dim": 8}),
    "qwen2_5_vl": (None, ROPE, {"out_hidden_size": 32}),
    "qwen3_vl": (None, ROPE, {"out_hidden_size": 32, "deepstack_visual_indexes": []}),
}


@pytest.mark.parametrize("model_type", VISION_MODELS)
def test_a_model_that_also_sees_reads_text_alone(tmp_path, model_type):
    inner, text, vision = VISION_MODELS[model_type]
    sizes = tiny.causal().config.to_diff_dict()
    text = {
        name: sizes[name] for name in sizes if name.endswith(("size", "s", "dim", "range"))
    } | text
    text = {name: value for name, value in text.items() if "bias" not in name}
    config = transformers.AutoConfig.for_model(
        model_type,
        text_config=text | ({"model_type": inner} if inner else {}),
        vision_config=VISION | vision | ({"model_type": "pixtral"} if inner else {}),
    )
    module = transformers.AutoModelForImageTextToText.from_config(config).eval().to(tiny.DEVICE)
    folder = tiny.save(tmp_path, module)
    assert logprob(open_model(folder, {})) == pytest.approx(oracle(module), abs=1e-4)
    report = pagella.check(folder)
    assert (report["passed"], {row["path"] for row in report["comparisons"]}) == (True, {"tree"})


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_a_quantised_checkpoint_that_names_no_dtype_keeps_its_own(tmp_path, monkeypatch, dtype):
    tiny.save(tmp_path, tiny.causal("sinks").to(getattr(torch, dtype)))
    config = json.loads((tmp_path / "config.json").read_text())
    del config["dtype"]
    config["quantization_config"] = {"quant_method": "mxfp4"}
    (tmp_path / "config.json").write_text(json.dumps(config))
    monkeypatch.setattr(hardware, "choose_device", lambda _: torch.device("cuda"))
    assert open_model(tmp_path, {}).identity["dtype"] == dtype


def test_8bit_does_not_warn_at_every_product(tmp_path, caplog):
    module = tiny.causal(hidden_size=64, intermediate_size=128, head_dim=16)
    logprob(open_model(tiny.save(tmp_path, module), {"quantize": "8bit", "device": "cpu"}))
    assert "will be cast" not in caplog.text


def test_cudnn_attention_is_left_out_while_the_model_runs():
    module, enabled = tiny.causal("bloom"), set()
    module.register_forward_pre_hook(
        lambda *_: enabled.add(torch.backends.cuda.cudnn_sdp_enabled())
    )
    logprob(open_model(module, {"tokenizer": tiny.tokenizer()}))
    assert (enabled, torch.backends.cuda.cudnn_sdp_enabled()) == ({False}, True)


def test_workers_are_refused_on_windows(tmp_path, monkeypatch):
    from pagella.models import cluster

    monkeypatch.setattr(cluster, "sys", SimpleNamespace(platform="win32"))
    with pytest.raises(InputError, match="does not work on Windows: leave it out"):
        open_model(tiny.save(tmp_path, tiny.causal()), {"workers": 2})
