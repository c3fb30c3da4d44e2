"""Scoring from text: the join, BOS, chat templates, special strings and the window."""

import json

import pandas
import pytest
import tiny

import pagella
from pagella.core.errors import InputError
from pagella.core.requests import Prompt, ScoreRequest
from pagella.models.encoding import Encoder
from pagella.models.local.causal import CausalModel

BOS, EOS, TURN = 0, 1, 2
THINKING = tiny.CHAT.replace("assistant\n", "assistant\n<think>\n")
NO_SYSTEM = "{% if messages[0].role == 'system' %}{{ raise_exception('no system') }}{% endif %}"
DROPS_SYSTEM = tiny.CHAT.replace("in messages", "in messages if m.role != 'system'")


@pytest.fixture(scope="module")
def model():
    return CausalModel(tiny.causal(), tiny.tokenizer())


def score(model, *questions):
    requests = {
        str(n): ScoreRequest(prompt, choices) for n, (prompt, choices) in enumerate(questions)
    }
    outputs = dict(model.score(requests))
    return [outputs[key] for key in requests]


def encode(prompt, *choices, window=2048, **tokenizer):
    return Encoder(tiny.tokenizer(**tokenizer), window).for_scoring(prompt, choices or ["A"])


def ids(text):
    return tiny.tokenizer().encode(text, add_special_tokens=False)


def text(tokens):
    return tiny.tokenizer().decode(tokens)


def test_an_option_follows_one_space(model):
    [scored] = score(model, (Prompt("RISPOSTA:"), ("A", "il cane")))
    context = [BOS, *ids("RISPOSTA:")]
    expected = [tiny.logprob(model.network.module, context, ids(c)) for c in (" A", " il cane")]
    assert scored.logprobs == pytest.approx(expected, abs=1e-4)
    assert (scored.tokens, scored.path, scored.truncated) == ((1, 2), "tree", False)


def test_a_token_that_spans_the_join_scores_all_options_from_before_it(model):
    assert len(ids(" Risposta")) == 1
    [scored] = score(model, (Prompt("Il Rispo", separator=""), ("sta", "!")))
    context = [BOS, *ids("Il")]
    expected = [
        tiny.logprob(model.network.module, context, ids(c)) for c in (" Risposta", " Rispo!")
    ]
    assert scored.logprobs == pytest.approx(expected, abs=1e-4)


def test_a_score_does_not_depend_on_its_neighbours(model):
    questions = [
        (Prompt("a b"), ("c d",)),
        (Prompt("a b c"), ("d",)),
        (Prompt("gatto " * 300), ("A",)),
    ]
    alone = [score(model, question)[0].logprobs[0] for question in questions]
    assert [scored.logprobs[0] for scored in score(model, *questions)] == pytest.approx(
        alone, abs=1e-4
    )
    assert alone[0] < alone[1]


def test_trailing_white_space_is_scored_with_the_continuation():
    encoded = encode(Prompt("Risposta:\n", separator=""))
    assert (text(encoded.tokens), text(encoded.continuations[0])) == ("<s>Risposta:", "\nA")


@pytest.mark.parametrize(
    ("tokenizer", "context"),
    [({}, [BOS]), ({"wrap": "$A"}, [BOS]), ({"wrap": "$A", "bos_token": None}, [EOS])],
)
def test_an_empty_context_is_bos_or_else_eos(tokenizer, context):
    encoded = encode(Prompt("", separator=""), "Il gatto", **tokenizer)
    assert (encoded.tokens, encoded.continuations) == (context, [ids("Il gatto")])


@pytest.mark.parametrize(
    ("wrap", "opening"), [("$A", []), ("<s> $A", [BOS]), ("<s> $A </s>", [BOS])]
)
def test_the_tokenizer_decides_on_bos_but_never_adds_eos(wrap, opening):
    encoded = encode(Prompt("Il gatto"), wrap=wrap, chat_template=None)
    assert (encoded.tokens, encoded.continuations) == (opening + ids("Il gatto"), [ids(" A")])


