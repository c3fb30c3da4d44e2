import pandas
import pytest
import tiny
import torch
from transformers import AutoTokenizer

import pagella
from pagella.core.errors import InputError
from pagella.core.requests import FillRequest
from pagella.models.local.masked import MaskedModel

CLS, SEP, MASK = 0, 1, 3
TEXTS = ["Il gatto dorme", "il cane corre nel prato con la palla rossa", "A"]
WORDS = ("normale", "gattone")


def request(text, words=WORDS, **options):
    return FillRequest((text, " Questa frase è", "."), mask=2, text=0, words=words, **options)


def fill(model, requests):
    outputs = dict(model.fill({str(n): request for n, request in enumerate(requests)}))
    return [outputs[str(n)] for n in range(len(requests))]


def ids(text):
    return tiny.tokenizer().encode(text, add_special_tokens=False)


@torch.no_grad()
def logits_at(module, before, after):
    return module(tiny.batch([CLS, *before, MASK, *after, SEP])).logits[0, len(before) + 1]


@pytest.mark.parametrize("model_type", ["bert", "xlm-roberta", "electra", "distilbert"])
def test_first_sub_tokens_equal_an_unpadded_forward_pass(model_type):
    module, tokenizer = tiny.masked(model_type)
    outputs = fill(MaskedModel(module, tokenizer), [request(text) for text in TEXTS])
    for text, output in zip(TEXTS, outputs, strict=True):
        logits = logits_at(module, ids(text + " Questa frase è"), ids("."))
        expected = [logits[ids(" " + word)[0]].item() for word in WORDS]
        assert output.logits == pytest.approx(expected, abs=1e-4)


def test_a_whole_word_is_filled_left_to_right():
    module, tokenizer = tiny.masked()
    [output] = fill(MaskedModel(module, tokenizer), [request("A", whole_word=True)])
    subtokens, before = ids(" gattone"), ids("A Questa frase è")
    assert len(subtokens) > 1
    expected = 0
    for filled, token in enumerate(subtokens):
        after = [MASK] * (len(subtokens) - filled - 1) + ids(".")
        expected += logits_at(module, before + subtokens[:filled], after).log_softmax(-1)[token]
    assert output.logits[1] == pytest.approx(expected.item(), abs=1e-4)


def test_many_words_cost_one_sequence_and_one_row_of_logits():
    module, tokenizer = tiny.masked()
    model, sequences, rows = MaskedModel(module, tokenizer), [], []
    module.bert.embeddings.register_forward_hook(lambda *call: sequences.append(len(call[2])))
    module.cls.predictions.decoder.register_forward_hook(
        lambda *call: rows.append(call[2].shape[1])
    )
    words = ("ironica", "normale", "offensiva", "positiva", "negativa")
    fill(model, [request(text, words) for text in TEXTS])
    assert sum(sequences) == sum(rows) == len(TEXTS)


@pytest.mark.parametrize(("model_type", "window"), [("bert", 24), ("xlm-roberta", 21)])
def test_a_long_text_loses_its_end(model_type, window):
    model = MaskedModel(*tiny.masked(model_type, max_position_embeddings=24))
    [output] = fill(model, [request("Il gatto" + " dorme" * 50 + " rossa")])
    assert (model.window, output.truncated) == (window, True)
    assert output.prompt.startswith("<s>Il gatto dorme")
    assert output.prompt.endswith("dorme Questa frase è<mask>.</s>")


def test_a_template_that_cannot_fit_is_refused():
    with pytest.raises(InputError, match="template alone"):
        fill(MaskedModel(*tiny.masked(), max_length=5), [request("A")])


@pytest.mark.parametrize(
    "name", ["google-bert/bert-base-multilingual-uncased", "FacebookAI/xlm-roberta-base"]
)
def test_special_strings_stay_text_in_real_vocabularies(name):
    tokenizer = AutoTokenizer.from_pretrained(name)
    module, _ = tiny.masked(vocab_size=len(tokenizer), pad_token_id=tokenizer.pad_token_id)
    model, seen = MaskedModel(module, tokenizer), []
    module.bert.embeddings.word_embeddings.register_forward_hook(
        lambda _, inputs, __: seen.extend(inputs[0][0].tolist())
    )
    fill(model, [request("un [MASK] e [SEP], un <mask> e </s> <s> <pad>")])
    special = [token for token in seen if token in tokenizer.all_special_ids]
    assert special == [tokenizer.cls_token_id, tokenizer.mask_token_id, tokenizer.sep_token_id]


def test_real_margins_match_the_reference(reference, tmp_path):
    results = pagella.run(
        "ironita",
        "google-bert/bert-base-multilingual-uncased",
        data=reference / "data/evalita/ironita/test_gold_ironita2018.xlsx",
        out=tmp_path,
        limit=20,
        dtype="float32",
    )
    expected = pandas.read_csv(reference / "expected/ironita.mbert.tsv", sep="\t", index_col="row")
    margins = [row["ironica"] - row["normale"] for row in results.items.logprobs]
    assert margins == pytest.approx(list(expected.margin[results.items.row]), abs=1e-3)


@pytest.fixture
def classify(tmp_path):
    """With multilingual BERT's vocabulary, in which two of the words start with `inc`."""
    tokenizer = AutoTokenizer.from_pretrained("google-bert/bert-base-multilingual-uncased")
    module, _ = tiny.masked(vocab_size=len(tokenizer), pad_token_id=tokenizer.pad_token_id)
    model = tiny.save(tmp_path / "model", module, tokenizer)
    (tmp_path / "texts.csv").write_text("text,label\nBravo davvero,0\nBoh,1\nChe dire,1\n")

    def run(*words, out="run", **options):
        options |= {"data": tmp_path / "texts.csv", "out": tmp_path / out}
        labels = [f"{n}={word}" for n, word in enumerate(words)]
        return pagella.run("classify", model, template="{text} È {mask}.", label=labels, **options)

    return run


def test_words_that_share_their_first_sub_token_are_scored_whole(classify):
    words = "incoraggiante", "incomprensibile"
    results, whole = classify(*words), classify(*words, out="whole", whole_word=True)
    assert list(results.items.logprobs) == list(whole.items.logprobs)
    assert all(len(set(row.values())) == 2 for row in results.items.logprobs)
    assert "whole_word:yes" in results.scores.signature[0].split("|")
    assert "always tie" not in repr(results)


def test_records_of_first_sub_tokens_that_tied_are_replaced(classify, monkeypatch, tmp_path):
    words = "incoraggiante", "incomprensibile"
    with monkeypatch.context() as patch:
        patch.setattr("pagella.task.plan.needs_whole_words", lambda *_: False)
        assert "always tie" in repr(classify(*words))
    classify(*words)
    stored = pagella.load(tmp_path / "run")
    assert [len(set(row.values())) for row in stored.items.logprobs] == [2, 2, 2]


def test_words_that_start_differently_keep_their_first_sub_tokens(classify):
    results = classify("incoraggiante", "noioso")
    whole = classify("incoraggiante", "noioso", out="whole", whole_word=True)
    assert "whole_word" not in results.scores.signature[0]
    assert list(results.items.logprobs) != list(whole.items.logprobs)


def test_words_that_the_vocabulary_spells_alike_are_refused(classify):
    with pytest.raises(InputError, match="share all their sub-tokens"):
        classify("però", "pero")
