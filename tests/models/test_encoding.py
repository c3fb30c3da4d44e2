"""A prompt is tokenised once for all its options, and gets the tokens of each whole text."""

from functools import cache
from unittest.mock import patch

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from models import vocabularies

from pagella.core.requests import Prompt
from pagella.models import encoding
from pagella.models.encoding import Encoder

SENTENCE = "Il gatto dorme sul divano e il cane corre nel prato con la palla rossa. "
FRAGMENTS = [
    SENTENCE,
    SENTENCE * 3,
    "Risposta:",
    "il cane",
    "gat",
    "to",
    "A",
    "l'età",
    "e",
    "\u0300",
]
FRAGMENTS += [" ", "  ", "\n", "\n\n", "...", "0", "1000", "a", "aaa", "😀", "</s>", "<|tu", "rn|>"]
FRAGMENTS += [character * 151 for character in "0a \n"]
texts = st.lists(st.sampled_from(FRAGMENTS), max_size=7).map("".join)


class WholeTexts(Encoder):
    def _extensions(self, texts, special=False):
        return self._tokens(texts, special)


@cache
def encoders(kind):
    return [make(vocabularies.tokenizer(kind), 10**6) for make in (Encoder, WholeTexts)]


@pytest.mark.parametrize("kind", vocabularies.KINDS)
@settings(max_examples=80)
@given(
    text=texts,
    reply_start=st.just("") | texts,
    options=st.lists(texts.filter(bool), min_size=1, max_size=3),
    chat=st.booleans(),
    lm_eval=st.booleans(),
    tail=st.sampled_from([encoding._TAIL, 20]),
)
def test_tokens_are_those_of_the_whole_texts(kind, text, reply_start, options, chat, lm_eval, tail):
    # transformers cannot keep a special token as text if it is also one of Unigram's pieces.
    assume(not (kind == "unigram" and chat and "<" in "".join([text, reply_start, *options])))
    prompt = Prompt(SENTENCE * 3 + text, reply_start=reply_start, chat=chat, lm_eval=lm_eval)
    with patch.object(encoding, "_TAIL", tail):
        ours, whole = (encoder.for_scoring(prompt, options) for encoder in encoders(kind))
    assert ours == whole


@pytest.mark.parametrize("chat", [False, True])
@pytest.mark.parametrize("kind", ["gpt2", "llama3", "llama2", "gemma"])
def test_the_shots_are_tokenised_once(kind, chat):
    encoder = encoders(kind)[0]
    prompt = Prompt(SENTENCE * 5, ((SENTENCE * 8, "A"),) * 5, chat=chat)
    with patch.object(encoding, "text_tokens", wraps=encoding.text_tokens) as tokenise:
        text = encoder.for_scoring(prompt, "ABCD").context.text
    characters = sum(len(text) for call in tokenise.call_args_list for text in call.args[1])
    assert len(text) < characters < 1.2 * len(text)
