"""A reply ends where the chat template ends a turn, whatever the checkpoint lists."""

import pytest
import tiny
from models.parrot import ended_by, parrot

from pagella.core.requests import Decoding, GenerateRequest, Prompt
from pagella.models.opening import open_model


def reply(model, **decoding):
    request = GenerateRequest(Prompt("Capitale?", chat=True), Decoding(20, **decoding))
    return dict(model.answer({"1": request}))["1"]


@pytest.mark.parametrize("beams", [1, 2])
@pytest.mark.parametrize(
    ("ending", "is_token"),
    [("<end_of_turn>", True), ("<|end|>", True), ("§fine§", True), ("<EUT>", False)],
)
def test_a_reply_ends_with_its_turn(tmp_path, ending, is_token, beams):
    tokenizer = ended_by(ending, is_token)
    model = open_model(tiny.save(tmp_path, parrot(tokenizer, f"Roma{ending}x</s>"), tokenizer), {})
    written = reply(model, beams=beams)
    assert (written.text, written.cut_off) == ("Roma", False)
    assert model.identity["ending"] == "template"


@pytest.mark.parametrize("file", ["generation_config.json", "config.json", None])
def test_a_model_that_lists_its_end_of_turn_keeps_its_identity(tmp_path, file):
    tokenizer = ended_by("<end_of_turn>")
    module = parrot(tokenizer, "Roma<end_of_turn>x</s>")
    listed = [1, tokenizer.convert_tokens_to_ids("<end_of_turn>")]
    module.generation_config.eos_token_id = module.config.eos_token_id = listed
    tiny.save(tmp_path, module, tokenizer)
    if file == "config.json":
        (tmp_path / "generation_config.json").unlink()
    model = open_model(tmp_path, {}) if file else open_model(module, {"tokenizer": tokenizer})
    assert reply(model).text == "Roma"
    assert "ending" not in model.identity


def test_the_end_of_a_thought_is_no_end_of_turn(tmp_path):
    template = (
        "{% for m in messages %}<|start|>{{ m.role }}<|message|>{{ m.content }}<|end|>{% endfor %}"
        "<|start|>assistant{{ '\\n' }}"
    )
    tokenizer = tiny.tokenizer(chat_template=template)
    tokenizer.add_tokens(["<|start|>", "<|message|>", "<|end|>"], special_tokens=True)
    folder = tiny.save(tmp_path, parrot(tokenizer, "A<|end|><|start|>B</s>"), tokenizer)
    assert reply(open_model(folder, {})).text == "A<|end|><|start|>B"
