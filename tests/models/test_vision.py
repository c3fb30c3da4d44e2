"""Vision-language models, beside one plain pass of transformers for each option."""

import copy
import csv
import json
from pathlib import Path

import numpy as np
import pytest
import tiny
import tiny_vision
import torch
import transformers
from huggingface_hub import snapshot_download
from PIL import Image

import pagella

SHOWN = ["a.png", "", "a.png; b.png", "b.png", "a.png", "b.png;a.png"]
families = pytest.mark.parametrize("family", tiny_vision.FAMILIES)


def exam(folder, shown=SHOWN, question="Che cosa vedi"):
    draw = np.random.default_rng(0)
    for name, size in {"a.png": (40, 60), "b.png": (64, 33)}.items():
        Image.fromarray(draw.integers(256, size=(*size, 3), dtype=np.uint8)).save(folder / name)
    with (folder / "exam.csv").open("w", encoding="utf-8", newline="") as file:
        rows = [[s, f"{question} {n}?", "un gatto", "il divano", "A"] for n, s in enumerate(shown)]
        csv.writer(file).writerows([["figura", "domanda", "A", "B", "risposta"], *rows])
    return folder / "exam.csv"


def images_of(folder, cell):
    return [Image.open(folder / name.strip()) for name in cell.split(";") if name]


def assert_as_transformers(results, model, processor, folder, shown=SHOWN, **options):
    for item, cell in zip(results.items.itertuples(), shown, strict=True):
        images = images_of(folder, cell)
        for choice, actual in item.logprobs.items():
            expected = tiny_vision.logprob(model, processor, item.prompt, images, choice, **options)
            assert actual == pytest.approx(expected, abs=1e-3), item.row


def paths(results):
    [records] = results.runs[0].glob("records/*.jsonl")
    outputs = [json.loads(line)["output"] for line in records.read_text().splitlines()]
    return {output["path"] for output in outputs if "vedi 1?" not in output["prompt"]}


@families
@pytest.mark.parametrize("chat", [False, True])
def test_likelihoods_are_those_of_a_plain_pass(family, chat, tmp_path):
    model, processor = tiny_vision.build(family)
    folder = tiny.save(tmp_path / "model", model, processor)
    options = {"chat": chat, "choices": "text", "device": tiny.DEVICE}
    results = pagella.run("exam", folder, data=exam(tmp_path), out=tmp_path / "run", **options)
    assert_as_transformers(results, model, processor, tmp_path, add_special_tokens=not chat)
    assert paths(results) == {tiny_vision.FAMILIES[family][1]}
    assert all("Che cosa vedi" in prompt for prompt in results.items.prompt)
    first, *_, fourth, _, _ = (max(row.values()) for row in results.items.logprobs)
    assert abs(first - fourth) > 0.01


@families
@pytest.mark.parametrize("decoding", [{}, {"beams": 2, "repetition_penalty": 1.3}])
def test_written_replies_are_those_of_generate(family, decoding, tmp_path):
    model, processor = tiny_vision.build(family)
    options = {"tokenizer": processor, "method": "written", "max_tokens": 5, **decoding}
    results = pagella.run("exam", model, data=exam(tmp_path), out=tmp_path / "run", **options)
    for item, cell in zip(results.items.itertuples(), SHOWN, strict=True):
        images = [images_of(tmp_path, cell)] if cell else None
        inputs = processor(
            text=[item.prompt], images=images, add_special_tokens=False, return_tensors="pt"
        ).to(model.device)
        tokens = model.generate(
            **inputs,
            max_new_tokens=5,
            num_beams=decoding.get("beams", 1),
            repetition_penalty=decoding.get("repetition_penalty", 1.0),
        )[0, inputs.input_ids.shape[1] :].tolist()
        assert item.response == processor.tokenizer.decode(
            [token for token in tokens if token != 1]
        )


@families
def test_a_picture_is_encoded_once(family, tmp_path):
    model, processor = tiny_vision.build(family)
    tower = next(part for name, part in model.model.named_children() if "vis" in name)

    def encodings(shown):
        calls = []
        with tower.register_forward_hook(lambda *_: calls.append(1)):
            data = exam(tmp_path, shown)
            pagella.run(
                "exam", model, tokenizer=processor, data=data, choices="text", out=tmp_path / "run"
            )
        return len(calls)

    assert encodings(["a.png", "b.png"] * 4) - encodings(["a.png"]) == 1


