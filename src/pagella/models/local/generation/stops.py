"""Noticing the token at which a reply reaches a stop string, without decoding it all each time."""

from typing import Any

from pagella.core.replies import answer_span, closes_a_thought, stop_position

_LONGEST_MARK = 64  # bytes, of one that closes a thought
_LONGEST_CHARACTER = 4  # bytes


class StopWatcher:
    """It reads the last few tokens, and the whole reply only if they may have ended it.

    A token spells at least a byte, so a string of n bytes lies within n tokens.
    """

    def __init__(
        self, tokenizer: Any, stop: tuple[str, ...], starts_thinking: bool, end_of_turn: str | None
    ) -> None:
        self._tokenizer, self._stop, self._end_of_turn = tokenizer, stop, end_of_turn
        self._starts_thinking = starts_thinking
        self._endings = [*stop, end_of_turn] if end_of_turn else stop
        self._reach = max((len(ending.encode()) for ending in self._endings), default=0)
        self._tokens: list[int] = []
        self._thinking_until: int | None = None  # so many tokens are known to end in a thought

    def ends_with(self, token: int) -> bool:
        """Take the reply's next token, and say whether the reply ends there."""
        piece = self._tokenizer.convert_ids_to_tokens(token)  # no shorter than its text
        if piece is None:  # a model may have more tokens than its tokenizer, and they spell nothing
            return False
        self._tokens.append(token)
        recent = self._text_from(len(self._tokens) - self._reach)
        met = [end for end in self._endings if end in recent[-len(end) - len(piece) :]]
        if not met or (self._end_of_turn not in met and self._is_still_thinking()):
            return False
        text = self._decode(self._tokens)
        is_thinking = answer_span(text, self._starts_thinking)[1] < len(text)
        self._thinking_until = len(self._tokens) if is_thinking else None
        return self._position(text) is not None

    def text_before_stop(self, tokens: list[int]) -> str:
        text = self._decode(tokens)
        return text[: self._position(text)]

    def _is_still_thinking(self) -> bool:
        known = self._thinking_until
        if known is None or closes_a_thought(self._text_from(known - _LONGEST_MARK)):
            return False
        self._thinking_until = len(self._tokens)
        return True

    def _text_from(self, start: int) -> str:
        """Decode from a little before `start`, since a text's first token loses its space.

        It goes further back from within a character: SentencePiece would garble all the bytes
        that follow, and it spells a line break as one.
        """
        for first in range(start - 1, start - 1 - _LONGEST_CHARACTER, -1):
            text = self._decode(self._tokens[max(first, 0) :])
            if first <= 0 or not text.startswith("\N{REPLACEMENT CHARACTER}"):
                break
        return text

    def _decode(self, tokens: list[int]) -> str:
        # Special tokens stay, since some models mark their thoughts with them.
        return str(self._tokenizer.decode(tokens, clean_up_tokenization_spaces=False))

    def _position(self, text: str) -> int | None:
        return stop_position(text, self._stop, self._starts_thinking, self._end_of_turn)
