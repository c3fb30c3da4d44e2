"""What a task may ask, and what comes back. Tasks and models share nothing else."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal

Verb = Literal["score", "roll", "fill", "generate", "parse"]
Identity = dict[str, Any]


def marked(pictures: Iterable[str]) -> str:
    """Write the marks by which pictures stand in a prompt's text."""
    return "".join(f"[picture {name}]" for name in pictures)


@dataclass(frozen=True)
class Prompt:
    """A conversation that the model is to continue, as chat turns or as plain text."""

    text: str  # the last user turn
    examples: tuple[tuple[str, str], ...] = ()  # earlier (question, answer) turns
    system: str = ""
    reply_start: str = ""  # the reply's first words, written for the model
    chat: bool | None = False  # None: use the chat template if the model has one
    thinking: bool | None = None  # None: as the chat template decides
    separator: str = " "  # between a question and its answer in plain text
    passage: tuple[int, int] = (0, 0)  # the span of text + reply_start that may lose its start
    lm_eval: bool = False  # it is laid out, parted into tokens and cut as lm-eval would
    pictures: tuple[str, ...] = ()  # those that are `marked` in its turns, in order
    verbatim: bool = False  # lm-eval built it: a final space stays, and special tokens count

    def plain(self) -> str:
        """Render the conversation as plain text, up to where the reply goes on."""
        examples = [question + self.separator + answer for question, answer in self.examples]
        turns = "\n\n".join(filter(None, [*examples, self.text]))
        gap = "\n\n" if self.system and turns and not self.lm_eval else ""
        return self.system + gap + turns + self.separator + self.reply_start

    def messages(self) -> list[dict[str, str]]:
        """Render the conversation as chat turns, without the started reply."""
        turns = [("system", self.system)] if self.system else []
        for question, answer in self.examples:
            turns += [("user", question), ("assistant", answer)]
        return [{"role": role, "content": text} for role, text in [*turns, ("user", self.text)]]

    def parted(self, text: str) -> list[str]:
        """Split a text at this prompt's pictures, whose names then stand between the pieces."""
        names = "|".join(map(re.escape, self.pictures))
        return re.split(rf"\[picture ({names})\]", text) if names else [text]

    def messages_in_parts(self, picture: Callable[[str], dict[str, Any]]) -> list[dict[str, Any]]:
        """Render each turn as a list of texts and pictures."""

        def parts(text: str) -> list[dict[str, Any]]:
            pieces = enumerate(self.parted(text))
            return [picture(s) if n % 2 else {"type": "text", "text": s} for n, s in pieces if s]

        return [turn | {"content": parts(turn["content"])} for turn in self.messages()]

    def without_pictures(self) -> "Prompt":
        def bare(text: str) -> str:
            return "".join(self.parted(text)[::2])

        shift = len(self.text) - len(bare(self.text))  # they stand before all else
        return replace(
            self,
            text=bare(self.text),
            examples=tuple((bare(question), answer) for question, answer in self.examples),
            passage=(max(self.passage[0] - shift, 0), max(self.passage[1] - shift, 0)),
            pictures=(),
        )

    def without_passage_start(self, characters: int) -> "Prompt":
        start, end = self.passage
        whole = self.text + self.reply_start
        whole = whole[:start] + whole[start + characters :]
        turn_end = len(self.text) - (characters if start < len(self.text) else 0)
        return replace(
            self,
            text=whole[:turn_end],
            reply_start=whole[turn_end:],
            passage=(start, end - characters),
        )


@dataclass(frozen=True)
class ScoreRequest:
    verb: ClassVar[Verb] = "score"
    prompt: Prompt
    continuations: tuple[str, ...]
    first_token: bool = False  # by the likeliest first tokens of a reply, as a chat API lists them


@dataclass(frozen=True)
class Scored:
    prompt: str  # exactly as the model read it
    logprobs: tuple[float, ...]  # summed over each continuation's tokens
    tokens: tuple[int, ...] = ()  # the length of each continuation
    truncated: bool = False
    path: str = ""  # how it was computed: tree, cached, plain or endpoint
    unspelt: bool = False  # a continuation has characters that the vocabulary lacks
    undecided: bool = False  # no continuation was among the first tokens that a server listed
    blocked: bool = False  # by a server's content filter
    prompt_tokens: int = 0  # where a server counts them
    greedy: tuple[bool, ...] = ()  # each of its tokens was the likeliest; only if `verbatim`


@dataclass(frozen=True)
class RollingRequest:
    """A whole document to score, in windows that follow each other as lm-eval's do."""

    verb: ClassVar[Verb] = "roll"
    text: str
    window: int | None = None  # tokens. By default, all that the model takes
    lm_eval: bool = False  # the tokenizer's own special tokens are added and scored too


