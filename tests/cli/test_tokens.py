"""`pagella tokens`."""

import pytest
import tiny
from commands import pagella
from stored import write_table

PAIRS = [
    (
        "The cat is sleeping on the sofa in the kitchen.",
        "Il gatto sta dormendo sul divano in cucina.",
    ),
    ("Nobody knows why it is already raining.", "Nessuno sa perché stia già piovendo."),
]


def test_three_real_tokenizers_on_ntrex(reference):
    names = "HuggingFaceTB/SmolLM2-135M-Instruct google/flan-t5-small"
    names += " google-bert/bert-base-multilingual-uncased"
    models = [word for name in names.split() for word in ("-m", name)]
    rows = pagella("tokens", *models, "--data", reference / "data/ntrex-it", "--json").json
    fields = "tokens", "fertility", "english_tokens", "parity", "unknown_tokens", "lossless"
    assert [[round(row[name], 4) for name in fields] for row in rows["tokenizers"]] == [
        [98_563, 2.1440, 54_688, 1.8023, 0, True],
        [118_366, 2.5748, 58_426, 2.0259, 278, False],
        [68_249, 1.4846, 55_462, 1.2306, 1411, False],
    ]


@pytest.fixture
def tokenizer(tmp_path, monkeypatch):
    """A folder with no weights and no model's configuration."""
    monkeypatch.chdir(tmp_path)
    tiny.tokenizer().save_pretrained("vocabulary")
    for name, texts in zip(("a.txt", "b.txt"), zip(*PAIRS, strict=True), strict=True):
        (tmp_path / name).write_text("\r\n".join(texts) + "\r\n", "utf-8")
    write_table(tmp_path / "pairs.csv", ["EN", "IT"], [*PAIRS, ("Alone.", "")])
    write_table(tmp_path / "named.csv", ["uno", "due"], PAIRS)
    return tiny.tokenizer("$A")


@pytest.mark.parametrize(
    "data",
    [
        "a.txt,b.txt",
        "b.txt,a.txt",
        "pairs.csv",
        "named.csv --column english=uno --column italian=due",
    ],
)
def test_parallel_text_in_any_form_and_order(tokenizer, data):
    english, italian = (
        sum(map(len, tokenizer([*side]).input_ids)) for side in zip(*PAIRS, strict=True)
    )
    [row] = pagella("tokens", "-m", "vocabulary", "--json", "--data", *data.split()).json[
        "tokenizers"
    ]
    assert (row["fertility"], row["parity"]) == (italian / 14, italian / english)


def test_parity_with_another_language_than_english_is_named(tokenizer, tmp_path):
    french = "Le chat dort sur le canapé dans la cuisine.\nPersonne ne sait pourquoi il pleut."
    (tmp_path / "c.txt").write_text(french, "utf-8")
    for first, is_named in ("c.txt", True), ("a.txt", False):
        warnings = pagella("tokens", "-m", "vocabulary", "--data", f"{first},b.txt").err
        assert ("taken for English seems to be in another language" in warnings) == is_named


def test_a_corpus_has_no_parity(tokenizer):
    finished = pagella("tokens", "-m", "vocabulary", "--data", "b.txt")
    fertility = len(tokenizer("\n".join(italian for _, italian in PAIRS)).input_ids) / 14
    assert f"{fertility:.3f}" in finished.out and "arity" not in finished.out


def test_mistakes_are_named(tokenizer, tmp_path):
    (tmp_path / "short.txt").write_text("Una riga sola.")
    for arguments, message in {
        "-m vocabulary --data a.txt,short.txt": "must have the same number of lines",
        "-m vocabulary --data named.csv --column italian=due": "pass --column english=NAME too",
        "-m model.gguf --data b.txt": "name the model that it was made from",
    }.items():
        finished = pagella("tokens", *arguments.split())
        assert finished.status == 2 and message in finished.err
