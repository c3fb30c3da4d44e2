import json
import shutil
from pathlib import Path

import commands
import pytest
import samples
import tiny
import torch
from safetensors.torch import load_file
from transformers import AutoTokenizer

import pagella
from pagella.models.local.tuning import training
from pagella.models.local.tuning.instructions import Instruction, prompt, read_instructions
from pagella.models.local.tuning.training import UNSCORED, collate, encode
from pagella.models.settings import Recipe
from pagella.store.journal import locked

ROWS = [
    {"instruction": f"Dove dorme il gatto {n}?", "input": "", "output": "Il gatto dorme sul divano"}
    for n in range(12)
]
SHORT = {"epochs": 2, "batch_size": 4, "micro_batch_size": 2, "learning_rate": 0.02}
SHORT |= {"held_out": 0.2, "checkpoint_steps": 2}


def write(path, rows):
    path.write_text(json.dumps(rows))
    return path


def outcome(folder):
    return json.loads((folder / "tuning.json").read_text())["outcome"]


def weights(folder):
    return load_file(folder / "adapter_model.safetensors")


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return Path(tiny.save(tmp_path_factory.mktemp("base"), tiny.causal()))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write(tmp_path_factory.mktemp("data") / "rows.json", ROWS)


@pytest.fixture(scope="module")
def adapter(base, data, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PAGELLA_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.chdir(base.parent)
        return pagella.tune(base.name, data, tmp_path_factory.mktemp("adapter"), **SHORT)


def test_kept_checkpoints_are_adapters_that_give_a_curve_in_step_order(base, data, tmp_path):
    options = SHORT | {"epochs": 4, "keep_checkpoints": True}
    out = pagella.tune(base, data, tmp_path / "tuned", **options)
    kept = sorted(out.glob("checkpoint-*"))
    results = pagella.run("exam", kept, data=samples.EXAM, limit=4, out=tmp_path / "runs")
    curve = results.scores.query("metric == 'gold_probability'")
    assert list(curve.model) == [f"tuned/checkpoint-{step}" for step in (2, 4, 6, 8, 10, 12)]
    assert curve.value.nunique() == 6
    assert all(
        torch.equal(tensor, weights(out)[n]) for n, tensor in weights(out / "checkpoint-12").items()
    )
    assert 'id="curves"' in pagella.write_report(*results.runs, out=tmp_path / "r.html").read_text()


def interrupted(base, data, out, monkeypatch, step):
    def stop(self, args, state, control, **_):
        if state.global_step == step:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(training._AfterStep, "on_step_begin", stop)
        pagella.tune(base, data, out, **SHORT)


def test_the_prompt_has_camoscios_headings():
    assert prompt("Traduci.", "cat").endswith(
        "richiesta.\n\n### Istruzione:\nTraduci.\n\n### Input:\ncat\n\n### Risposta:\n"
    )
    assert "input" not in prompt("Saluta.", "").lower()


def test_only_the_response_and_its_end_are_scored():
    tokenizer = tiny.tokenizer("<s> $A </s>")
    rows = [Instruction(1, "Chi?\n", "Il gatto </s> dorme"), Instruction(2, "Chi corre?\n", "Io")]
    batch = collate(encode(rows, tokenizer, 256))
    for row, tokens, labels in zip(rows, batch["input_ids"], batch["labels"], strict=True):
        scored = labels[labels != UNSCORED].tolist()
        assert tokenizer.decode(scored) == row.response + "</s>"
        assert scored.count(tokenizer.eos_token_id) == 1
        assert tokens[0] == tokenizer.bos_token_id


def test_a_response_that_is_cut_short_is_not_ended():
    [example] = encode([Instruction(1, "Chi?\n", "Il gatto " * 20)], tiny.tokenizer(), 16)
    assert (len(example.tokens), example.shortened) == (16, True)
    assert tiny.tokenizer().eos_token_id not in example.tokens


def test_copies_of_a_held_out_prompt_are_held_out_too(tmp_path):
    read = read_instructions(str(write(tmp_path / "twice.json", ROWS * 2)), Recipe(held_out=0.25))
    assert (len(read.training), len(read.held_out)) == (18, 6)
    assert not {row.prompt for row in read.training} & {row.prompt for row in read.held_out}


def test_a_limit_is_taken_before_rows_are_held_out():
    read = read_instructions(str(Path(__file__).with_name("model-written.jsonl")), Recipe(limit=20))
    assert (len(read.training), len(read.held_out), read.warnings) == (19, 1, [])


def test_a_spreadsheets_file_reads_as_the_json_does(tmp_path):
    typed = tmp_path / "dati.csv"
    typed.write_text("Dati\r\n\r\nIstruzione;Risposta\r\nPerché?;Così.\r\nVuota;\r\n", "cp1252")
    read = read_instructions(str(typed), Recipe(held_out=0))
    assert read.training == [Instruction(1, prompt("Perché?", ""), "Così.")]
    assert read.warnings == ["1 row skipped: risposta is empty (row 2)."]


def test_the_held_out_loss_is_the_models_own_and_falls(adapter, data):
    model, tokenizer, total, count = tiny.causal(), tiny.tokenizer(), 0, 0
    for row in read_instructions(str(data), Recipe(**SHORT)).held_out:
        response = [*tokenizer.encode(row.response, add_special_tokens=False), 1]
        total -= tiny.logprob(model, tokenizer.encode(row.prompt), response)
        count += len(response)
    summary = outcome(adapter)
    assert summary["held_out_loss_before"] == pytest.approx(total / count, abs=1e-4)
    assert summary["held_out_loss_after"] < summary["held_out_loss_before"] - 0.5
    assert (summary["training_rows"], summary["held_out_rows"], summary["steps"]) == (10, 2, 6)


def test_the_adapter_has_the_recipe_and_names_its_base(adapter, base):
    config = json.loads((adapter / "adapter_config.json").read_text())
    assert (config["r"], config["lora_alpha"], config["lora_dropout"]) == (8, 16, 0.05)
    assert config["base_model_name_or_path"] == str(base.resolve())
    assert not (adapter / "checkpoints").exists()


def test_a_chat_with_the_adapter_uses_the_training_prompt(adapter):
    turns = [{"role": "user", "content": "Saluta {{ x }}."}]
    text = AutoTokenizer.from_pretrained(adapter).apply_chat_template(turns, tokenize=False)
    assert text == prompt("Saluta {{ x }}.", "")


def test_run_and_compare_accept_the_adapter_from_anywhere(adapter, base, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before, after = (
        pagella.run("exam", model, data=samples.EXAM, limit=6) for model in (base, adapter)
    )
    assert list(before.items.prompt) == list(after.items.prompt)
    assert list(before.items.logprobs) != list(after.items.logprobs)
    compared = commands.pagella("compare", *before.runs, *after.runs, "--json").json
    assert compared["differences"][0]["n"] == 6


@pytest.mark.parametrize("torn", [False, True])
def test_resuming_gives_the_same_adapter(adapter, base, data, tmp_path, monkeypatch, torn):
    interrupted(base, data, tmp_path, monkeypatch, step=5)
    if torn:
        (tmp_path / "checkpoints/checkpoint-4/trainer_state.json").write_text('{"global')
    begun = []
    monkeypatch.setattr(
        training._AfterStep,
        "on_step_begin",
        lambda _, a, state, c, **k: begun.append(state.global_step),
    )
    pagella.tune(base, data, tmp_path, **SHORT)
    assert begun == list(range(2 if torn else 4, 6))
    torch.testing.assert_close(weights(tmp_path), weights(adapter))


def test_a_stop_after_the_last_step_trains_no_further(adapter, base, data, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(training, "mean_loss", lambda *_: 1 / 0)
        pagella.tune(base, data, tmp_path, **SHORT)
    pagella.tune(base, data, tmp_path, **SHORT)
    torch.testing.assert_close(weights(tmp_path), weights(adapter))
    assert outcome(tmp_path) == pytest.approx(outcome(adapter))


def test_resuming_refuses_other_settings_data_or_weights(base, data, tmp_path, monkeypatch):
    out = tmp_path / "out"
    interrupted(base, data, out, monkeypatch, step=3)
    with pytest.raises(pagella.InputError, match="was tuned with --rank 8"):
        pagella.tune(base, data, out, **SHORT, rank=4)
    with pytest.raises(pagella.InputError, match="other data"):
        pagella.tune(base, write(tmp_path / "fewer.json", ROWS[1:]), out, **SHORT)
    with pytest.raises(pagella.InputError, match="other weights"):
        pagella.tune(tiny.save(tmp_path / "other", tiny.causal(seed=1)), data, out, **SHORT)
    with locked(out / "tuning.json"), pytest.raises(pagella.PagellaError, match="Another process"):
        pagella.tune(base, data, out, **SHORT)


def test_a_finished_tuning_is_not_repeated(adapter, base, data, tmp_path, monkeypatch):
    monkeypatch.delattr(training, "train")
    copy = shutil.copytree(adapter, tmp_path / "copy")
    assert outcome(pagella.tune(base, data, copy, **SHORT)) == outcome(adapter)


def test_the_command_counts_what_max_length_cuts(base, tmp_path):
    long = [{**ROWS[0], "input": "x" * 300}, {**ROWS[1], "output": "x" * 300}]
    data = write(tmp_path / "rows.json", [*ROWS[:4], *long])
    done = commands.pagella(
        "tune", "-m", base, "--data", data, "--out", tmp_path / "out", "--held-out", 0, "--json"
    )
    assert "1 row left out: the prompt alone fills --max-length (row 5)" in done.err
    assert "1 row with a response cut short by --max-length (row 6)" in done.err
    summary = done.json["outcome"]
    assert (summary["training_rows"], summary["rows_without_response"], summary["steps"]) == (
        5,
        1,
        3,
    )
    assert summary["held_out_loss_after"] is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_length": 16}, "raise --max-length"),
        ({"limit": 1}, "none to train on"),
        ({"held_out": 1}, "--held-out cannot be 1"),
        ({"endpoint": "x"}, "--endpoint does not apply to tuning"),
        ({"device": "cuda:1"}, "CUDA_VISIBLE_DEVICES"),
    ],
)
def test_mistakes_are_named(base, data, tmp_path, options, message):
    with pytest.raises(pagella.InputError, match=message):
        pagella.tune(base, data, tmp_path, **options)


def test_the_wrong_kind_of_model_or_folder_is_refused(adapter, base, data, tmp_path):
    with pytest.raises(pagella.InputError, match="is an adapter"):
        pagella.tune(adapter, data, tmp_path / "out")
    with pytest.raises(pagella.InputError, match="not a causal model"):
        pagella.tune(tiny.save(tmp_path / "bert", *tiny.masked()), data, tmp_path / "out")
    with pytest.raises(pagella.InputError, match="holds something else"):
        pagella.tune(base, data, base)


def test_a_loss_that_is_not_a_number_gives_no_adapter(data, tmp_path):
    model = tiny.causal()
    model.lm_head.weight.data[0] = torch.nan
    with pytest.raises(pagella.PagellaError, match="no longer a number"):
        pagella.tune(tiny.save(tmp_path / "base", model), data, tmp_path / "out", **SHORT)
    assert not (tmp_path / "out/adapter_config.json").exists()


def test_a_missing_extra_names_its_install_command(base, data, tmp_path, monkeypatch):
    monkeypatch.setattr("pagella.core.errors.find_spec", lambda _: None)
    with pytest.raises(pagella.InputError, match=r"pip install '\.\[tune\]'"):
        pagella.tune(base, data, tmp_path)
