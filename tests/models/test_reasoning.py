"""Models that think: their marks, their templates and their budgets."""

import json

import pytest
import tiny
from samples import EXAM as SAMPLE

import pagella
from pagella.core.replies import has_thought, spoken
from pagella.core.requests import Decoding, Generated, Prompt
from pagella.models.encoding import Encoder
from pagella.models.local.generation import reply


def chat(ending="", opening=""):
    """The tests' template, with more after the model's header, and before the first turn."""
    return opening + tiny.CHAT.replace(
        "assistant\n{% endif %}", f"assistant\n{ending}{{% endif %}}"
    )


OFF = "{% if enable_thinking is defined and not enable_thinking %}"
ON = "{% if enable_thinking is defined and enable_thinking %}"
# Each behaves as the family's own does: (template, thinks by default, what precedes an answer).
TEMPLATES = {
    "qwen3": (chat(OFF + "<think>\n\n</think>\n\n{% endif %}"), True, "<think>\n\n</think>\n\n"),
    "qwen3.5": (
        chat(OFF + "<think>\n\n</think>\n\n{% else %}<think>\n{% endif %}"),
        True,
        "<think>\n\n</think>\n\n",
    ),
    "r1": (chat("<think>\n"), True, "<think>\n\n</think>\n\n"),
    "qwen3 instruct": (chat("{# drops </think> from earlier turns #}"), False, "assistant\n"),
    "magistral": (chat("", "Pensa in [THINK]...[/THINK]."), True, "assistant\n[THINK][/THINK]"),
    "gpt-oss": (
        "{% for m in messages %}<|start|>{{ m.role }}<|message|>{{ m.content }}<|end|>"
        "{% endfor %}<|start|>assistant",
        True,
        "<|start|>assistant<|channel|>final<|message|>",
    ),
    "gemma4": (
        chat(
            ON + "{% else %}<|channel>thought\n<channel|>{% endif %}", ON + "<|think|>{% endif %}"
        ),
        False,
        "assistant\n<|channel>thought\n<channel|>",
    ),
    "seed": (chat("", "<seed:bos>"), True, "assistant\n<seed:think></seed:think>"),
    "command reasoning": (
        chat(
            "<|START_THINKING|>{% if reasoning is defined and not reasoning %}<|END_THINKING|>"
            "{% endif %}{# answers follow <|START_RESPONSE|> #}"
        ),
        True,
        "<|START_THINKING|><|END_THINKING|><|START_RESPONSE|>",
    ),
    "command": (chat("{# answers follow <|START_RESPONSE|> #}"), False, "\n<|START_RESPONSE|>"),
    "none": (tiny.CHAT, False, "assistant\n"),
}
ANALYSIS, FINAL = "<|channel|>analysis<|message|>", "<|channel|>final<|message|>"
REPLIES = [
    f"{ANALYSIS}forse A<|end|><|start|>assistant{FINAL}B",
    f"{ANALYSIS}forse A<|end|><|start|>assistant{FINAL}B<|return|>",
    f"forse A<|end|><|start|>assistant{FINAL}B",
    f"{ANALYSIS}A<|end|><|channel|>commentary<|message|>C<|end|><|start|>assistant{FINAL}B<|end|>",
    "analysisForse A.assistantfinalB",
    "<|channel>thought\nforse A<channel|>B",
    "<seed:think>forse A</seed:think>B",
    "<|START_THINKING|>forse A<|END_THINKING|><|START_RESPONSE|>B<|END_RESPONSE|>",
    "forse A<|END_THINKING|><|START_TEXT|>B<|END_TEXT|>",
    "<|inner_prefix|>forse A<|inner_suffix|>B",
    "[THINK]forse A[/THINK]B",
    "<think>forse A</think>B",
]


def encoder(family):
    return Encoder(tiny.tokenizer(chat_template=TEMPLATES[family][0]), 2048)


@pytest.mark.parametrize("text", REPLIES)
def test_only_what_follows_a_thought_is_spoken(text):
    assert (spoken(Generated("", text)), has_thought(Generated("", text))) == ("B", True)


@pytest.mark.parametrize(
    "text",
    [
        f"{ANALYSIS}Risposta: A",
        "<|channel|>anal",
        "<|channel>thought\nA",
        "<seed:think>A",
        "analysisA",
    ],
)
def test_a_thought_that_was_cut_off_says_nothing(text):
    assert spoken(Generated("", text, cut_off=True)) == ""


@pytest.mark.parametrize("text", ["analysis of B", f"{FINAL}B<|return|>", "<think>\n\n</think>B"])
def test_marks_alone_are_no_thought(text):
    assert spoken(Generated("", text)).endswith("B")
    assert not has_thought(Generated("", text))


