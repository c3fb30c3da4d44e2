"""From a prompt to the tokens that a model reads, by lm-evaluation-harness's rules."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from math import fsum
from typing import Any

from pagella.core.errors import InputError
from pagella.core.requests import Generated, Prompt, RollingRequest, RollingScore, Scored
from pagella.models.chat import ChatTemplate, without_system_turn
from pagella.models.local.engine.prefixes import common_length, pack

_TAIL = 100  # characters of a prompt, at the least, that are tokenised again with each option
_LAST_WORD_BREAK = re.compile(r"(?s).*[^\W\d_](?= [^\W\d_])")  # before a space between letters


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
    is_seq2seq: bool = False  # an encoder reads the prompt, and a decoder what follows
    window: int | None = None  # each continuation, with its prompt, is cut to this from the left

    @property
    def span(self) -> int:
        """Its length in positions. A continuation's last token is predicted, never read."""
        following = 1 if self.is_seq2seq else max(map(len, self.continuations), default=1)
        return len(self.tokens) + following - 1

    def reply(self, text: str, tokens: int, cut_off: bool, path: str) -> Generated:
        """Build the output for a reply of so many `tokens` to this prompt."""
        thinking = self.context.starts_thinking
        return Generated(self.context.text, text, cut_off, thinking, tokens, self.truncated, path)


@dataclass(frozen=True)
class EncodedDocument:
    windows: Sequence[tuple[list[int], list[int]]]  # each one's context, and the tokens it scores
    is_lossless: bool

    def score(self, logprobs: Iterable[float], path: str) -> RollingScore:
        """Build the output from each window's log-probability."""
        tokens = sum(len(scored) for _, scored in self.windows)
        return RollingScore(fsum(logprobs), tokens, self.is_lossless, path)


