"""A model's name and a slice's stay text in a table and in a model card."""

import pytest
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt

import pagella

HOSTILE = [
    "a|b <img src=x> [c](http://d) *e* `f` ![g](h) <!-- &amp; \\|",
    "--- # 'x': {y} !!python/none ~~z~~ $w$",
]


@pytest.fixture(params=HOSTILE)
def run(request, tmp_path):
    name, data = request.param, tmp_path / "exam.csv"
    data.write_text(f'domanda,A,B,risposta,response,tema\nUno?,x,y,A,A,"{name}"\n', "utf-8")
    scored = pagella.score("exam", data, data=data, by="tema", model=name, out=tmp_path / "run")
    return scored.runs[0], name


def cells(markdown):
    """The text of each paragraph and cell, in which there must be nothing else."""
    tokens = MarkdownIt("gfm-like", {"linkify": False}).parse(markdown)
    parts = [token.children for token in tokens if token.type == "inline"]
    assert {token.type for tokens in parts for token in tokens} <= {"text", "em_open", "em_close"}
    return ["".join(token.content for token in tokens) for tokens in parts]


def test_a_table(run, tmp_path):
    [path] = pagella.export(run[0], format="markdown", by="tema", out=tmp_path / "table.md")
    heading, row = cells(path.read_text("utf-8"))[2:4]
    assert heading == run[1] and row == run[1].rpartition("/")[2]


def test_a_model_card(run, tmp_path):
    [path] = pagella.export(run[0], format="model-card", out=tmp_path / "README.md")
    card = ModelCard(path.read_text("utf-8"))
    assert card.data.model_name == run[1].rpartition("/")[2]
    assert card.data.model_name in cells(card.text)
