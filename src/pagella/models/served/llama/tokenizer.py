"""llama.cpp's tokenizer in the shape of transformers', so that `Encoder` can use it."""

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from pagella.models.served.llama.client import Client
from pagella.models.served.llama.template import Template

_MARK = re.compile(r"^(?:<.+>|\[.+\])$", re.MULTILINE)
_BREAK = "\U0010fffd"  # a private character, which keeps an item's text from spelling a mark


@dataclass(frozen=True)
class Encoding:
    input_ids: Any


class Tokenizer(Template):
    def __init__(self, client: Client, chat_template: str) -> None:
        super().__init__(chat_template, client.properties.bos_token, client.properties.eos_token)
        self._client = client
        self._tokenize = lru_cache(maxsize=64)(client.tokenize)  # many samples share a prompt
        self.bos_token_id, self.eos_token_id = map(self._id, (self.bos_token, self.eos_token))
        self.unk_token_id = self._marks.get("<unk>", self._marks.get("[UNK]"))

    def __call__(
        self,
        text: str | list[str],
        add_special_tokens: bool = True,
        split_special_tokens: bool = False,
        **_: object,
    ) -> Encoding:
        def tokens(text: str) -> list[int]:
            return list(self._tokenize(text, add_special_tokens, not split_special_tokens))

        return Encoding(tokens(text) if isinstance(text, str) else list(map(tokens, text)))

    def decode(self, tokens: list[int]) -> str:
        return self._client.detokenize(tokens)

    def get_added_vocab(self) -> dict[str, int]:
        return self._marks

    def apply_chat_template(self, messages: list[dict[str, str]], **options: Any) -> Any:
        """As tokens, only the template's own special tokens count: an item's stay text."""
        if not options.pop("sanitize_control_tokens", False):
            return super().apply_chat_template(messages, **options)
        longest_first = sorted(self._marks, key=len, reverse=True)
        mark = re.compile(f"({'|'.join(map(re.escape, longest_first))})")

        def broken(text: str) -> str:
            return mark.sub(lambda found: found[0][0] + _BREAK + found[0][1:], text)

        turns = [turn | {"content": broken(turn["content"])} for turn in messages]
        text = super().apply_chat_template(turns, **options | {"tokenize": False})
        tokens: list[int] = []
        for piece in filter(None, mark.split(text)):
            is_mark = piece in self._marks
            tokens += [self._marks[piece]] if is_mark else self._tokenize(piece.replace(_BREAK, ""))
        return tokens

    @cached_property
    def _marks(self) -> dict[str, int]:
        """The special tokens. The server lists none, so they are sought in its vocabulary."""
        client = self._client
        newline = client.tokenize("\n")[-1]
        lined = [each for token in range(client.vocabulary_size) for each in (token, newline)]
        likely = "\n".join(_MARK.findall(client.detokenize(lined)))
        plain = set(client.tokenize(likely))
        return {
            each.piece: each.id
            for each in client.pieces(likely)
            if each.id not in plain and isinstance(each.piece, str) and _MARK.fullmatch(each.piece)
        }

    def _id(self, token: str) -> int | None:
        return self._tokenize(token, False, True)[-1] if token else None
