"""A vLLM server's tokenizer and chat template, shaped as transformers' so that `Encoder` fits.

The server only turns text and chats into tokens, and tokens into text. It shows neither the
template's source nor the special tokens, so they are inferred from trials.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date, timedelta
from functools import cache, cached_property, lru_cache
from itertools import product
from types import SimpleNamespace
from typing import Any

from jinja2 import TemplateError

from pagella.core.errors import InputError, PagellaError
from pagella.models.chat import TODAY
from pagella.models.checkpoint import find_checkpoint
from pagella.models.served.server import Fields, RefusalError, shared_property
from pagella.models.served.vllm.client import VllmApi

_LOOKS_SPECIAL = re.compile(r"<[^][<>\s]{1,40}>|\[[^][<>\s]{1,40}\]")
_LOOKS_LIKE_BOS = re.compile(r"(?i)<s>|.*(bos|(begin|start).?of.?(text|sentence|sequence)).*")
_BREAK = "\U0010fffd"  # a private character, put inside a special token's name in an item
_SEPARATORS = ("<|endoftext|>", "<|end_of_text|>", "<eos>", "<mask>", "<unk>")
_DATE_FORMATS = ("%Y-%m-%d", "%d %b %Y", "%d %B %Y", "%B %d, %Y", "%d-%m-%Y")
_RENDERING_OPTIONS = ("tokenize", "return_dict", "chat_template")  # which no template reads
_SAMPLE = "Perché l'acqua è già a 100 °C?\n\n  Non si sa."
_QUESTION = {"role": "user", "content": "Domanda1"}
_REPLY = {"role": "assistant", "content": "Risposta1"}
_THOUGHT = "Pensiero1"
# Between them, these make a template write all its marks.
_TRIALS: list[tuple[list[Fields], Fields]] = [
    ([_QUESTION, _REPLY, _QUESTION], {}),
    ([_QUESTION], {"enable_thinking": True, "thinking": True, "reasoning_effort": "high"}),
    ([_QUESTION], {"enable_thinking": False, "thinking": False}),
    ([_QUESTION, _REPLY | {"reasoning": _THOUGHT}], {"add_generation_prompt": False}),
    ([{"role": "system", "content": "Sistema1"}, _QUESTION], {}),
]


class Tokenizer:
    eos_token = ""  # the server ends a reply there by itself

    def __init__(self, client: VllmApi, weights: str | None, texts: Iterable[str] = ()) -> None:
        """`weights` is where the server loaded the model from, and `texts` are all to be read."""
        self._client, self._weights = client, weights
        self._tokenize = lru_cache(maxsize=1024)(client.tokenize)
        self._is_special = cache(client.is_special)
        self._added: dict[str, int] = {}
        for name in sorted({n for text in [self.chat_template, *texts] for n in _names_in(text)}):
            if (token := self._token_id(name)) is not None:
                self._added[name] = token
        self.unk_token_id = self._token_id("<unk>")

    def __call__(
        self,
        text: str | list[str],
        add_special_tokens: bool = True,
        split_special_tokens: bool = False,
        **_: object,
    ) -> SimpleNamespace:
        texts = [text] if isinstance(text, str) else text
        if split_special_tokens:
            texts = list(map(self._escape, texts))
        if len(texts) > 1 and not add_special_tokens and self._separator:
            input_ids = self._encode_together(texts, *self._separator)
        else:
            input_ids = [self._encode(text, add_special_tokens) for text in texts]
        return SimpleNamespace(input_ids=input_ids[0] if isinstance(text, str) else input_ids)

    def decode(self, tokens: list[int], **_: object) -> str:
        return self._client.detokenize(tokens)

    def get_added_vocab(self) -> dict[str, int]:
        return self._added

    def apply_chat_template(self, messages: list[Fields], **options: Any) -> Any:
        """Render a chat. Special tokens that an item spells out stay ordinary text."""
        if not options.pop("sanitize_control_tokens", False):
            return self._render(messages, options)
        turns: list[Fields] = [{**t, "content": self._escape(t["content"])} for t in messages]
        return self._encode(self._render(turns, options))

    @cached_property
    def chat_template(self) -> str:
        """What the template writes in the trials, which stands in for its source."""
        return "\n".join(self._trial_texts()) if self.keeps_chats else ""

    @cached_property
    def has_template(self) -> bool:
        try:
            self._client.tokenize_chat([_QUESTION], True, {})
        except RefusalError as refusal:
            return not re.search("chat.template", refusal.reason)
        return True

    @cached_property
    def keeps_chats(self) -> bool:
        """Whether a chat's tokens come back from its text, as they do not in Mistral's format."""
        try:
            tokens = self._client.tokenize_chat([_QUESTION, _REPLY, _QUESTION], True, {})
        except RefusalError:
            return False
        return self._tokenize(self.decode(tokens)) == tokens

    @cached_property
    def bos_token(self) -> str:
        """The BOS token where it opens a chat, and is named as one."""
        first = _LOOKS_SPECIAL.match(self.chat_template.lstrip())
        is_bos = first and first[0] in self._added and _LOOKS_LIKE_BOS.fullmatch(first[0])
        return first[0] if first and is_bos else ""

    @property
    def bos_token_id(self) -> int | None:
        return self._added[self.bos_token] if self.bos_token else self._named("bos_token")

    @property
    def eos_token_id(self) -> int | None:
        return self._named("eos_token")

    def _named(self, role: str) -> int | None:
        if not self._configuration:
            raise InputError(
                "An empty prompt needs the model's BOS or EOS token, which the server does not "
                "name: start vLLM with --enable-tokenizer-info-endpoint."
            )
        name = self._configuration.get(role)
        return self._token_id(name) if isinstance(name, str) else None

    @shared_property
    def _configuration(self) -> Fields:
        """The names of BOS and EOS, which no trial shows. Only an empty prompt needs them."""
        server = self._client.server
        with suppress(PagellaError):
            shown = server.call(f"{server.root}/tokenizer_info", retries=0)
            if isinstance(shown, dict) and shown.get("eos_token"):
                return shown
        from transformers import AutoTokenizer

        with suppress(PagellaError, OSError, ValueError):
            folder = find_checkpoint(self._weights or "").download(weights=False)
            tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
            if tokenizer(_SAMPLE).input_ids == self(_SAMPLE).input_ids:
                return dict(tokenizer.special_tokens_map)
        return {}

    def _trial_texts(self) -> Iterator[str]:
        for messages, options in _TRIALS:
            with suppress(TemplateError):
                yield self._render(messages, options)
        # Some templates know of thoughts only in that they drop an earlier reply's.
        thinking = _REPLY | {"content": f"<think>{_THOUGHT}</think>{_REPLY['content']}"}
        with suppress(TemplateError):
            if _THOUGHT not in self._render([_QUESTION, thinking, _QUESTION], {}):
                yield "<think></think>"

    def _render(self, messages: list[Fields], options: Fields) -> str:
        switches = {name: options[name] for name in options if name not in _RENDERING_OPTIONS}
        last_turn = switches.pop("add_generation_prompt", True)
        try:
            text = self.decode(self._client.tokenize_chat(messages, last_turn, switches))
        except RefusalError as refusal:
            raise TemplateError(refusal.reason) from None
        return _with_fixed_date(text) if self._is_dated else text

    @cached_property
    def _is_dated(self) -> bool:
        text = self.decode(self._client.tokenize_chat([_QUESTION], True, {}))
        return _with_fixed_date(text) != text

    def _escape(self, text: str) -> str:
        """Break special tokens' names after their last letter, where tokenizers split anyway."""

        def escape(match: re.Match[str]) -> str:
            if match[0] in self._added and self._is_special(self._added[match[0]]):
                return re.sub(r"(?=[\W_]+$)", _BREAK, match[0], count=1)
            return match[0]

        return _LOOKS_SPECIAL.sub(escape, text)

    def _encode(self, text: str, add_special: bool = False) -> list[int]:
        """Tokenise a text, and take out the breaks that `_escape` put in it."""
        tokens = list(self._tokenize(text, add_special)) if text else []
        if _BREAK not in text:
            return tokens
        marker = self._tokenize("a" + _BREAK)[len(self._tokenize("a")) :]
        for start in reversed(range(len(tokens))):
            if tokens[start : start + len(marker)] == marker:
                del tokens[start : start + len(marker)]
        return tokens

    def _encode_together(self, texts: list[str], separator: str, token: int) -> list[list[int]]:
        """Tokenise a question's texts in one request, since requests set the pace on a GPU."""
        pieces: list[list[int]] = [[]]
        for number in self._encode(separator.join(texts)):
            if number == token:
                pieces.append([])
            else:
                pieces[-1].append(number)
        return pieces if len(pieces) == len(texts) else list(map(self._encode, texts))

    @shared_property
    def _separator(self) -> tuple[str, int] | None:
        """A special token that leaves the texts around it as they are alone, with its id."""
        texts = [_SAMPLE, f" {_SAMPLE} ", f"\n{_SAMPLE}\n", _SAMPLE]
        for name in _SEPARATORS:
            if (token := self._token_id(name)) is not None:
                is_sound = self._encode_together(texts, name, token) == list(
                    map(self._encode, texts)
                )
                return (name, token) if is_sound else None
        return None

    def _token_id(self, name: str) -> int | None:
        """Find the one token with this text. Some tokenizers put a space before it."""
        tokens = self._tokenize(name)
        if len(tokens) == 2 and not self.decode(tokens[:1]).strip():
            return tokens[1]
        return tokens[0] if len(tokens) == 1 else None


def _names_in(text: str) -> list[str]:
    """Find what may be added tokens. Ordinary ones, such as [...], mix no letters with marks."""
    return [name for name in _LOOKS_SPECIAL.findall(text) if re.search("[A-Za-z]", name)]


def _with_fixed_date(text: str) -> str:
    """Replace the server's date, and any mention of its yesterday, with a local run's."""
    day = timedelta(days=1)
    days = [date.today() + day * offset for offset in (1, 0, -1)]  # its time zone may be another
    for today, form in product(days, _DATE_FORMATS):
        if today.strftime(form) in text:
            for shift in (day * 0, day):
                text = text.replace(
                    (today - shift).strftime(form), (TODAY - shift).strftime(form), 1
                )
            break
    return text
