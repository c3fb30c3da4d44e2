"""From a prompt to the tokens that a causal model reads, by lm-evaluation-harness's rules."""

import re
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pagella.core.errors import InputError
from pagella.core.requests import Prompt
from pagella.models.chat import apply_template, closing_mark, uses_chat, without_system_turn
from pagella.models.engine.prefixes import common_length, pack


@dataclass(frozen=True)
class Context:
    """A prompt as text: what the chat template wrote, if any, and what follows it."""

    prompt: Prompt
    header: str
    rest: str
    starts_thinking: bool = False

    @property
    def text(self) -> str:
        return self.header + self.rest


@dataclass(frozen=True)
class Encoded:
    context: Context
    tokens: list[int]
    continuations: Sequence[list[int]] = ()
    truncated: bool = False

    @property
    def span(self) -> int:
        """The positions it takes. A continuation's last token is predicted, never read."""
        return len(self.tokens) + max(map(len, self.continuations), default=1) - 1


class Encoder:
    def __init__(self, tokenizer: Any, window: int) -> None:
        self.tokenizer, self.window = tokenizer, window
        # The tokenizer's own rule for what comes first, without any EOS that it appends.
        bare, wrapped = self._tokens(["a"])[0], tokenizer("a").input_ids
        self.opening: list[int] = wrapped[: wrapped.index(bare[0])]
        added = [re.escape(token) for token in tokenizer.get_added_vocab() if token.strip()]
        self._added_token = re.compile("|".join(added) or "(?!)")

    def for_scoring(self, prompt: Prompt, continuations: Sequence[str]) -> Encoded:
        if prompt.thinking:
            raise InputError("--thinking needs a written reply: use it with --method written.")

        def encode(prompt: Prompt) -> Encoded:
            return self._split(self._context(replace(prompt, thinking=False)), continuations)

        return self._fitted(prompt, encode, self.window)

    def for_writing(self, prompt: Prompt, max_tokens: int) -> Encoded:
        if max_tokens >= self.window:
            raise InputError(
                f"A reply of {max_tokens:,} tokens leaves no room for the prompt in the model's "
                f"window of {self.window:,}: lower --max-tokens."
            )

        def encode(prompt: Prompt) -> Encoded:
            context = self._context(prompt)
            # A space belongs to the word after it, which the model is to choose.
            context = replace(context, rest=context.rest.rstrip(" "))
            return Encoded(context, self._encode(context, [context.text])[0] or self._nothing())

        return self._fitted(prompt, encode, self.window - max_tokens)

    def _context(self, prompt: Prompt) -> Context:
        if not uses_chat(self.tokenizer, prompt):
            return Context(prompt, "", prompt.plain())
        header = apply_template(self.tokenizer, prompt)
        if prompt.system.strip() not in header:  # some templates drop a system turn in silence
            return self._context(without_system_turn(prompt))
        closing = closing_mark(header)
        if closing and prompt.thinking is False:
            return Context(prompt, f"{header}\n{closing}\n\n", prompt.reply_start)
        if prompt.thinking and prompt.reply_start and not closing:
            # A started reply would take the place of the think block.
            text = f"{prompt.text}\n\n{prompt.reply_start}"
            return self._context(replace(prompt, text=text, reply_start=""))
        return Context(prompt, header, prompt.reply_start, starts_thinking=bool(closing))

    def _split(self, context: Context, continuations: Sequence[str]) -> Encoded:
        """White space that ends the context is scored with the continuation."""
        texts = [context.text.rstrip(), *(context.text + each for each in continuations)]
        own, *joined = self._encode(context, texts)
        # Where a token spans the join, all options are scored from before it.
        shared = min(min(_common_length(own, tokens), len(tokens) - 1) for tokens in joined)
        if shared < 0:
            raise InputError("An empty text after an empty prompt cannot be scored.")
        return Encoded(context, own[:shared] or self._nothing(), [ids[shared:] for ids in joined])

    def _encode(self, context: Context, texts: list[str]) -> list[list[int]]:
        """The tokens of texts that all start with the context's header, white space aside."""
        if not context.header:
            return [self.opening + tokens for tokens in self._tokens(texts)]
        prompt, start = context.prompt, len(context.header)
        written = [turn["content"] for turn in prompt.messages()] + [text[start:] for text in texts]
        if any(map(self._added_token.search, written)):
            header = self._guarded_header(context)
            encoded = [header + tokens for tokens in self._tokens([t[start:] for t in texts])]
        else:
            encoded = self._tokens(texts, special=True)
        opened = encoded[0][: len(self.opening)] == self.opening
        return encoded if opened else [self.opening + tokens for tokens in encoded]

    def _guarded_header(self, context: Context) -> list[int]:
        """Only the template's own special tokens count: those in an item's text stay text."""
        tokens: list[int] = apply_template(
            self.tokenizer,
            context.prompt,
            tokenize=True,
            return_dict=False,
            sanitize_control_tokens=True,
        )
        closing = context.header[len(apply_template(self.tokenizer, context.prompt)) :]
        return tokens + self._tokens([closing], special=True)[0]

    def _tokens(self, texts: list[str], special: bool = False) -> list[list[int]]:
        return text_tokens(self.tokenizer, texts, special)

    def _nothing(self) -> list[int]:
        """What stands for an empty context."""
        for token in (self.tokenizer.bos_token_id, self.tokenizer.eos_token_id):
            if token is not None:
                return [token]
        raise InputError("This tokenizer has no BOS or EOS token to stand for an empty prompt.")

    def _fitted(self, prompt: Prompt, encode: Callable[[Prompt], Encoded], room: int) -> Encoded:
        """Give up the earliest examples, then the start of the passage, and nothing else."""
        encoded = encode(prompt)
        if encoded.span <= room:
            return encoded
        while prompt.examples and encoded.span > room:
            prompt = replace(prompt, examples=prompt.examples[1:])
            encoded = encode(prompt)
        if encoded.span > room:
            cuts = range(prompt.passage[1] - prompt.passage[0] + 1)
            cut = bisect_left(
                cuts, True, key=lambda cut: encode(prompt.without_passage_start(cut)).span <= room
            )
            if cut not in cuts:
                raise InputError(
                    f"The prompt that ends in {prompt.text[-60:]!r} does not fit in {room:,} "
                    "tokens even without its passage: raise --max-length, or shorten it."
                )
            encoded = encode(prompt.without_passage_start(cut))
        return replace(encoded, truncated=True)


def _common_length(context: list[int], joined: list[int]) -> int:
    if joined[: len(context)] == context:
        return len(context)
    return common_length(pack(context), pack(joined))


def text_tokens(tokenizer: Any, texts: list[str], special: bool = False) -> list[list[int]]:
    """Tokens with nothing added. Unless `special`, a string such as </s> is ordinary text."""
    tokens: list[list[int]] = tokenizer(
        texts,
        add_special_tokens=False,
        split_special_tokens=not special,
        return_attention_mask=False,
        verbose=False,
    ).input_ids
    return tokens
