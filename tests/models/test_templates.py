"""Chat templates, each written here to behave as a family's own does."""

import pytest
import tiny

from pagella.core.replies import has_thought, spoken
from pagella.core.requests import Generated, Prompt
from pagella.models.encoding import Encoder
from pagella.models.traits import TokenizerTraits


def chat(user, reply, header, opening=""):
    """`user` and `reply` have a star where the turn's text goes."""
    user, reply = (turn.replace("*", "{{ m.content }}") for turn in (user, reply))
    turns = f"{{% if m.role == 'assistant' %}}{reply}{{% else %}}{user}{{% endif %}}"
    source = f"{opening}{{% for m in messages %}}{turns}{{% endfor %}}"
    source += f"{{% if add_generation_prompt %}}{header}{{% endif %}}"
    return source.replace("\n", "{{ '\\n' }}")  # Jinja drops a line break after a tag


def switched(on, off, test="enable_thinking is not false"):
    return f"{{% if {test} %}}{on}{{% else %}}{off}{{% endif %}}"


EFFORT = "reasoning_effort == 'high'"
R1, R1_END = "<\uff5cAssistant\uff5c>", "<\uff5cend\u2581of\u2581sentence\uff5c>"
KIMI = "<|open|>think<|sep|>", "<|close|>think<|sep|>", "<|open|>response<|sep|>"
APRIEL = "Here are my reasoning steps:\n"
COMMAND = "<|START_THINKING|><|END_THINKING|>"
FINAL = "<|channel|>final<|message|>"
# name: (template, family, thinks by default, what follows the question up to the answer, ending)
TEMPLATES = {
    "phi-3": (
        chat("<|user|>\n*<|end|>\n", "<|assistant|>\n*<|end|>\n", "<|assistant|>\n"),
        *(None, False, "<|end|>\n<|assistant|>\n", "<|end|>"),
    ),
    "functionary": (
        chat("<u>*<|eot_id|>", "<a>>>>all\n*<|eot_id|>", "<a>>>>"),
        *(None, False, "<|eot_id|><a>>>>all\n", "<|eot_id|>"),
    ),
    "gpt-oss": (
        chat(
            "<|start|>user<|message|>*<|end|>",
            f"<|start|>assistant{FINAL}*" + switched("<|return|>", "<|end|>", "loop.last"),
            "<|start|>assistant",
        ),
        *("gpt-oss", True, f"<|end|><|start|>assistant{FINAL}", "<|return|>"),
    ),
    "muse": (
        chat(
            "<|start|>user<|message|>*<|eot|>",
            "<|start|>assistant to=user<|message|>*<|eot|>",
            "<|start|>assistant{# a thought goes to=self<|message|> #}",
        ),
        *("muse", True, "<|eot|><|start|>assistant to=user<|message|>", "<|eot|>"),
    ),
    "solar": (
        chat(
            "<|begin|>user<|content|>*<|end|>",
            "<|begin|>assistant<|content|>*<|end|>",
            "<|begin|>assistant{# or <|begin|>assistant<|think|> #}",
        ),
        *("solar", True, "<|end|><|begin|>assistant<|content|>", None),
    ),
    "inkling": (
        chat(
            "<|message_user|><|content_text|>*<|end_message|>",
            "<|message_model|><|content_text|>*<|end_message|><|content_model_end_sampling|>",
            "{# no header, and a thought follows <|content_thinking|> #}",
        ),
        *("inkling", True, "<|end_message|><|message_model|><|content_text|>"),
        "<|content_model_end_sampling|>",
    ),
    "kimi k2 thinking": (
        chat("<u>*<|im_end|>", "<a><think></think>*<|im_end|>", "<a>"),
        *("think", True, "<|im_end|><a><think></think>", "<|im_end|>"),
    ),
    "kimi k3": (
        chat(
            "<u>*",
            f"<a>{KIMI[2]}*<|close|>response<|sep|><|close|>message<|sep|><|end_of_msg|>",
            "<a>" + switched(KIMI[0], KIMI[2], "thinking is not false"),
        ),
        *("kimi", True, f"<a>{KIMI[2]}", "<|end_of_msg|>"),
    ),
    "apriel": (
        chat("<u>*", "<a>*\n<|end|>", f"<a>{APRIEL}", "Poi scrivi [BEGIN FINAL RESPONSE]."),
        *("apriel", True, f"<a>{APRIEL}\n[BEGIN FINAL RESPONSE]\n", "<|end|>"),
    ),
    "command r7b": (
        chat(
            "<u>*",
            "<a><|START_RESPONSE|>*<|END_RESPONSE|><|END_OF_TURN_TOKEN|>",
            "<a>" + switched("", COMMAND, "enable_thinking"),
        ),
        *("command", False, f"<a>{COMMAND}<|START_RESPONSE|>", "<|END_OF_TURN_TOKEN|>"),
    ),
    "glm 4.6": (
        chat("<|user|>*", "<a>\n<think></think>\n*", "<a>" + switched("", "\n<think></think>")),
        *("think", True, "<a>\n<think></think>\n", "<|user|>"),
    ),
    "glm 5.3": (
        chat("<|user|>*", "<a><think></think>*", "<a><think>"),
        *("think", True, "<a><think></think>", "<|user|>"),
    ),
    "laguna": (
        chat(
            "<u>*",
            "<a></think>\n*\n</assistant>",
            "<a>" + switched("<think>", "</think>", "enable_thinking"),
        ),
        *("think", False, "<a></think>\n", "</assistant>"),
    ),
    "minimax m3": (
        chat("<u>*[e~[", "ai\n</mm:think>*[e~[", "ai\n", "Puoi pensare dopo <mm:think>."),
        *("minimax", True, "[e~[ai\n</mm:think>", "[e~["),
    ),
    "k2 horizon": (
        chat("<u>*", "<a><ifm|think>\n</ifm|think>*<|ifm|im_end|>", "<a><ifm|think>\n"),
        *("k2", True, "<a><ifm|think>\n</ifm|think>", "<|ifm|im_end|>"),
    ),
    "hunyuan": (
        chat(
            "<u>*",
            "<a>*<eos>",
            "<a><think:opensource>" + switched("", "</think:opensource>", EFFORT),
        ),
        *("hunyuan", False, "<a><think:opensource></think:opensource>", "<eos>"),
    ),
    "mistral medium": (
        chat("[INST]*[/INST]", "*</s>", "{# [THINK] #}", switched("high", "none", EFFORT)),
        *("mistral", False, "[/INST]", "</s>"),
    ),
    "r1 0528": (
        chat("<u>*", f"{R1}*{R1_END}{{# less all before </think> #}}", R1),
        *("r1", True, f"{R1}<think>\n\n</think>\n\n", R1_END),
    ),
    "deepseek v3": (chat("<u>*", f"{R1}*{R1_END}", R1), None, False, R1, R1_END),
    "deepseek v3.1": (
        chat("<u>*", f"{R1}</think>*{R1_END}", R1 + switched("<think>", "</think>", "thinking")),
        *("think", False, f"{R1}</think>", R1_END),
    ),
}


