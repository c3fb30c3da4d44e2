"""What the start of a GGUF file says of its model.

The `gguf` package maps the whole file, and so cannot read the start of one that is on the Hub.
"""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pagella.core.errors import InputError

# The types of values, by their numbers: github.com/ggml-org/ggml/blob/master/docs/gguf.md
_NUMBERS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))
_STRING, _ARRAY = 8, 9
_LONGEST = 2**27  # bytes or entries of a value; a damaged length must not fill the memory
# The BPE vocabularies, which llama.cpp splits by the rule that the file names. Gemma 4's has its
# own rule, and SentencePiece and the others need none.
_SPLIT_BY_RULE = ("gpt2", "hybriddna", "whitespace")
HEADER_VERSION = 2  # raised when `read_header` comes to find or refuse more


@dataclass(frozen=True)
class Header:
    window: int
    chat_template: str
    bos_token: str
    eos_token: str
    endings: list[str]  # the other tokens that it lists as ending a reply


def read_header(read: Callable[[int], bytes], name: str) -> Header:
    try:
        fields = _Reader(read).fields()
    except (struct.error, KeyError, ValueError):
        raise InputError(f"{name} is not a GGUF file, or is damaged: download it again.") from None
    family, tokens = fields.get("general.architecture"), fields.get("tokenizer.ggml.tokens")
    window = fields.get(f"{family}.context_length")
    is_causal = fields.get(f"{family}.attention.causal", True) and not str(family).startswith("t5")
    if not (window and tokens and is_causal):
        raise InputError(
            f"{name} does not hold a whole causal language model: pass the model's main file, "
            "not an adapter, a projector or an encoder."
        )
    if fields.get("tokenizer.ggml.model") in _SPLIT_BY_RULE and not fields.get(
        "tokenizer.ggml.pre"
    ):
        raise InputError(
            f"{name} does not name its pre-tokenizer (tokenizer.ggml.pre), so llama.cpp would "
            "split text wrongly and degrade every score: download a newer file, convert the model "
            "again with convert_hf_to_gguf.py, or name it with gguf-new-metadata --pre-tokenizer."
        )

    def token(role: str) -> str:
        number = fields.get(f"tokenizer.ggml.{role}_token_id", -1)
        return str(tokens[number]) if 0 <= number < len(tokens) else ""

    template = fields.get("tokenizer.chat_template", "")
    return Header(window, template, token("bos"), token("eos"), [token("eot"), token("eom")])


class _Reader:
    def __init__(self, read: Callable[[int], bytes]) -> None:
        self._read = read

    def fields(self) -> dict[str, Any]:
        magic, version, _, count = struct.unpack("<4sIQQ", self._read(24))
        if magic != b"GGUF" or version not in (2, 3):
            raise ValueError(magic)
        return {self._value(_STRING): self._value(self._number("I")) for _ in range(count)}

    def _value(self, kind: int) -> Any:
        if kind == _STRING:
            [text] = self._numbers(self._length(), "s")
            return text.decode(errors="replace")
        if kind != _ARRAY:
            return self._number(_NUMBERS[kind])
        inner, count = self._number("I"), self._length()
        if inner in _NUMBERS:
            return self._numbers(count, _NUMBERS[inner])
        return [self._value(inner) for _ in range(count)]

    def _length(self) -> int:
        if (length := int(self._number("Q"))) > _LONGEST:
            raise ValueError(length)
        return length

    def _number(self, code: str) -> Any:
        return self._numbers(1, code)[0]

    def _numbers(self, count: int, code: str) -> tuple[Any, ...]:
        layout = f"<{count}{code}"
        return struct.unpack(layout, self._read(struct.calcsize(layout)))
