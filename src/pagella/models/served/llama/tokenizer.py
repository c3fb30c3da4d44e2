"""llama.cpp's tokenizer in the shape of transformers', so that `Encoder` can use it."""

import re
from functools import cached_property, lru_cache
from types import SimpleNamespace
from typing import Any

from pagella.models.served.llama.client import LlamaApi
from pagella.models.served.llama.template import Template

_LOOKS_SPECIAL = re.compile(r"^(?:<.+>|\[.+\])$", re.MULTILINE)
_BREAK = "\U0010fffd"  # a private character, put inside a special token's name in an item


class Tokenizer(Template):
    def __init__(self, client: LlamaApi, chat_template: str) -> None:
        super().__init__(chat_template, client.properties.bos_token, client.properties.eos_token)
        self._client = client
        self._tokenize = lru_cache(maxsize=64)(client.tokenize)  # many samples share a prompt
        self.bos_token_id, self.eos_token_id = map(self._token_id, (self.bos_token, self.eos_token))
        self.unk_token_id = self._special.get("<unk>", self._special.get("[UNK]"))

    def __call__(
        self,
        text: str | list[str],
        add_special_tokens: bool = True,
        split_special_tokens: bool = False,
        **_: object,
    ) -> SimpleNamespace:
        def tokens(text: str) -> list[int]:
            return list(self._tokenize(text, add_special_tokens, not split_special_tokens))

        input_ids = tokens(text) if isinstance(text, str) else list(map(tokens, text))
        return SimpleNamespace(input_ids=input_ids)

    def decode(self, tokens: list[int]) -> str:
        return self._client.detokenize(tokens)

    def get_added_vocab(self) -> dict[str, int]:
        return self._special

    def apply_chat_template(self, messages: list[dict[str, str]], **options: Any) -> Any:
        """Render a chat. Special tokens that an item spells out stay ordinary text."""
        if not options.pop("sanitize_control_tokens", False):
            return super().apply_chat_template(messages, **options)
        longest_first = sorted(self._special, key=len, reverse=True)
        special = re.compile(f"({'|'.join(map(re.escape, longest_first))})")

        def escape(text: str) -> str:
            return special.sub(lambda match: match[0][0] + _BREAK + match[0][1:], text)

        turns = [turn | {"content": escape(turn["content"])} for turn in messages]
        text = super().apply_chat_template(turns, **options | {"tokenize": False})
        tokens: list[int] = []
        for piece in filter(None, special.split(text)):
            if piece in self._special:
                tokens.append(self._special[piece])
            else:
                tokens += self._tokenize(piece.replace(_BREAK, ""))
        return tokens

    @cached_property
    def _special(self) -> dict[str, int]:
        """The special tokens. The server lists none, so they are sought in its vocabulary."""
        client = self._client
        newline = client.tokenize("\n")[-1]
        vocabulary = range(client.model.vocabulary_size)
        one_a_line = client.detokenize([n for token in vocabulary for n in (token, newline)])
        candidates = "\n".join(_LOOKS_SPECIAL.findall(one_a_line))
        ordinary = set(client.tokenize(candidates))
        return {
            text: token
            for token, text in client.spellings(candidates).items()
            if token not in ordinary and isinstance(text, str) and _LOOKS_SPECIAL.fullmatch(text)
        }

    def _token_id(self, token: str) -> int | None:
        return self._tokenize(token, False, True)[-1] if token else None