def tokenizer(name):
    return tiny.tokenizer(chat_template=TEMPLATES[name][0])


def written(name, **parts):
    return Encoder(tokenizer(name), 2048).for_writing(Prompt("Ciao", chat=True, **parts), 8).context


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_template_shows_its_reasoning_and_where_the_answer_starts(name):
    _, family, thinks, before, _ = TEMPLATES[name]
    encoder = Encoder(tokenizer(name), 2048)
    assert (encoder.template.family, encoder.template.thinks) == (family, thinks)
    scored = encoder.for_scoring(Prompt("Ciao", chat=True), ["A"]).context
    assert scored.text.partition("Ciao")[2] == before
    assert written(name, thinking=False).text == scored.text


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_template_shows_its_end_of_turn(name):
    assert Encoder(tokenizer(name), 2048).template.end_of_turn == TEMPLATES[name][-1]


@pytest.mark.parametrize("name", ["kimi k3", "apriel", "k2 horizon", "hunyuan", "glm 5.3"])
def test_a_thought_that_the_template_opens_is_known_to_be_open(name):
    assert written(name, thinking=True).starts_thinking


def test_thinking_asks_for_an_effort_where_that_is_the_only_switch():
    assert written("mistral medium", thinking=True).text.startswith("high")
    assert written("mistral medium").text.startswith("none")


@pytest.mark.parametrize(
    ("name", "treatment"),
    [
        ("phi-3", {}),
        ("gpt-oss", {"reasoning": "gpt-oss"}),
        ("deepseek v3.1", {"reasoning": "think"}),
        ("glm 4.6", {"reasoning": "think", "gap": "template"}),
        ("functionary", {"gap": "template"}),
        ("mistral medium", {"reasoning": "mistral", "switch": "effort"}),
    ],
)
def test_an_identity_names_only_what_is_done_for_its_model(name, treatment):
    assert TokenizerTraits.of(tokenizer(name)).treatment() == treatment


@pytest.mark.parametrize(
    ("thought", "answer"),
    [
        (" to=self<|message|>A", "<|eom|><|start|>assistant to=user<|message|>B"),
        ("<|think|>A", "<|end|><|begin|>assistant<|content|>B<|end|>"),
        (
            "<|content_thinking|>A",
            "<|end_message|><|message_model|><|content_text|>B<|end_message|>",
        ),
        (f"{KIMI[0]}A", f"{KIMI[1]}{KIMI[2]}B<|close|>response<|sep|><|close|>message<|sep|>"),
        ("<mm:think>A", "</mm:think>B"),
        ("<think:opensource>A", "</think:opensource>B"),
        ("<ifm|think>\nA", "</ifm|think>B"),
        ("<think>A", "</think><response>B</response>"),
    ],
)
def test_only_the_answer_is_spoken(thought, answer):
    whole = Generated("", thought + answer)
    assert (spoken(whole), has_thought(whole)) == ("B", True)
    assert not spoken(Generated("", thought, cut_off=True)).strip()


def test_apriels_plain_words_open_no_thought_in_another_models_reply():
    assert spoken(Generated("", f"{APRIEL}A[BEGIN FINAL RESPONSE]B[END FINAL RESPONSE]")) == "B"
    assert spoken(Generated("", f"{APRIEL}B")) == f"{APRIEL}B"