class Encoder:
    def __init__(
        self, tokenizer: Any, window: int, bos: bool | None = None, embedded: int | None = None
    ) -> None:
        """`embedded` is how many tokens the model has embeddings for."""
        self.tokenizer, self.window, self.template = tokenizer, window, ChatTemplate(tokenizer)
        prefix, self.closing = _special_affixes(tokenizer)
        # Gemma 4 leaves BOS to its chat template, and is lost in a plain text without it.
        self.supplies_bos = not prefix and (self.template.opens_with_bos if bos is None else bos)
        if self.supplies_bos and tokenizer.bos_token_id is None:
            raise InputError("This tokenizer has no BOS token: leave out --bos.")
        opening = [] if bos is False else prefix
        self.opening: list[int] = [tokenizer.bos_token_id] if self.supplies_bos else opening
        added = [re.escape(token) for token in tokenizer.get_added_vocab() if token.strip()]
        self._unembedded = frozenset(range(embedded, len(tokenizer)) if embedded else ())
        self._added_token = re.compile("|".join(added) or "(?!)")
        backend = getattr(tokenizer, "backend_tokenizer", None)
        self._is_bpe = backend is not None and type(backend.model).__name__ == "BPE"

    @property
    def end_of_turn_id(self) -> int | None:
        """The id of the template's end of turn, or None if that is not a single token."""
        token: int | None = self.tokenizer.get_added_vocab().get(self.template.end_of_turn)
        return token

    def for_scoring(self, prompt: Prompt, continuations: Sequence[str]) -> Encoded:
        if prompt.thinking:
            raise InputError("--thinking needs a written reply: use it with --method written.")

        def encode(prompt: Prompt) -> Encoded:
            context = self._context(replace(prompt, thinking=False))
            return self._encode_options(context, continuations)

        return self._fit(prompt, encode, self.window)

    def for_writing(self, prompt: Prompt, max_tokens: int) -> Encoded:
        def encode(prompt: Prompt) -> Encoded:
            context = self._context(prompt)
            # A space belongs to the word after it, which the model is to choose.
            rest = context.rest if prompt.verbatim else context.rest.rstrip(" ")
            return self._encode_prompt(replace(context, rest=rest))

        return self._fit(prompt, encode, self._prompt_budget(max_tokens))

    def for_rolling(self, request: RollingRequest) -> EncodedDocument:
        window = request.window or self.window
        if window > self.window:
            raise InputError(f"The model reads {self.window:,} tokens at most: lower --window.")
        [tokens] = self._tokens([request.text], special=request.lm_eval)
        self._check_embedded(tokens)
        is_lossless = gives_back(self.tokenizer, tokens, request.text)
        # A server may not name its BOS token, but shows it by adding it.
        [first] = self.opening if len(self.opening) == 1 else self._empty_context()
        if request.lm_eval and tokens[:1] != [first] and not self.supplies_bos:
            tokens = self.opening + tokens + self.closing
        return EncodedDocument(list(rolling_windows(first, tokens, window)), is_lossless)

    def scored(self, encoded: Encoded, logprobs: Sequence[float], path: str) -> Scored:
        lengths = tuple(map(len, encoded.continuations))
        has_unknown = any(self.tokenizer.unk_token_id in ids for ids in encoded.continuations)
        text = encoded.context.text
        return Scored(text, tuple(logprobs), lengths, encoded.truncated, path, has_unknown)

    def _prompt_budget(self, max_tokens: int) -> int:
        if max_tokens >= self.window:
            raise InputError(
                f"A reply of {max_tokens:,} tokens leaves no room for the prompt in the model's "
                f"window of {self.window:,}: lower --max-tokens."
            )
        return self.window - max_tokens

    def _context(self, prompt: Prompt) -> Context:
        template = self.template
        if not template.applies_to(prompt):
            return Context(prompt, "", prompt.plain())
        header = template.apply(prompt)
        if prompt.system.strip() not in header:  # some templates drop a system turn in silence
            return self._context(without_system_turn(prompt))
        if not (template.thinks if prompt.thinking is None else prompt.thinking):
            opened, gap = template.extend_to_answer(header, prompt)
            return Context(prompt, opened, gap + prompt.reply_start.removeprefix(gap))
        if prompt.reply_start:  # a started reply would take the place of the thought
            text = f"{prompt.text}\n\n{prompt.reply_start}"
            return self._context(replace(prompt, text=text, reply_start=""))
        return Context(prompt, header, "", starts_thinking=template.opens_a_thought(header))

    def _encode_prompt(self, context: Context) -> Encoded:
        return Encoded(context, self._encode(context, [context.text])[0] or self._empty_context())

    def _encode_options(self, context: Context, continuations: Sequence[str]) -> Encoded:
        """Tokenise the options. White space that ends the context is scored with them."""
        texts = [context.text.rstrip(), *(context.text + option for option in continuations)]
        alone, *joined = self._encode(context, texts)
        # Where a token spans the join, all options are scored from before it. lm-eval drops it.
        is_lm_eval = context.prompt.lm_eval
        common = [len(alone) if is_lm_eval else _common_length(alone, ids) for ids in joined]
        shared = min(*common, *(len(tokens) - 1 for tokens in joined))
        if shared < 0:
            raise InputError("An empty text after an empty prompt cannot be scored.")
        options = [ids[shared:] for ids in joined]
        return Encoded(context, alone[:shared] or self._empty_context(), options)

    def _encode(self, context: Context, texts: list[str]) -> list[list[int]]:
        """Tokenise texts that all start with the first, which starts with the context's header."""
        if not (context.header or context.prompt.verbatim):
            return [self.opening + tokens for tokens in self._extensions(texts)]
        turns = [turn["content"] for turn in context.prompt.messages()]
        endings = [text[len(context.header) :] for text in texts]
        if not context.prompt.verbatim and any(map(self._added_token.search, turns + endings)):
            header = self._sanitized_header(context)
            encoded = [header + tokens for tokens in self._extensions(endings)]
        else:
            encoded = self._extensions(texts, special=True)
        opened = encoded[0][: len(self.opening)] == self.opening
        return encoded if opened else [self.opening + tokens for tokens in encoded]

    def _sanitized_header(self, context: Context) -> list[int]:
        """Tokenise the header so that special tokens in an item's text stay ordinary text."""
        tokens: list[int] = self.template.apply(
            context.prompt, tokenize=True, return_dict=False, sanitize_control_tokens=True
        )
        closing = context.header[len(self.template.apply(context.prompt)) :]
        return tokens + self._tokens([closing], special=True)[0]

    def _extensions(self, texts: list[str], special: bool = False) -> list[list[int]]:
        """Tokenise texts that all start with the first, and of the others only their tails.

        BPE's tokens are right if every two neighbours are, so two texts' tokens can be joined at
        one that they share. A tail starts at a word, where any pre-tokenizer starts afresh.
        """
        head = _LAST_WORD_BREAK.match(texts[0][:-_TAIL])
        if len(texts) == 1 or not self._is_bpe or not head or head.end() < _TAIL:
            return self._tokens(texts, special)
        tails = [text[head.end() :] for text in texts]
        first, tail, *others = self._tokens([texts[0], *tails], special)
        # A tail's first tokens may lack what comes before them, and its last may join an option.
        start, joint = len(tail) // 4, len(tail) // 2 + 1
        agrees = first[start - len(tail) :] == tail[start:]
        if not agrees or any(other[:joint] != tail[:joint] for other in others):
            return self._tokens(texts, special)
        before = first[: len(first) - len(tail) + joint]
        return [first, *(before + other[joint:] for other in others)]

    def _tokens(self, texts: list[str], special: bool = False) -> list[list[int]]:
        return text_tokens(self.tokenizer, texts, special)

    def _empty_context(self) -> list[int]:
        """Return the token that stands for an empty context."""
        for token in (self.tokenizer.bos_token_id, self.tokenizer.eos_token_id):
            if token is not None:
                return [token]
        raise InputError("This tokenizer has no BOS or EOS token to stand for an empty prompt.")

    def _fit(self, prompt: Prompt, encode: Callable[[Prompt], Encoded], room: int) -> Encoded:
        """Encode within `room` tokens: drop the earliest examples, then the passage's start."""
        encoded = encode(prompt)
        self._check_embedded(chain(encoded.tokens, *encoded.continuations))
        if encoded.span <= room:
            return encoded
        if prompt.lm_eval:
            return self._truncate_left(encoded, room)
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

    def _check_embedded(self, tokens: Iterable[int]) -> None:
        """Refuse a text with a token that was added to the tokenizer but not to the model."""
        if self._unembedded and (lacking := sorted(self._unembedded.intersection(tokens))):
            raise InputError(
                f"The model has no embedding for {self.tokenizer.decode(lacking[:1])}, which was "
                "added to its tokenizer: save the resized embeddings too (for an adapter, with "
                "save_embedding_layers=True), or name the model's own with --tokenizer."
            )

    def _truncate_left(self, encoded: Encoded, room: int) -> Encoded:
        """Truncate as lm-eval does. The recorded text is the longest that any option reads."""
        lengths = [] if encoded.is_seq2seq else list(map(len, encoded.continuations))
        if max(lengths, default=0) > room:
            raise InputError(f"A choice is longer than {room:,} tokens: raise --max-length.")
        tokens = encoded.tokens[-(room + 1 - min(lengths, default=1)) :]
        context = replace(encoded.context, header="", rest=self.tokenizer.decode(tokens))
        return replace(encoded, context=context, tokens=tokens, truncated=True, window=room)


