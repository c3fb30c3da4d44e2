"""Bits per byte, beside lm-eval and the figures that it gave on a real model."""

from math import exp, log

import numpy as np
import pytest
import tiny
from commands import pagella as command
from hypothesis import given
from hypothesis import strategies as st
from samples import ntrex_documents
from scripted import Scripted, assess, evaluated, value
from stored import exam_file, texts_file
from tokenizers.normalizers import Lowercase

import pagella
from pagella.core.requests import RollingRequest, RollingScore, Scored
from pagella.models.encoding import rolling_windows
from pagella.models.local.causal import CausalModel
from pagella.scorers.corpus import WORD_PERPLEXITY
from pagella.stats.bootstrap import estimate_from_counts
from pagella.stats.metric import BITS_PER_BYTE

WORDS = " ".join(tiny.CORPUS).split()
DOCUMENTS = [" ".join((WORDS * 9)[n : n + 1 + n * n]) for n in range(10)]


@pytest.fixture
def corpus(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "testi.txt").write_text("\n\n".join(DOCUMENTS), "utf-8")
    return "testi.txt"


def by_lm_eval(model, tokenizer, window):
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM

    peer = HFLM(model, tokenizer=tokenizer, max_length=window)
    instances = [Instance("loglikelihood_rolling", {}, (text,), 0) for text in DOCUMENTS]
    return peer.loglikelihood_rolling(instances, disable_tqdm=True)


def test_the_windows_of_ten_tokens():
    assert list(rolling_windows(-1, [*range(10)], 4)) == [
        ([-1], [0, 1, 2, 3]),
        ([3], [4, 5, 6, 7]),
        ([5, 6, 7], [8, 9]),
    ]


@given(st.integers(0, 40), st.integers(1, 12))
def test_the_windows_are_lm_evals(length, window):
    from lm_eval.utils import get_rolling_token_windows, make_disjoint_window

    expected = map(make_disjoint_window, get_rolling_token_windows([*range(length)], -1, window, 1))
    assert list(rolling_windows(-1, [*range(length)], window)) == list(expected)


@pytest.mark.parametrize(("option", "window"), [("max_length", 16), ("window", 100)])
def test_scores_equal_lm_evals_at_two_windows(corpus, monkeypatch, option, window):
    from lm_eval.api.metrics import bits_per_byte, weighted_perplexity

    monkeypatch.setattr("pagella.models.local.causal._PASSES_OF_DOCUMENTS", 0.1)
    model, tokenizer = tiny.causal(), tiny.tokenizer("$A")
    logprobs = by_lm_eval(model, tokenizer, window)
    [result] = pagella.run(
        "corpus", model, tokenizer=tokenizer, data=corpus, **{option: window}
    ).results
    sizes, words = zip(
        *((len(text.encode()), len(text.split())) for text in DOCUMENTS), strict=True
    )
    tokens = sum(map(len, tokenizer(DOCUMENTS).input_ids))
    assert {score.name: score.estimate.value for score in result.scores} == {
        "bits_per_byte": pytest.approx(
            bits_per_byte([*zip(logprobs, sizes, strict=True)]), abs=1e-5
        ),
        "word_perplexity": pytest.approx(
            weighted_perplexity([*zip(logprobs, words, strict=True)]), rel=1e-4
        ),
        "fertility": tokens / sum(words),
    }
    assert f"|window:{window}|" in result.signature


def test_bos_is_context_only_unless_lm_eval_asks():
    model, tokenizer = tiny.causal(), tiny.tokenizer()
    engine, [bos, *tokens] = CausalModel(model, tokenizer, 64), tokenizer(DOCUMENTS[3]).input_ids
    [(_, plain)] = engine.roll({"": RollingRequest(DOCUMENTS[3])})
    assert plain.logprob == pytest.approx(tiny.logprob(model, [bos], tokens), abs=1e-3)
    outputs = dict(engine.roll({text: RollingRequest(text, lm_eval=True) for text in DOCUMENTS}))
    logprobs = [outputs[text].logprob for text in DOCUMENTS]
    assert logprobs == pytest.approx(by_lm_eval(model, tokenizer, 64), abs=1e-2)


def test_a_news_article_under_a_real_model(reference, tmp_path):
    (path := tmp_path / "a.txt").write_text(ntrex_documents(reference)[0], "utf-8")
    model = "HuggingFaceTB/SmolLM2-135M-Instruct"
    results = pagella.run("corpus", model, data=path, out=tmp_path / "run", window=128)
    [item] = results.items.to_dict("records")
    assert (item["bytes"], item["words"], item["tokens"]) == (2656, 388, 865)
    assert item["logprob"] == pytest.approx(-3409.591, abs=0.01)
    assert list(results.scores.value[:2]) == pytest.approx([1.85203, 6552.5], rel=3e-5)


