"""Tokenizers and chat templates as models really ship them."""

import base64
import io
import json
from datetime import date

import pytest
import sentencepiece
import tiny
import torch
import transformers
from samples import EXAM as SAMPLE
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers

import pagella
from pagella.core.errors import InputError
from pagella.core.requests import FillRequest, Prompt, ScoreRequest
from pagella.models.encoding import Encoder
from pagella.models.opening import open_model

REQUESTS = {"1": ScoreRequest(Prompt("Il gatto"), ("dorme",))}
BOS = 0


def logprob(model):
    return dict(model.answer(REQUESTS))["1"].logprobs[0]


def ids(text):
    return tiny.tokenizer().encode(text, add_special_tokens=False)


@pytest.mark.parametrize(
    ("wrap", "options", "opening", "signed"),
    [
        ("$A", {}, [BOS], "bos:yes"),  # as Gemma 4
        ("$A", {"bos": False}, [], "bos:no"),
        ("<s> $A", {}, [BOS], None),
        ("<s> $A", {"bos": False}, [], "bos:no"),
    ],
)
def test_a_bos_that_only_the_template_has_opens_plain_text(
    tmp_path, wrap, options, opening, signed
):
    module = tiny.causal()
    folder = tiny.save(tmp_path / "model", module, tiny.tokenizer(wrap))
    expected = tiny.logprob(module, opening + ids("Il gatto"), ids(" dorme"))
    assert logprob(open_model(folder, options)) == pytest.approx(expected, abs=1e-4)
    results = pagella.run("exam", folder, data=SAMPLE, limit=1, out=tmp_path / "run", **options)
    parts = [part for part in results.scores.signature[0].split("|") if part.startswith("bos:")]
    assert parts == ([signed] if signed else [])


def test_a_bos_that_opens_every_turn_is_no_sign():
    """As in SmolLM2, whose scores would otherwise leave lm-eval's."""
    vocabulary = tiny.tokenizer(
        "$A", tiny.CHAT.replace("{{ bos_token }}", ""), bos_token="<|turn|>"
    )
    assert Encoder(vocabulary, 99).opening == []
    assert Encoder(vocabulary, 99, bos=True).opening == [2]
    with pytest.raises(InputError, match="no BOS token"):
        Encoder(tiny.tokenizer("$A", bos_token=None), 99, bos=True)


@pytest.mark.parametrize("text", ["Ciao", "un </s> nel testo"])
def test_a_template_gets_the_same_date_on_any_day(tmp_path, text):
    vocabulary = tiny.tokenizer(chat_template="{{ strftime_now('%d %b %Y') }}" + tiny.CHAT)
    encoded = Encoder(vocabulary, 999).for_scoring(Prompt(text, chat=True), ["A"])
    assert "01 Jan 2026" in vocabulary.decode(encoded.tokens)
    assert date.today() != date(2026, 1, 1)
    assert open_model(tiny.save(tmp_path, tiny.causal(), vocabulary), {}).identity["date"]


SPACED = (  # as in SmolVLM, DeepSeek and Llama 2, the header lacks the space before a reply
    "{% for m in messages %}{{ m.role }}: {{ m.content }}</s>{% endfor %}"
    "{% if add_generation_prompt %}assistant:{% endif %}"
)


@pytest.mark.parametrize("template", [SPACED, tiny.CHAT])
@pytest.mark.parametrize("started", ["", "Il gatto "])
def test_an_option_has_the_tokens_that_the_template_gives_a_reply(template, started):
    vocabulary = tiny.tokenizer("$A", template)
    turns = [
        {"role": "user", "content": "Ciao"},
        {"role": "assistant", "content": started + "dorme"},
    ]
    whole = vocabulary.apply_chat_template(turns, tokenize=False)
    prompt = Prompt("Ciao", reply_start=started, chat=True)
    encoded = Encoder(vocabulary, 99).for_scoring(prompt, ["dorme"])
    assert encoded.tokens + encoded.continuations[0] == ids(whole.rpartition("</s>")[0])


def test_the_space_before_a_reply_is_left_to_a_writer_and_out_under_lm_evals_rules(tmp_path):
    vocabulary = tiny.tokenizer("$A", SPACED)
    encoder, header = Encoder(vocabulary, 99), "user: Ciao</s>assistant:"
    assert encoder.for_writing(Prompt("Ciao", chat=True), 5).tokens == ids(header)
    theirs = encoder.for_scoring(Prompt("Ciao", chat=True, lm_eval=True), ["dorme"])
    assert theirs.tokens + theirs.continuations[0] == ids(header + "dorme")
    assert open_model(tiny.save(tmp_path, tiny.causal(), vocabulary), {}).identity["gap"] == "space"


