import pandas
import pytest
import tiny
import torch
import transformers
from samples import EXAM as SAMPLE

import pagella
from pagella.core.requests import Decoding, GenerateRequest, Prompt, ScoreRequest
from pagella.models.local.causal import EncoderDecoderModel

TEXTS = ["Il gatto dorme sul divano e il cane corre nel", "A", "Questa frase è"]
CHOICES = ("A", "B", "la palla rossa", "la palla")
FAMILIES = ["t5", "mt5", "bart"]


def score(model):
    scored = dict(model.score({text: ScoreRequest(Prompt(text), CHOICES) for text in TEXTS}))
    return [scored[text] for text in TEXTS]


@pytest.mark.parametrize("family", FAMILIES)
@torch.no_grad()
def test_scores_equal_the_models_own_loss(family):
    module, tokenizer = tiny.encoder_decoder(family)
    for text, scored in zip(TEXTS, score(EncoderDecoderModel(module, tokenizer)), strict=True):
        labels = [tokenizer.encode(" " + option, add_special_tokens=False) for option in CHOICES]
        prompt = tiny.batch(tokenizer.encode(text))
        losses = [module(prompt, labels=tiny.batch(option)).loss * len(option) for option in labels]
        assert scored.logprobs == pytest.approx([-float(option) for option in losses], abs=2e-4)


def test_a_prompt_is_encoded_once_for_all_its_options():
    module, tokenizer = tiny.encoder_decoder()
    model, encoded, decoded = EncoderDecoderModel(module, tokenizer), [], []
    module.encoder.register_forward_hook(lambda *call: encoded.append(len(call[2][0])))
    module.decoder.register_forward_hook(lambda *call: decoded.append(len(call[2][0])))
    score(model)
    assert (sum(encoded), sum(decoded)) == (len(TEXTS), 3 * len(TEXTS))  # A and B share a row


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("beams", [1, 3])
def test_replies_equal_transformers(family, beams):
    module, tokenizer = tiny.encoder_decoder(family)
    decoding = Decoding(8, min_tokens=8, beams=beams, repetition_penalty=3.0)
    requests = {text: GenerateRequest(Prompt(text), decoding) for text in TEXTS}
    replies = dict(EncoderDecoderModel(module, tokenizer).generate(requests))
    options = {"max_new_tokens": 8, "min_new_tokens": 8, "repetition_penalty": 3.0}
    for text in TEXTS:
        tokens = module.generate(tiny.batch(tokenizer.encode(text)), num_beams=beams, **options)
        assert replies[text].text == tokenizer.decode(tokens[0, 1:])


def test_the_window_is_the_prompts_alone_and_keeps_its_end():
    model = EncoderDecoderModel(*tiny.encoder_decoder(), max_length=16)
    prompt = Prompt("gatto " * 30 + "DOMANDA:", passage=(0, 180))
    for encoded in (
        model.encoder.for_scoring(prompt, CHOICES),
        model.encoder.for_writing(prompt, 768),
    ):
        assert (len(encoded.tokens), encoded.truncated) == (16, True)
        assert model.encoder.tokenizer.decode(encoded.tokens).endswith("DOMANDA:</s>")


def test_a_saved_one_sits_an_exam_both_ways(tmp_path):
    folder = tiny.save(tmp_path / "model", *tiny.encoder_decoder())
    for options in {}, {"method": "written", "max_tokens": 3}:
        results = pagella.run("exam", folder, data=SAMPLE, out=tmp_path, limit=4, **options)
        assert results.scores.n[0] == 4


def test_real_choices_that_the_vocabulary_cannot_spell_are_named(tmp_path):
    (tmp_path / "exam.csv").write_text("domanda,A,B,risposta\nQuale?,ì,ò,A\nE ora?,si,no,B\n")
    options = {"data": tmp_path / "exam.csv", "out": tmp_path, "choices": "text"}
    [warning] = pagella.run("exam", "google/flan-t5-small", **options).warnings
    assert "vocabulary cannot spell" in warning
    assert warning.endswith("(row 1).")


def test_real_log_probabilities_match_lm_eval(reference, tmp_path):
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM

    rows = pandas.read_csv(reference / "data/exams/invalsi_ita_grade5.csv", dtype=str).fillna("")
    rows[rows.testo.str.len() < 500].head(5).to_csv(tmp_path / "rows.csv", index=False)
    name = "google/flan-t5-small"
    items = pagella.run(
        "exam", name, data=tmp_path / "rows.csv", out=tmp_path, dtype="float32"
    ).items
    assert not any(items["flags"])
    peer = HFLM(name, device="cpu", dtype="float32")
    # lm-eval 0.4.13 ties the head to the embeddings, and Flan-T5 has one of its own.
    peer.model.lm_head = transformers.AutoModelForSeq2SeqLM.from_pretrained(name).lm_head
    for prompt, ours in zip(items.prompt, items.logprobs, strict=True):
        pairs = [Instance("loglikelihood", {}, (prompt, choice), 0) for choice in ours]
        theirs = [logprob for logprob, _ in peer.loglikelihood(pairs, disable_tqdm=True)]
        assert list(ours.values()) == pytest.approx(theirs, abs=1e-3)