@pytest.mark.parametrize("template", [tiny.CHAT, tiny.CHAT.replace("{{ bos_token }}", "")])
def test_a_chat_has_one_bos_and_no_space_after_its_header(template):
    encoded = encode(Prompt("Ciao", chat=True), chat_template=template)
    whole = encoded.tokens + encoded.continuations[0]
    assert text(whole) == "<s><|turn|>user\nCiao</s>\n<|turn|>assistant\nA"


@pytest.mark.parametrize("template", [NO_SYSTEM + tiny.CHAT, DROPS_SYSTEM])
def test_a_template_without_a_system_turn_still_gets_its_words(template):
    prompt = Prompt("due", examples=(("uno", "1"),), system="Sii breve.", chat=True)
    assert "user\nSii breve.\n\nuno</s>" in encode(prompt, chat_template=template).context.text


def test_an_open_think_block_is_closed_before_options_are_scored():
    encoded = encode(Prompt("Ciao", chat=True), chat_template=THINKING)
    assert text(encoded.tokens + encoded.continuations[0]).endswith("<think>\n\n</think>\n\nA")


def test_thinking_and_a_missing_template_are_refused():
    with pytest.raises(InputError, match="--method written"):
        encode(Prompt("Ciao", chat=True, thinking=True))
    with pytest.raises(InputError, match="no chat template"):
        encode(Prompt("Ciao", chat=True), chat_template=None)


@pytest.mark.parametrize(("chat", "special"), [(False, [BOS]), (True, [BOS, TURN, EOS, TURN])])
def test_special_strings_in_an_item_stay_text(chat, special):
    words = "il </s> e <|turn|> con {x} e {{x}}"
    encoded = encode(Prompt(words, chat=chat), "<s>", "A")
    whole = encoded.tokens + encoded.continuations[0]
    assert [token for token in whole if token <= TURN] == special
    assert words in text(whole)
    assert text(whole).endswith("<s>")


@pytest.mark.parametrize(("chat", "window"), [(False, 32), (True, 64)])
def test_a_long_passage_loses_its_start_and_nothing_else(chat, window):
    passage = "Il gatto dorme" + " sul divano" * 50
    prompt = Prompt(f"TESTO: {passage} DOMANDA: cane", chat=chat, passage=(7, 7 + len(passage)))
    encoded = encode(prompt, "A", "la palla rossa", window=window)
    assert encoded.truncated
    assert window - 4 <= encoded.span <= window
    assert encoded.tokens[0] == BOS
    assert "TESTO: " in text(encoded.tokens)
    assert "sul divano DOMANDA: cane" in text(encoded.tokens)
    assert "gatto" not in encoded.context.text


def test_examples_are_given_up_before_the_passage():
    examples = (("Il gatto" + " dorme" * 30, "A"), ("Il cane", "B"))
    encoded = encode(Prompt("TESTO: palla", examples, passage=(7, 12)), window=32)
    assert (encoded.context.text, encoded.truncated) == ("Il cane B\n\nTESTO: palla ", True)


def test_a_question_that_cannot_fit_is_refused():
    with pytest.raises(InputError, match="does not fit in 16 tokens"):
        encode(Prompt("gatto " * 30), window=16)


def test_a_window_past_the_learned_positions_is_refused():
    with pytest.raises(InputError, match="2,048 positions"):
        CausalModel(tiny.causal("gpt2"), tiny.tokenizer(), max_length=4096)


def test_real_log_probabilities_match_lm_eval(reference, tmp_path):
    for name in ("invalsi_mate", "invalsi_ita"):
        lines = (reference / f"expected/{name}.lm-eval.jsonl").read_text().splitlines()
        expected = [json.loads(line) for line in lines[:8]]
        rows = pandas.read_csv(reference / f"data/exams/{name}.csv", dtype=str, na_filter=False)
        rows.iloc[[row["row"] - 1 for row in expected]].to_csv(tmp_path / "rows.csv", index=False)
        results = pagella.run(
            name.replace("_", "-"),
            "HuggingFaceTB/SmolLM2-135M-Instruct",
            data=tmp_path / "rows.csv",
            out=tmp_path / "run",
            dtype="float32",
        )
        assert list(results.items.logprobs) == [
            pytest.approx(row["logprobs"], abs=1e-3) for row in expected
        ]
