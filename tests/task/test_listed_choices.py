"""A choice task that is asked in writing shows its choices."""

import json

import pytest
from scripted import Scripted, job, read, requests

from pagella.core.requests import Generated

OPTIONS = ["il ferro", "il legno", "la lana", "il vetro", "la carta"]
ROW = {
    "instruction": "Che cosa attira una calamita?",
    "answer": "A",
    "options": OPTIONS,
    **{f"option_{letter}": text for letter, text in zip("abcde", OPTIONS, strict=True)},
    "activity_label": "Gioco",
    "ctx_a": "Ha una calamita.",
    "ctx_b": "attira",
    "endings": OPTIONS,
    "label": "0",
}
LIST = "\nA. il ferro\nB. il legno\nC. la lana\nD. il vetro\nE. la carta\n"


@pytest.fixture
def data(tmp_path):
    (path := tmp_path / "rows.jsonl").write_text(json.dumps(ROW))
    return path


def task_file(folder, text, choices):
    keys = f"text = {json.dumps(text)}\nchoices = {json.dumps(choices)}"
    (path := folder / "task.toml").write_text(
        f'kind = "choice"\ngold = "answer"\n[[prompts]]\n{keys}'
    )
    return path


@pytest.mark.parametrize("task", ["arc-it", "hellaswag-it"])
@pytest.mark.parametrize("reply", ["A", "La risposta è: il ferro."])
def test_a_benchmark_lists_its_options_for_a_writer_only(task, reply, data, tmp_path):
    model = Scripted(lambda request: Generated("", reply))
    results = job(task, data, model, method="written").run(tmp_path / "run")
    assert LIST in model.asked[0].prompt.text and results.scores.value[0] == 1
    assert f"task:{task}.v2" in json.dumps(results.to_dict())
    assert "il ferro" not in requests(task, data)[0].prompt.text


@pytest.mark.parametrize(
    ("text", "choices", "expected"),
    [
        ("{instruction}\nDunque:", "options", f"{LIST}Dunque:"),
        ("{instruction}", ["{option_a}", "{option_b}"], "\nA. il ferro\nB. il legno\nRisposta:"),
        ("{instruction}", ["Molto", "Poco"], "\nA. Molto\nB. Poco\nRisposta:"),
        ("{instruction} Molto o poco?", ["Molto", "Poco"], " Molto o poco?"),
        (
            "{instruction} {option_a} o {option_b}?",
            ["{option_a}", "{option_b}"],
            " il ferro o il legno?",
        ),
        ("{instruction}", ["A", "B"], ""),
    ],
)
def test_a_task_file_lists_the_choices_that_its_prompt_lacks(
    data, tmp_path, text, choices, expected
):
    [request] = requests(task_file(tmp_path, text, choices), data, method="written")
    assert request.prompt.text == ROW["instruction"] + expected


def test_a_replys_first_token_is_a_listed_letter(data):
    [request] = requests("arc-it", data, method="first-token")
    assert LIST in request.prompt.text and request.continuations == tuple("ABCDE")


def test_arcs_fifth_option_is_no_unused_column(data):
    assert "option_e" not in read("arc-it", data).unused
