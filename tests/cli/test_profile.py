import csv
import io
import json
import shutil
import subprocess
import sys

import pytest
import typer
from samples import TREEBANK as SAMPLE
from typer.testing import CliRunner

from pagella.api import profiling
from pagella.cli.profile import profile
from pagella.core.errors import InputError
from pagella.core.requests import Parsed

BLOCKS = [block + "\n\n" for block in SAMPLE.read_text("utf-8").strip().split("\n\n")]
GOLD = {block.split("# text = ")[1].split("\n")[0]: block for block in BLOCKS}
RAIN, CAT = "Piove da tre giorni.", "Il gatto nero dorme sul divano."


def run(*arguments):
    app = typer.Typer()
    app.command()(profile)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def rows(*arguments):
    return [json.loads(line) for line in run(*arguments, "--json").splitlines()]


@pytest.fixture
def treebank(tmp_path):
    (tmp_path / "two.conllu").write_text(GOLD[RAIN] + GOLD[CAT], "utf-8")
    return tmp_path / "two.conllu"


@pytest.fixture
def parser(monkeypatch):
    """In Stanza's place, a parser that knows the sample but takes `nero` for a noun."""

    def answer(self, requests):
        for key, request in requests.items():
            parse = GOLD[" ".join(request.text.split())]
            yield key, Parsed(parse.replace("nero\tADJ", "nero\tNOUN"))

    monkeypatch.setattr(profiling.Parser, "prepare", lambda self: None)
    monkeypatch.setattr(profiling.Parser, "answer", answer)


def test_a_document_and_its_sentences(treebank):
    [document] = rows(treebank)
    assert (document["document"], document["n_tokens"], document["VERB"]) == ("two.conllu", 13, 2)
    assert document["ttr_form_chunks_100"] is None
    sentences = rows(treebank, "--per-sentence")
    assert [(row["sentence"], row["text"], row["ADJ"]) for row in sentences] == [
        *((1, RAIN, 0), (2, CAT, 1))
    ]


def test_tables(treebank):
    lines = [line.split() for line in run(treebank).splitlines()]
    assert ["tokens_per_sent", "6.500"] in lines
    assert ["ttr_form_chunks_100", "-"] in lines
    assert ["upos_dist_X", "0.000"] not in lines
    assert "2 8 2 1 1 0 1 0 0 Il gatto" in " ".join(run(treebank, "--per-sentence").split())


def test_text_stays_text_in_a_spreadsheet_and_a_terminal(treebank):
    treebank.write_text(GOLD[RAIN].replace(RAIN, "=1+1 [red]\x1b[2J"), "utf-8")
    [row] = csv.DictReader(io.StringIO(run(treebank, "--per-sentence", "--csv")))
    assert not row["text"].startswith("=")
    assert row["n_tokens"] == "5"
    assert "=1+1 [red]\ufffd[2J" in run(treebank, "--per-sentence")


def test_a_folder_of_plain_text_and_conllu(treebank, parser):
    folder = treebank.parent
    (folder / "a.txt").write_bytes(f"Piove da\r\ntre giorni.\r\n \r\n\r\n{CAT}".encode("utf-16"))
    shutil.copy(treebank, folder / "parsed.TXT")
    assert [(row["document"], row["n_sentences"], row["ADJ"]) for row in rows(folder)] == [
        *(("a.txt", 2, 0), ("parsed.TXT", 2, 1), ("two.conllu", 2, 1))
    ]


def test_checking_a_parser(treebank, parser):
    accuracies = {row["property"]: row["accuracy"] for row in rows("--check", treebank)}
    assert len(accuracies) == 8
    assert accuracies == dict.fromkeys(accuracies, 1.0) | {"NOUN": 0.5, "ADJ": 0.5}
    assert "0.500" in run("--check", treebank)
    assert profiling.check_parser(treebank)["n"].tolist() == [2] * 8


def test_plain_text_through_stanza(tmp_path, reference):
    (tmp_path / "a.txt").write_text(f"{CAT} {RAIN}")
    frame = profiling.profile(
        tmp_path / "a.txt", parser=reference / "models/stanza-it-small", per_sentence=True
    )
    assert frame[["text", "n_tokens"]].to_numpy().tolist() == [[CAT, 8], [RAIN, 5]]


def test_a_data_frame_has_numbers_in_every_feature(treebank):
    frame = profiling.profile(treebank)
    assert frame.select_dtypes(exclude="number").columns.tolist() == ["document"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Name a file"),
        (["missing.txt"], "does not exist"),
        (["blank.txt"], "no sentences"),
        (["tema.docx"], "save its text"),
        (["broken.conllu"], "broken.conllu, line 5"),
        (["blank.txt", "--check", "two.conllu"], "leave out FILE"),
        (["--check", "two.conllu", "--parser", "none"], "needs a parser"),
        (["two.conllu", "--csv", "--json"], "choose one"),
        (["two.conllu", "--parser", "."], "parsed already"),
    ],
)
def test_mistakes(treebank, monkeypatch, arguments, message):
    monkeypatch.chdir(treebank.parent)
    treebank.with_name("blank.txt").write_text(" \n")
    treebank.with_name("tema.docx").write_bytes(b"PK")
    treebank.with_name("broken.conllu").write_text(GOLD[RAIN].replace("3\ttre", "9\ttre"))
    with pytest.raises(InputError, match=message):
        run(*arguments)


def test_conllu_needs_no_heavy_library(treebank):
    script = (
        "import sys; from pagella.cli.app import app; "
        "app(['profile', sys.argv[1]], standalone_mode=False); "
        "sys.exit(len({'torch', 'stanza', 'pandas'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", script, treebank], check=True, capture_output=True)
