"""A GGUF model's chat template, applied by transformers as a local model's is."""

from collections.abc import Collection
from dataclasses import asdict
from functools import cached_property
from importlib.metadata import version
from typing import Any

from pagella.core import cache
from pagella.core.digests import digest
from pagella.core.errors import InputError
from pagella.core.requests import Identity
from pagella.models.served.llama.client import Properties
from pagella.models.served.llama.header import Header
from pagella.models.traits import TRAITS_VERSION, TokenizerTraits

# llama.cpp ends a reply at a token with one of these names, whatever the file lists.
_KNOWN_ENDINGS = {
    *("<|eot_id|>", "<|im_end|>", "<|end|>", "<|return|>", "<end_of_turn>", "<turn|>", "</s>"),
    *("<|endoftext|>", "<|end_of_text|>", "<end_of_utterance>", "<EOT>", "[EOT]"),
}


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
    if cache.get(key) is None:
        from pagella.models.chat import ChatTemplate

        traits = TokenizerTraits.of_template(ChatTemplate(Template(*parts)))
        cache.put(key, asdict(traits))
    return TokenizerTraits(**cache.get(key))


def template_identity(traits: TokenizerTraits, endings: Collection[str] = ()) -> Identity:
    """The template's part in the identity of a model whose file lists `endings`."""
    return traits.treatment(traits.end_of_turn in {*_KNOWN_ENDINGS, *endings})
