"""A GGUF model's tokenizer and chat template, shaped as transformers' so that `Encoder` fits."""

import re
from collections.abc import Collection
from dataclasses import asdict
from functools import cached_property, lru_cache
from importlib.metadata import version
from types import SimpleNamespace
from typing import Any

from pagella.core import cache
from pagella.core.digests import digest
from pagella.core.errors import InputError
from pagella.core.requests import Identity
from pagella.models.chat import ChatTemplate
from pagella.models.served.llama.client import LlamaApi, Properties
from pagella.models.served.llama.files import Header
from pagella.models.traits import TRAITS_VERSION, TokenizerTraits

# llama.cpp ends a reply at a token with one of these names, whatever the file lists.
_KNOWN_ENDINGS = {
    *("<|eot_id|>", "<|im_end|>", "<|end|>", "<|return|>", "<end_of_turn>", "<turn|>", "</s>"),
    *("<|endoftext|>", "<|end_of_text|>", "<end_of_utterance>", "<EOT>", "[EOT]"),
}
_LOOKS_SPECIAL = re.compile(r"^(?:<.+>|\[.+\])$", re.MULTILINE)
_BREAK = "\U0010fffd"  # a private character, put inside a special token's name in an item


class Template:
    """The part of a transformers tokenizer that `ChatTemplate` needs."""

    def __init__(self, source: str, bos_token: str, eos_token: str) -> None:
        self.chat_template, self.bos_token, self.eos_token = source, bos_token, eos_token

    def get_chat_template(self) -> str:
        return self.chat_template

    def get_added_vocab(self) -> dict[str, int]:
        return {}

    def apply_chat_template(self, messages: list[dict[str, str]], **options: Any) -> Any:
        if "{" not in self.chat_template:  # the name of one that is built into llama.cpp
            raise InputError(
                f"The server does not show its chat template, {self.chat_template[:40]}: "
                "start it with --jinja and without --chat-template, or pass --no-chat."
            )
        return self._renderer.apply_chat_template(messages, **options)

    @cached_property
    def _renderer(self) -> Any:
        from transformers import PreTrainedTokenizerBase

        return PreTrainedTokenizerBase(
            chat_template=self.chat_template, bos_token=self.bos_token, eos_token=self.eos_token
        )


def template_traits(model: Header | Properties) -> TokenizerTraits:
    """Analyse a chat template. It is cached, so that a finished run imports no transformers."""
    parts = model.chat_template, model.bos_token, model.eos_token
    key = f"habits {TRAITS_VERSION} of the template {digest(*parts)} in {version('transformers')}"
    template = ChatTemplate(Template(*parts))
    fields = cache.get_or_compute(key, lambda: asdict(TokenizerTraits.of_template(template)))
    return TokenizerTraits(**fields)


def template_identity(traits: TokenizerTraits, endings: Collection[str] = ()) -> Identity:
    """The template's part in the identity of a model whose file lists `endings`."""
    return traits.treatment(traits.end_of_turn in {*_KNOWN_ENDINGS, *endings})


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

    def decode(self, tokens: list[int], **_: object) -> str:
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
