"""Reading the metadata at the start of a GGUF file.

The `gguf` package maps the whole file, and so cannot read the start of one that is on the Hub.
"""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pagella.core.errors import InputError

# The types of values, by their numbers: github.com/ggml-org/ggml/blob/master/docs/gguf.md
_NUMBERS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))
_UINT32, _STRING, _ARRAY, _UINT64 = 4, 8, 9, 10
_MAX_LENGTH = 2**27  # bytes or entries of a value; a damaged length must not fill the memory
# The BPE vocabularies, which llama.cpp splits by the rule that the file names. Gemma 4's has its
# own rule, and SentencePiece and the others need none.
_BPE_MODELS = ("gpt2", "hybriddna", "whitespace")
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
        fields = _read_fields(read)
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
    is_bpe = fields.get("tokenizer.ggml.model") in _BPE_MODELS
    if is_bpe and not fields.get("tokenizer.ggml.pre"):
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


def _read_fields(read: Callable[[int], bytes]) -> dict[str, Any]:
    def unpack(layout: str) -> tuple[Any, ...]:
        return struct.unpack(f"<{layout}", read(struct.calcsize(f"<{layout}")))

    def length() -> int:
        if (count := int(value(_UINT64))) > _MAX_LENGTH:
            raise ValueError(count)
        return count

    def value(value_type: int) -> Any:
        if value_type == _STRING:
            return unpack(f"{length()}s")[0].decode(errors="replace")
        if value_type != _ARRAY:
            return unpack(_NUMBERS[value_type])[0]
        entry_type, count = value(_UINT32), length()
        if entry_type in _NUMBERS:
            return unpack(f"{count}{_NUMBERS[entry_type]}")
        return [value(entry_type) for _ in range(count)]

    magic, version, _, count = unpack("4sIQQ")
    if magic != b"GGUF" or version not in (2, 3):
        raise ValueError(magic)
    return {value(_STRING): value(value(_UINT32)) for _ in range(count)}