def rolling_windows(
    first: int, tokens: list[int], window: int
) -> Iterator[tuple[list[int], list[int]]]:
    """Yield each window's context and the tokens that it scores, so that each is scored once.

    A full window has one token of context. The last one is filled with earlier tokens.
    """
    sequence = [first, *tokens]
    for start in range(1, len(sequence), window):
        end = min(start + window, len(sequence))
        yield sequence[max(end - window - 1, 0) : start], sequence[start:end]


def gives_back(tokenizer: Any, tokens: list[int], text: str) -> bool:
    """Whether the tokens decode to the text. SentencePiece may add a space before it."""
    decoded: str = tokenizer.decode(tokens, clean_up_tokenization_spaces=False)
    return decoded.strip() == text.strip()


def _special_affixes(tokenizer: Any) -> tuple[list[int], list[int]]:
    """Find the special tokens that the tokenizer puts before a text, and after it."""
    [bare], wrapped = text_tokens(tokenizer, ["a"]), tokenizer("a").input_ids
    start = wrapped.index(bare[0])
    return wrapped[:start], wrapped[start + len(bare) :]


def _common_length(context: list[int], joined: list[int]) -> int:
    if joined[: len(context)] == context:
        return len(context)
    return common_length(pack(context), pack(joined))


def text_tokens(tokenizer: Any, texts: list[str], special: bool = False) -> list[list[int]]:
    """Tokenise, adding nothing. Unless `special`, a string such as </s> is ordinary text."""
    tokens: list[list[int]] = tokenizer(
        texts,
        add_special_tokens=False,
        split_special_tokens=not special,
        return_attention_mask=False,
        verbose=False,
    ).input_ids
    return tokens