@dataclass(frozen=True)
class RollingScore:
    logprob: float  # summed over the document's tokens
    tokens: int
    is_lossless: bool = True  # decoding those tokens gives the text back
    path: str = ""
    prompt_tokens: int = 0  # where a server counts them


@dataclass(frozen=True)
class FillRequest:
    """`pieces` are tokenised apart and joined; the mask stands before `pieces[mask]`."""

    verb: ClassVar[Verb] = "fill"
    pieces: tuple[str, ...]
    mask: int
    text: int  # the piece that loses its end if the whole is too long
    words: tuple[str, ...]
    whole_word: bool = False


@dataclass(frozen=True)
class Filled:
    prompt: str
    logits: tuple[float, ...]  # of each word's first sub-token, or its whole log-probability
    subtokens: tuple[tuple[str, ...], ...] = ()  # how the vocabulary spells each word
    truncated: bool = False
    whole_word: bool = False


@dataclass(frozen=True)
class Decoding:
    max_tokens: int
    min_tokens: int = 0
    temperature: float = 0.0  # 0 is greedy
    top_p: float = 1.0
    beams: int = 1
    repetition_penalty: float = 1.0
    stop: tuple[str, ...] = ()  # never matched inside a think block
    room: int = 0  # how many of max_tokens were added for a thought; a server may give fewer


@dataclass(frozen=True)
class GenerateRequest:
    verb: ClassVar[Verb] = "generate"
    prompt: Prompt
    decoding: Decoding
    seed: int = 0


@dataclass(frozen=True)
class Generated:
    prompt: str
    text: str  # the raw reply, think block included; `core.replies.spoken` gives the rest
    cut_off: bool = False  # by the token limit
    starts_thinking: bool = False  # the prompt left a think block open
    tokens: int = 0
    truncated: bool = False
    path: str = ""
    blocked: bool = False  # by a server's content filter
    prompt_tokens: int = 0  # where a server counts them
    hidden_tokens: int = 0  # of a thought that a server counts and does not show
    overran: bool = False  # past a stop string, a server wrote on to the token limit


@dataclass(frozen=True)
class ParseRequest:
    verb: ClassVar[Verb] = "parse"
    text: str


@dataclass(frozen=True)
class Parsed:
    conllu: str  # empty for a text without words


@dataclass(frozen=True)
class Labelled:
    """Another system's decisions on one item, where its raw output is not known."""

    labels: dict[str, str]


Request = ScoreRequest | RollingRequest | FillRequest | GenerateRequest | ParseRequest
Output = Scored | RollingScore | Filled | Generated | Parsed | Labelled


def pictures_of(request: Request) -> tuple[str, ...]:
    return request.prompt.pictures if isinstance(request, ScoreRequest | GenerateRequest) else ()


@dataclass(frozen=True)
class Capabilities:
    """What a task must know of a model in order to word its requests."""

    verbs: frozenset[Verb]
    thinks: bool = False  # in a chat, unless it is told not to
    window: int | None = None  # tokens
    chats: bool = True  # it has a chat template
    served: bool = False  # by an endpoint, which may not do all that its verbs say
    scores_chats: bool = False  # it surely gives likelihoods, after a chat too
    vision: bool = False  # pictures
    spell: Callable[[str], tuple[str, ...]] | None = None  # a masked model's sub-tokens of a word
    template: str | None = None  # a checksum of its chat template or "none", where that is known
    max_length: int | None = None  # the window, where the user chose it

    def room_to_think(self, wanted: int) -> int:
        """Limit a reply's budget, so that the prompt keeps at least half of the window."""
        return min(wanted, self.window // 2) if self.window else wanted


class Backend:
    """A model, a parser or a file of predictions. Making one is cheap; it loads when asked."""

    verbs: frozenset[Verb]
    by_item = False  # it may give two items with the same request different outputs

    @cached_property
    def identity(self) -> Identity:
        """All that decides its outputs, as JSON, with at least a `name`."""
        raise NotImplementedError

    def identity_for(self, request: Request) -> Identity:
        """The parts of its identity that can change this request's output."""
        return self.identity

    def recognise(self, run: Path, keep: bool) -> None:
        """Complete its identity from what the run has met before. `keep` lets it write there."""

    def needs_a_chat(self) -> bool:
        """Whether it cannot go on from plain text."""
        return False

    @property
    def capabilities(self) -> Capabilities:
        return Capabilities(self.verbs)

    def download(self) -> None:
        """Put all that it needs in the cache, for a machine without a network."""

    def prepare(self) -> None:
        """Fail now, not hours into a run, if it cannot work. Called only when work remains."""

    def answer(self, requests: Mapping[str, Request]) -> Iterator[tuple[str, Output]]:
        """Yield each key with its output as soon as it is ready. All requests have one verb."""
        raise NotImplementedError

    def close(self) -> None:
        """Let go of connections and processes."""