def test_imported_replies_are_read_after_their_thoughts(tmp_path):
    (tmp_path / "exam.csv").write_text(
        "domanda,A,B,C,risposta\n" + "Quale?,x,y,z,B\n" * len(REPLIES)
    )
    (tmp_path / "r.jsonl").write_text("".join(json.dumps({"response": r}) + "\n" for r in REPLIES))
    results = pagella.score("exam", tmp_path / "r.jsonl", data=tmp_path / "exam.csv", out=tmp_path)
    assert list(results.items.prediction) == ["B"] * len(REPLIES)


@pytest.mark.parametrize("family", TEMPLATES)
def test_options_and_first_words_stand_where_the_answer_does(family):
    _, thinks, before = TEMPLATES[family]
    encoding = encoder(family)
    assert encoding.template.thinks == thinks
    assert encoding.for_scoring(Prompt("Ciao", chat=True), ["A"]).context.text.endswith(before)
    started = Prompt("Ciao", chat=True, thinking=False, reply_start="Dunque")
    assert encoding.for_writing(started, 8).context.text.endswith(before + "Dunque")


@pytest.mark.parametrize("family", [name for name, case in TEMPLATES.items() if case[1]])
def test_first_words_never_take_the_place_of_a_thought(family):
    encoding = encoder(family)
    context = encoding.for_writing(Prompt("Ciao", chat=True, reply_start="Dunque"), 8).context
    assert context.text == encoding.template.apply(Prompt("Ciao\n\nDunque"))
    assert context.starts_thinking == (family in ("qwen3.5", "r1", "command reasoning"))


def saved(folder, family, window):
    vocabulary = tiny.tokenizer(chat_template=TEMPLATES[family][0])
    return tiny.save(folder / "model", tiny.causal(max_position_embeddings=window), vocabulary)


@pytest.fixture
def dictate(monkeypatch):
    """Every reply is this text, whatever the random weights would write."""

    def to_say(text):
        def add(self, _):
            self.tokens, self.ended = self.tokenizer.encode(text, add_special_tokens=False), True

        monkeypatch.setattr(reply.Reply, "add", add)

    return to_say


@pytest.mark.parametrize(
    ("family", "window", "text", "budget"),
    [
        ("qwen3", 32768, "<think>forse A</think>Risposta: B", 4096),
        ("qwen3.5", 32768, "forse A</think>Risposta: B", 4096),
        ("gpt-oss", 2048, f"{ANALYSIS}Risposta: A<|end|><|start|>assistant{FINAL}B", 1024),
    ],
)
def test_a_thinker_gets_a_budget_that_fits_and_the_card_says_so(
    tmp_path, dictate, family, window, text, budget
):
    dictate(text)
    (tmp_path / "exam.csv").write_text("domanda,A,B,C,risposta\nQuale?,x,y,z,B\n")
    model = saved(tmp_path, family, window)
    results = pagella.run("exam", model, data=tmp_path / "exam.csv", out=tmp_path, method="written")
    assert list(results.items.correct) == [True]
    assert {f"max_tokens:{budget}", "thinking:yes"} <= set(results.scores.signature[0].split("|"))
    assert f"thought first in 1 of 1 replies, within {budget:,} tokens" in repr(results)


def test_no_thinking_keeps_the_short_budget(tmp_path, dictate):
    dictate("B")
    options = {"method": "written", "thinking": False, "limit": 1}
    results = pagella.run(
        "exam", saved(tmp_path, "qwen3", 32768), data=SAMPLE, out=tmp_path, **options
    )
    assert "max_tokens:768" in results.scores.signature[0]
    assert results.items.prompt[0].endswith("</think>\n\n")


def test_a_thought_is_never_the_sentence(tmp_path, dictate):
    dictate(f"{ANALYSIS}Servono due verbi.<|end|><|start|>assistant{FINAL}Il gatto dorme.")
    options = {"properties": "VERB", "values": "1", "samples": 1, "shots": 0, "parser": "none"}
    results = pagella.run("constraints", saved(tmp_path, "gpt-oss", 8192), out=tmp_path, **options)
    assert list(results.items.sentence) == ["Il gatto dorme."]
    assert "max_tokens:2048" in results.scores.signature[0]


def test_a_stop_string_waits_for_the_final_channel():
    encoding = encoder("gpt-oss")
    request = reply.GenerateRequest(Prompt("A", chat=True), Decoding(200, stop=("\n",)))
    encoded = encoding.for_writing(request.prompt, 200)
    written = reply.Reply("", request, encoded, encoding.tokenizer, frozenset(), encoded.tokens)
    text = f"{ANALYSIS}a\nb<|end|><|start|>assistant{FINAL}B\nAltro"
    for token in encoding.tokenizer.encode(text, add_special_tokens=False):
        if not written.finished:
            written.add(token)
    assert spoken(written.output("tree")) == "B"
