"""chrF and BLEU, held to sacreBLEU's, and parallel text as users have it."""

import unicodedata

import numpy as np
import pytest
import scripted
from hypothesis import given
from hypothesis import strategies as st
from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.significance import PairedTest

import pagella
from pagella.core.requests import Generated
from pagella.scorers.translation import bleu, chrf

REFERENCE = "L'acqua è fredda, ma c'è il sole."
ENGLISH = ["The water is cold.", 'It rains, "again".', "", "We leave at nine."]
ITALIAN = ["L'acqua è fredda.", 'Piove, "di nuovo".', "", "Partiamo alle nove."]
TEXTS = st.lists(st.sampled_from(["il", "sole", "è", "a", ",", "c'è"]), max_size=7).map(" ".join)


@pytest.fixture(autouse=True)
def lines(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(name, texts, ending="\n", encoding="utf-8"):
        (tmp_path / name).write_bytes("".join(text + ending for text in texts).encode(encoding))
        return name

    return write


def scores(results):
    return {row["metric"]: row for row in results.to_dict()["scores"] if not row["slice"]}


@given(st.lists(st.tuples(TEXTS, TEXTS), min_size=1, max_size=4))
def test_a_score_of_summed_counts_is_sacrebleus(pairs):
    replies, references = zip(*pairs, strict=True)
    for ours, theirs in (bleu, BLEU()), (chrf, CHRF()), (chrf, CHRF(word_order=2)):
        sums = np.sum(theirs._extract_corpus_statistics(replies, [references]), 0, float)
        assert ours(sums) == pytest.approx(theirs.corpus_score(replies, [references]).score)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (REFERENCE, (100, 100, 100)),
        (f"<{REFERENCE}>", (100, 100, 100)),
        ("L’acqua è fredda, ma c’è il sole.", (43.17, 77.57, 75.71)),
        ("L'acqua e' fredda, ma c'e' il sole.", (31.02, 69.19, 67.19)),
        ("", (0, 0, 0)),
    ],
)
def test_the_protocols_worked_examples(lines, reply, expected):
    lines("t.it", [REFERENCE])
    found = scores(pagella.score("flores-en-it", lines("out", [reply]), data=lines("t.en", ["x"])))
    values = [found[name]["value"] for name in ("bleu", "chrf", "chrf++")]
    assert values == pytest.approx(expected, abs=0.005)


def test_a_reference_with_decomposed_accents_is_the_same(lines):
    lines("t.it", [unicodedata.normalize("NFD", REFERENCE)])
    results = pagella.score("flores-en-it", lines("out", [REFERENCE]), data=lines("t.en", ["x"]))
    assert scores(results)["chrf"]["value"] == 100


def test_four_systems_get_sacrebleus_figures_intervals_and_verdicts(reference):
    folder = reference / "data/flores-en-it-outputs"
    measured = {
        "bergamot-tiny": (29.3390, 58.8362, 56.1026),
        "bergamot-base-memory": (29.4407, 59.1751, 56.3988),
        "microsoft": (32.1815, 61.1338, 58.5076),
        "google": (30.2412, 60.3202, 57.6157),
    }
    outputs = {name: folder / f"flores-test.{name}.it" for name in measured}
    systems = [(name, path.read_text("utf-8").splitlines()) for name, path in outputs.items()]
    references = [(folder / "flores-test.it").read_text("utf-8").splitlines()]
    _, theirs = PairedTest(systems, {"BLEU": BLEU(), "chrF2": CHRF()}, references, "bs", 200)()
    for position, (name, expected) in enumerate(measured.items()):
        results = pagella.score(
            "flores-en-it", outputs[name], data=folder / "flores-test.en", out=name
        )
        found = scores(results)
        values = [found[metric]["value"] for metric in ("bleu", "chrf", "chrf++")]
        assert values == pytest.approx(expected, abs=0.005)
        for ours, other in ("bleu", "BLEU"), ("chrf", "chrF2"):
            reach = (found[ours]["high"] - found[ours]["low"]) / 2
            assert reach == pytest.approx(theirs[other][position].ci, rel=0.2)
    differences = pagella.compare(*measured).differences
    for ours, other in ("bleu", "BLEU"), ("chrf", "chrF2"):
        clear = [bool(result.p_value < 0.05) for result in theirs[other][1:]]
        assert list(differences[differences.metric == ours].p < 0.05) == clear


@pytest.mark.parametrize(
    ("source", "target", "data", "form"),
    [
        ("test.en", "test.it", "test.en", {}),
        ("test.en", "test.it", "test.it", {"ending": "\r\n", "encoding": "cp1252"}),
        ("Test.EN.txt", "Test.IT.txt", "Test.EN.txt", {"encoding": "utf-16"}),
        ("source.txt", "reference.txt", "source.txt", {}),
        ("a.txt", "b.txt", "a.txt,b.txt", {}),
        ("x.en", "y.it", "y.it,x.en", {}),
    ],
)
def test_parallel_text_is_two_files_of_lines(lines, source, target, data, form):
    lines(source, ENGLISH, **form), lines(target, [*ITALIAN, "", ""], **form)
    lines("test.system.it", ["Non è il riferimento."] * 4)
    replies = lines("replies.txt", [*ITALIAN[:3], ""], **form)
    items = pagella.score("flores-en-it", replies, data=data).items
    assert list(zip(items.row, items.gold, items.response, strict=True)) == [
        (1, ITALIAN[0], ITALIAN[0]),
        (2, ITALIAN[1], ITALIAN[1]),
        (4, ITALIAN[3], ""),
    ]


def test_files_of_unequal_length_are_refused(lines):
    data = lines("t.en", ENGLISH)
    lines("system.it", ITALIAN)
    with pytest.raises(pagella.InputError, match="pass --data SOURCE,REFERENCE"):
        pagella.score("flores-en-it", "system.it", data=data)
    lines("t.it", ITALIAN[1:])
    with pytest.raises(pagella.InputError, match=r"t\.en has 4, .*t\.it has 3"):
        pagella.score("flores-en-it", "system.it", data=data)
    lines("t.it", ITALIAN)
    with pytest.raises(pagella.InputError, match=r"out has 5 lines, and t\.en has 4 items"):
        pagella.score("flores-en-it", lines("out", [*ITALIAN, "Altro."]), data=data)


def test_the_prompt_is_magnets(lines):
    lines("t.it", ["Ciao."]), lines("dev.it", [f"Frase {n}." for n in range(6)])
    examples = lines("dev.en", [f"Sentence {n}." for n in range(6)])
    [request] = scripted.requests("flores-en-it", lines("t.en", ["Hi."]), shots_from=examples)
    ask = "Translate the following sentence into Italian:"
    shots = "".join(f"{ask} <Sentence {n}.>\n<Frase {n}.>\n\n" for n in range(4))
    assert request.prompt.plain() == f"{shots}{ask} <Hi.>\n"


def test_ntrex_is_grouped_by_document_and_an_untranslated_reply_is_counted(reference):
    echo = scripted.Scripted(lambda request: Generated("", request.prompt.text.split("\n")[1][9:]))
    job = scripted.job("ntrex-en-it", reference / "data/ntrex-it", echo, limit=100)
    dataset = scripted.read("ntrex-en-it", reference / "data/ntrex-it")
    assert (dataset.size, len({item.group for item in dataset.items})) == (1997, 123)
    assert scores(job.run("run"))["wrong_language"]["value"] > 0.9