def compressor(name, bits_a_byte, bytes_a_token, is_lossless=True):
    def score(request):
        size = len(request.text.encode())
        return RollingScore(-bits_a_byte * size * log(2), size // bytes_a_token, is_lossless)

    return Scripted(score, frozenset({"roll"}), name)


def test_other_tokenizers_are_ranked_by_bits_and_a_lossy_one_is_not(corpus, tmp_path):
    """The worse model has the better loss for each token, and the lossy one the best of all."""
    models = [
        compressor("worse", 2, 1),
        compressor("better", 1, 4),
        compressor("lossy", 0.1, 9, False),
    ]
    for model in models:
        evaluated("corpus", corpus, model, tmp_path / "runs" / model.name)
    ranking = pagella.rank("runs")
    assert (ranking.winner, list(ranking.ranks["mean"])) == ("better", pytest.approx([1, 2]))
    assert "lossy has no rank" in " ".join(ranking.warnings)
    assert list(pagella.load("runs/lossy").scores.metric) == ["fertility"]
    [test] = pagella.compare("runs/worse", "runs/better").to_dict()["differences"]
    assert (test["metric"], test["verdict"]) == ("bits_per_byte", "better")
    assert command("compare", "runs/better", "runs/worse", "--fail-if-worse").status == 3
    assert command("compare", "runs/worse", "runs/lossy", "--fail-if-worse").status != 0
    table = pagella.load("runs").table
    assert list(table.name[table.best]) == ["better"]
    assert command("report", "runs").status == 0
    for form in ("markdown", "latex", "csv", "eee"):
        assert command("export", "runs", "--format", form, "--out", f"out.{form}").status == 0


def test_a_tokenizer_that_drops_capitals_gets_no_bits(corpus):
    tokenizer = tiny.tokenizer()
    tokenizer.backend_tokenizer.normalizer = Lowercase()
    results = pagella.run("corpus", tiny.causal(), tokenizer=tokenizer, data=corpus)
    assert list(results.scores.metric) == ["fertility"]
    assert "the tokenizer cannot give back" in results.warnings[0]


def test_a_larger_sample_asks_only_the_new_documents(corpus, tmp_path):
    model = compressor("model", 1, 1)
    for limit in (3, None, None):
        evaluated("corpus", corpus, model, tmp_path / "run", limit=limit)
    assert sorted(request.text for request in model.asked) == sorted(DOCUMENTS)


def test_only_a_causal_model_scores_documents(corpus):
    for model, tokenizer in tiny.masked(), tiny.encoder_decoder():
        with pytest.raises(pagella.InputError, match="takes a causal model"):
            pagella.run("corpus", model, tokenizer=tokenizer, data=corpus)


@pytest.mark.parametrize("metric", [BITS_PER_BYTE, WORD_PERPLEXITY], ids=lambda metric: metric.name)
def test_intervals_cover_the_truth_where_lengths_differ_widely(metric):
    random, covered = np.random.default_rng(0), 0
    truth = exp(2) if metric.is_exponential else 2
    for _ in range(1000):
        sizes = random.lognormal(7, 1.2, 30)
        counts = np.column_stack([sizes * random.normal(2, 0.3, 30), sizes])
        estimate = estimate_from_counts(metric, counts, range(30), 0)
        covered += estimate.low <= truth <= estimate.high
    assert 930 <= covered <= 985


def test_the_right_answers_bits_are_counted_with_the_space_before_it(tmp_path):
    model = Scripted(lambda request: Scored(request.prompt.plain(), (-3.0, -1.0)))
    exam = assess(evaluated("exam", exam_file(tmp_path / "a.csv", range(4)), model, tmp_path / "a"))
    assert value(exam, "gold_bits_per_byte") == pytest.approx(3 / log(2) / len(" A"))
    data = texts_file(tmp_path / "b.csv", ["no", "sì", "no"])
    options = {"label": ["sì", "no"], "template": "{text} Risposta: {mask}"}
    labels = assess(evaluated("classify", data, model, tmp_path / "a", **options))
    size = len(" no sì no".encode())
    assert value(labels, "gold_bits_per_byte") == pytest.approx((1 + 3 + 1) / log(2) / size)


def test_an_answer_with_unknown_tokens_gets_no_bits(tmp_path):
    model = Scripted(lambda request: Scored(request.prompt.plain(), (-3.0, -1.0), unspelt=True))
    exam = assess(evaluated("exam", exam_file(tmp_path / "a.csv", range(4)), model, tmp_path / "a"))
    assert "gold_bits_per_byte" not in [score.name for score in exam.scores]
