"""A reply ends at the very token at which its whole text first has a stop, for far less work."""

from unittest.mock import patch

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from models import vocabularies

from pagella.core.replies import MARKS, stop_position
from pagella.models.local.generation import stops
from pagella.models.local.generation.stops import StopWatcher

END = "<|fine|>"
STOPS = ["\n", "\n\n", " gatto", "Domanda:", "è\n", "😀", ". "]
FRAGMENTS = [*STOPS, END, " ", "Il cane corre", "perché", "😀😀", "Dom", "anda:", "la palla " * 30]
FRAGMENTS += ["<think>", "</think>", "<response>", "</response>", "<|end|>", "analysisF"]
FRAGMENTS += ["<|channel|>", "final<|message|>", "assistantfinal"]
UNKNOWN = 5000


def tokens_of(tokenizer, parts):
    """A number is a token by itself, which may be half a character or spell nothing."""
    encoded = (
        [part] if isinstance(part, int) else tokenizer.encode(part, add_special_tokens=False)
        for part in parts
    )
    return [token for tokens in encoded for token in tokens]


@pytest.mark.parametrize("kind", vocabularies.KINDS)
@settings(max_examples=60)
@given(
    parts=st.lists(st.sampled_from([*FRAGMENTS, UNKNOWN]) | st.integers(0, 460), max_size=14),
    stop=st.lists(st.sampled_from(STOPS), max_size=2).map(tuple),
    thinking=st.booleans(),
    end=st.sampled_from([None, END]),
)
@example(parts=["a😀\n"], stop=("\n",), thinking=False, end=None)
@example(parts=["a\n", *[UNKNOWN] * 9, "\n"], stop=("\n\n",), thinking=False, end=None)
@example(parts=["a\n</think>", "la palla " * 30, "\n"], stop=("\n",), thinking=True, end=None)
def test_it_ends_where_decoding_the_whole_reply_would(kind, parts, stop, thinking, end):
    tokenizer = vocabularies.tokenizer(kind)
    watcher, tokens = StopWatcher(tokenizer, stop, thinking, end), tokens_of(tokenizer, parts)
    for count, token in enumerate(tokens, 1):
        text = tokenizer.decode(tokens[:count], clean_up_tokenization_spaces=False)
        ended = stop_position(text, stop, thinking, end) is not None
        assert watcher.ends_with(token) == ended
        if ended:
            break


@pytest.mark.parametrize("line", ["Il gatto dorme. ", "Il gatto dorme sul divano, perché?\n\n"])
def test_the_tokens_decoded_for_a_step_do_not_grow_with_the_reply(line):
    """The second is a thought that is full of the stop string."""
    tokenizer = vocabularies.tokenizer("gpt2")
    tokens = tokens_of(tokenizer, [line] * 1000)[:4096]
    watcher = StopWatcher(tokenizer, ("\n\n", "Domanda:"), "\n" in line, None)
    decode, decoded = tokenizer.decode, []

    def counted(tokens, **options):
        decoded.append(len(tokens))
        return decode(tokens, **options)

    with patch.object(tokenizer, "decode", counted):
        assert not any(map(watcher.ends_with, tokens))
    assert max(decoded) < 100 and sum(decoded) < 25 * 4096  # and not 2,048 a step


def test_every_closing_mark_is_within_reach():
    marks = [mark for marks in MARKS.values() for mark in (marks.closing, marks.answer)]
    marks.append("<|channel|>final <|constrain|>json<|message|>")
    assert max(len(mark.encode()) for mark in marks) < stops._LONGEST_MARK
