"""What a tokenizer and its chat template reveal about a model, local or GGUF."""

import sys
from dataclasses import dataclass, replace
from typing import Any

from pagella.core.requests import Capabilities, Identity, Verb
from pagella.models.chat import TODAY, ChatTemplate
from pagella.models.encoding import Encoder

TRAITS_VERSION = 6  # part of their cache keys: raise it when `TokenizerTraits.of` changes
_IDENTITY_FIELDS = ("bos", "date", "split", "reasoning", "parts", "gap", "switch")


@dataclass(frozen=True)
class TokenizerTraits:
    bos: bool | None = None  # Pagella adds a BOS token that the tokenizer leaves out
    date: str | None = None  # the date given to a template that asks for today's
    split: str | None = None  # whose pre-tokenizer pattern was corrected
    reasoning: str | None = None  # the family whose reasoning marks the template has
    parts: bool | None = None  # the template takes a turn only as a list of parts
    gap: str | None = None  # what the template puts between its header and a reply
    switch: str | None = None  # what turns thinking on, if the usual switches do not
    end_of_turn: str | None = None  # unless that is the tokenizer's end of sequence
    end_of_turn_id: int | None = None  # where it is one token
    thinks: bool = False
    template: str = "none"  # its checksum

    @property
    def chats(self) -> bool:
        return self.template != "none"

    def capabilities(self, verbs: frozenset[Verb], window: int | None) -> Capabilities:
        scores = "score" in verbs
        return Capabilities(
            verbs, self.thinks, window, self.chats, scores_chats=scores, template=self.template
        )

    def treatment(self, ends_its_turns: bool = True) -> Identity:
        """List, for a model's identity, what Pagella does for this model and not for all."""
        fields = {name: getattr(self, name) for name in _IDENTITY_FIELDS}
        fields["ending"] = "template" if self.end_of_turn and not ends_its_turns else None
        return {name: value for name, value in fields.items() if value is not None}

    @classmethod
    def of(cls, tokenizer: Any) -> "TokenizerTraits":
        encoder = Encoder(tokenizer, sys.maxsize)
        backend = getattr(tokenizer, "backend_tokenizer", None)
        return replace(
            cls.of_template(encoder.template),
            bos=encoder.supplies_bos or None,
            split="mistral" if getattr(backend, "fix_mistral_regex", False) else None,
            parts=encoder.template.takes_only_parts or None,
            end_of_turn_id=encoder.end_of_turn_id,
        )

    @classmethod
    def of_template(cls, template: ChatTemplate) -> "TokenizerTraits":
        gap = "space" if template.has_space_before_reply else None
        ending = template.end_of_turn
        return cls(
            date=TODAY.isoformat() if template.is_dated else None,
            reasoning=template.family,
            gap="template" if template.has_text_before_reply else gap,
            switch="effort" if template.thinks_by_effort else None,
            end_of_turn=None if ending == template.tokenizer.eos_token else ending,
            thinks=template.thinks,
            template=template.checksum,
        )