def test_only_a_model_that_a_fix_touches_has_another_identity(tmp_path):
    """Records are keyed by it, so those of the released version are reused just where they hold."""
    released = {
        "name",
        "origin",
        "revision",
        "base",
        "dtype",
        "quantize",
        "tokenizer",
        "max_length",
    }
    folder = tiny.save(tmp_path / "usual", tiny.causal())
    assert open_model(folder, {"dtype": "float32"}).identity.keys() == released
    assert open_model(folder, {"dtype": "bfloat16"}).identity.keys() - released == {"attention"}
    thinker = tiny.tokenizer(chat_template=tiny.CHAT + "<think>\n")
    folder = tiny.save(tmp_path / "thinker", tiny.causal(), thinker)
    assert open_model(folder, {"dtype": "float32"}).identity.keys() - released == {"reasoning"}


def old_mistral(folder, pre_tokenizer, alphabet):
    """Large, and saved by transformers 4, which is when transformers suspects its pattern."""
    words = [*alphabet, "12", *(f"w{n}" for n in range(100_000))]
    backend = Tokenizer(models.BPE({word: n for n, word in enumerate(words)}, [("1", "2")]))
    backend.pre_tokenizer, backend.decoder = pre_tokenizer, decoders.ByteLevel()
    vocabulary = transformers.PreTrainedTokenizerFast(tokenizer_object=backend)
    tiny.save(folder, tiny.causal("mistral"), vocabulary)
    config = json.loads((folder / "config.json").read_text()) | {"transformers_version": "4.50.0"}
    (folder / "config.json").write_text(json.dumps(config))
    return open_model(folder, {})


def test_mistrals_own_split_replaces_the_one_it_was_published_with(tmp_path):
    llamas = pre_tokenizers.Split(Regex(r" ?\p{L}+|\p{N}{1,3}|\s+"), "isolated")
    to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    model = old_mistral(tmp_path, pre_tokenizers.Sequence([llamas, to_bytes]), to_bytes.alphabet())
    assert model.tokenizer.tokenize("12") == ["1", "2"]  # Tekken takes each digit alone
    assert model.identity["split"] == "mistral"


def test_another_vocabulary_on_mistrals_architecture_is_left_alone(tmp_path):
    model = old_mistral(tmp_path, pre_tokenizers.Metaspace(), "▁a12")
    assert model.tokenizer.tokenize("a 12") == ["▁", "a", "▁", "12"]
    assert "split" not in model.identity


def sentencepiece_model(path, **options):
    written = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(tiny.CORPUS),
        model_writer=written,
        vocab_size=70,
        hard_vocab_limit=False,
        minloglevel=2,
        **options,
    )
    path.write_bytes(written.getvalue())
    return sentencepiece.SentencePieceProcessor(str(path))


def test_a_folder_with_only_umbertos_tokenizer_file(tmp_path):
    tiny.masked("camembert", pad_token_id=1)[0].save_pretrained(tmp_path)
    pieces = sentencepiece_model(tmp_path / "sentencepiece.bpe.model")
    request = FillRequest(("Il gatto", "."), mask=1, text=0, words=("dorme",))
    filled = dict(open_model(tmp_path, {}).answer({"1": request}))["1"]
    assert filled.subtokens == (tuple(pieces.encode("dorme", out_type=str)),)


def test_a_folder_with_only_t5s_tokenizer_file(tmp_path):
    tiny.encoder_decoder()[0].save_pretrained(tmp_path)
    pieces = sentencepiece_model(tmp_path / "spiece.model", pad_id=0, eos_id=1, unk_id=2, bos_id=-1)
    scored = dict(open_model(tmp_path, {}).answer(REQUESTS))["1"]
    assert scored.tokens == (len(pieces.encode("dorme")),)


def test_a_folder_with_only_tekken_beside_mistral_common(tmp_path):
    common = pytest.importorskip("mistral_common.tokens.tokenizers.tekken")
    module = tiny.causal("mistral")
    module.save_pretrained(tmp_path)
    tokens = [*(bytes([n]) for n in range(256)), b"Il", b" d", b"or"]
    tekken = {
        "config": {
            "pattern": r" ?\p{L}+|\p{N}|\s+|.",
            "num_vocab_tokens": len(tokens),
            "default_vocab_size": len(tokens) + 100,
            "default_num_special_tokens": 100,
            "version": "v3",
        },
        "vocab": [
            {"rank": n, "token_bytes": base64.b64encode(token).decode(), "token_str": None}
            for n, token in enumerate(tokens)
        ],
    }
    (tmp_path / "tekken.json").write_text(json.dumps(tekken))
    official = common.Tekkenizer.from_file(tmp_path / "tekken.json")
    expected = tiny.logprob(
        module,
        official.encode("Il gatto", bos=True, eos=False),
        official.encode(" dorme", False, False),
    )
    assert logprob(open_model(tmp_path, {})) == pytest.approx(expected, abs=1e-4)


def test_a_tokenizer_that_transformers_makes_up_is_refused(tmp_path):
    tiny.causal("qwen2").to(torch.float32).save_pretrained(tmp_path)
    (tmp_path / "tokenizer_config.json").write_text("{}")
    with pytest.raises(InputError, match="has no tokenizer: name one with --tokenizer"):
        open_model(tmp_path, {}).prepare()