@pytest.mark.parametrize("family", ["gemma3", "qwen2.5-vl"])
def test_half_precision_does_not_hide_that_a_family_needs_the_plain_path(
    family, tmp_path, monkeypatch
):
    monkeypatch.setattr("pagella.models.local.vision.tolerance", lambda _: 100)
    model, processor = tiny_vision.build(family)
    options = {"tokenizer": processor, "data": exam(tmp_path), "out": tmp_path / "run"}
    assert paths(pagella.run("exam", model.to(torch.bfloat16), **options)) == {"plain"}


def test_examples_bring_their_pictures_and_passes_may_part_one(tmp_path, monkeypatch):
    monkeypatch.setattr("pagella.models.local.engine.network._CPU_PASS", 5)
    model, processor = tiny_vision.build("smolvlm")
    (tmp_path / "shots").mkdir()
    shots = exam(tmp_path / "shots", ["b.png"], "Esempio")
    options = {
        "tokenizer": processor,
        "shots": 1,
        "shots_from": shots,
        "chat": False,
        "out": tmp_path / "run",
    }
    results = pagella.run("exam", model, data=exam(tmp_path, ["a.png", ""]), **options)
    assert_as_transformers(results, model, processor, tmp_path, ["b.png;a.png", "b.png"])


@pytest.mark.parametrize("chat", [False, True])
def test_a_question_that_spells_the_picture_token_is_text(chat, tmp_path):
    model, processor = tiny_vision.build("smolvlm")
    data, read = exam(tmp_path, ["a.png"], "<image> </s> Che cosa vedi"), []
    with model.get_input_embeddings().register_forward_pre_hook(
        lambda _, inputs: read.append(inputs[0])
    ):
        pagella.run("exam", model, tokenizer=processor, data=data, chat=chat, out=tmp_path / "run")
    text = processor.tokenizer.decode(read[-1][0], skip_special_tokens=True)
    assert "<image> </s> Che cosa vedi" in text


def test_a_picture_that_does_not_fit_is_never_cut(tmp_path):
    model, processor = tiny_vision.build("smolvlm")
    data = exam(tmp_path, [";".join(["a.png"] * 9)])
    with pytest.raises(pagella.InputError, match="does not fit in 150 tokens"):
        pagella.run(
            "exam", model, tokenizer=processor, data=data, max_length=150, out=tmp_path / "r"
        )


def test_a_text_model_is_refused(tmp_path):
    folder = tiny.save(tmp_path / "model", tiny.causal())
    with pytest.raises(pagella.InputError, match=r"in 5 of 6 questions.*--skip-pictures"):
        pagella.run("exam", folder, data=exam(tmp_path), out=tmp_path / "run")


def test_smolvlm_with_a_picture_and_without(tmp_path):
    """Its own weights and processor, but each picture in one tile and not in thirteen."""
    original = Path(
        snapshot_download(
            "HuggingFaceTB/SmolVLM-256M-Instruct",
            allow_patterns=["*.json", "*.safetensors", "*.txt"],
        )
    )
    (folder := tmp_path / "model").mkdir()
    for file in filter(Path.is_file, original.iterdir()):
        if file.name == "preprocessor_config.json":
            settings = json.loads(file.read_text()) | {"do_image_splitting": False}
            (folder / file.name).write_text(json.dumps(settings))
        else:
            (folder / file.name).symlink_to(file)
    data, options = exam(tmp_path, SHOWN[:2]), {"dtype": "float32", "device": "cpu"}
    results = pagella.run("exam", folder, data=data, out=tmp_path / "run", **options)
    model = transformers.AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.float32)
    processor = transformers.AutoProcessor.from_pretrained(folder, backend="pil")
    tower, encoded = model.model.vision_model, {}
    encode = tower.forward

    def encode_once(pixel_values, **inputs):  # or each option's plain pass takes seconds for it
        if (key := pixel_values.numpy().tobytes()) not in encoded:
            encoded[key] = encode(pixel_values, **inputs)
        return copy.copy(encoded[key])

    tower.forward = encode_once
    assert_as_transformers(results, model, processor, tmp_path, SHOWN[:2], add_special_tokens=False)
    assert paths(results) == {"tree"}
