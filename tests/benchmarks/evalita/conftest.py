"""Small model-written files in each task's form, and models that read their answer off the text."""

import re
from types import SimpleNamespace

import pytest
from scripted import Scripted, assess, evaluated, read

import pagella
from pagella.core.requests import Filled, FillRequest, Scored

GXG_TEXTS = """\
<doc id="30" genre="diary" gender="?">
Pane & burro, 2 < 3
seconda riga\x85 e fine\r
</doc>
<doc id="1" genre="diary" gender="?">
Ho scritto </doc> sul quaderno <3
</doc>
<doc id="2" genre="diary" gender="?">
Oggi piove.
</doc>
"""
FILES = {
    "ironita/test_gold_ironita2018.tsv": (
        "id\ttext\tirony\tsarcasm\ttopic\n"
        "595524450503815168\tChe bello, piove ancora\t1\t0\tTWITA\n"
        "5014366382\tIl treno è partito\t0\t0\tHSC\n"
        "595524450503815169\tOttimo, un altro lunedì\t1\t1\tTWITA\n"
    ),
    "sentipolc/sentipolc16_gold2000_text.csv": (
        '"1001","1","1","0","0","1","0","2","\\"Che bel film\\", davvero"\n'
        '"1002","1","0","1","1","1","0","3","Il \\\\"rapido\\\\" è in ritardo"\n'
        '"1003","0","0","0","0","0","0","0","Il museo apre alle nove, dice \\"\\""\n'
    ),
    "hs/haspeede_TW-reference.tsv": '11\t"Il bar è chiuso\t0\n12\tUno, due, tre\t1\n13\tGià"\t0\n',
    "hs/haspeede_FB-reference.tsv": '21\tLa "nuova" piazza\t1\n22\tIl mercato apre\t0\n',
    "hs/haspeede2_reference_taskAB-tweets.tsv": (
        '31\t"Domani nevica\t1\t0\r\n32\tOggi "forse" no\t0\t1\r\n33\tChi lo sa\t1\t1\r\n'
    ),
    "hs/haspeede2_reference_taskAB-news.tsv": "41\tApre il ponte\t0\t1\r\n42\tNuovi bus\t1\t0\r\n",
    "ami/AMI2020_test_raw_gt.tsv": (
        "id\ttext\tmisogynous\taggressiveness\n"
        f"5001\t{('Una lunga gita. ' * 20)[:255]}\t1\t1\n"
        '5002\t"Ciao" disse\t1\t0\n'
        "5003\tBuona sera\t0\t0\n"
    ),
    "ami/AMI2020_test_raw.tsv": (
        f'id\ttext\n5003\tBuona sera\n5002\t"""Ciao"" disse"\n5001\t{"Una lunga gita. " * 20}\n'
    ),
    "gxg/Test/GxG_Diary.txt": GXG_TEXTS,
    "gxg/Gold/test_DI.gold": "1\tF\n2\tM\n3\tM\n",
}


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PAGELLA_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def write(tmp_path):
    def write(name, text, encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode(encoding))
        return path

    return write


@pytest.fixture
def data(tmp_path, write):
    """A folder with a file or two for eight of the tasks."""
    for name, text in FILES.items():
        write(f"data/{name}", text)
    return tmp_path / "data"


def model(logit, verb="fill", tokenize=lambda word: (word,)):
    """A model that gives `logit(text, word)`. A text with TAGLIO in it is too long."""

    def script(request):
        if isinstance(request, FillRequest):
            text, words = request.pieces[request.text], request.words
            values, subtokens = tuple(logit(text, w) for w in words), tuple(map(tokenize, words))
            return Filled("|".join(request.pieces), values, subtokens, "TAGLIO" in text)
        prompt = request.prompt
        values = tuple(logit(prompt.text, word) for word in request.continuations)
        return Scored(prompt.plain(), values, truncated="TAGLIO" in prompt.text)

    return Scripted(script, frozenset({verb}))


def stated(text, word):
    """The number after `word:` in the text, or 0."""
    match = re.search(rf"\b{word}:(\S+)", text)
    return float(match[1]) if match else 0.0


@pytest.fixture
def evalita(tmp_path):
    """The steps, as the commands chain them."""

    def run(name, data, backend=None, **options):
        return evaluated(name, data, backend or model(stated), tmp_path / "run", **options)

    def score(name, data, predictions, **options):
        scored = pagella.score(name, predictions, data=data, out=tmp_path / "imported", **options)
        return scored.results[0].evaluation

    return SimpleNamespace(
        read=read,
        model=model,
        stated=stated,
        run=run,
        score=score,
        assess=lambda *arguments, **options: assess(run(*arguments, **options)),
    )
