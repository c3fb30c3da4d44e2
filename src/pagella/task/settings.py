"""The options of the kinds that are asked through prompts: choice, label and text."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from pagella.core.settings import ChatSettings, DecodingSettings, Repeatable
from pagella.core.task import GoldReading, KindName

Numbers = Annotated[
    tuple[int, ...], BeforeValidator(lambda given: (given,) if isinstance(given, int) else given)
]


class PromptSettings(ChatSettings, DecodingSettings):
    method: Any = None
    preset: str | None = None
    prompt: Numbers = ()
    template: str | None = None
    cue: str | None = None
    min_tokens: int | None = Field(None, ge=0)
    shots: int = Field(0, ge=0)
    shots_from: str | None = None
    ask_again: bool = False
    reader_model: str | None = None

    column: Repeatable = ()
    by: Repeatable = ()
    group: str | None = None

    @property
    def is_written(self) -> bool:
        return bool(self.method == "written")

    @property
    def is_replied(self) -> bool:
        """Whether the answer is taken from a reply, which is all that a chat API gives."""
        return self.method in ("written", "first-token")

    @property
    def takes_a_cue(self) -> bool:
        return self.is_written

    def refuse_the_ignored(self) -> None:
        if not self.is_written:
            writing = [*DecodingSettings.model_fields, "min_tokens", "ask_again", "reader_model"]
            self.refuse(writing, "without --method written")
        if not self.takes_a_cue:
            self.refuse(["cue"], "without --method written")
        if not self.shots:
            self.refuse(["shots_from"], "without --shots")


class PictureSettings(PromptSettings):
    skip_pictures: bool = False
    skip_bad_pictures: bool = False


class ChoiceSettings(PictureSettings):
    method: Literal["likelihood", "written", "first-token"] = "likelihood"
    gold_as: GoldReading | None = None
    choices: Literal["letters", "text"] = "letters"

    @property
    def takes_a_cue(self) -> bool:
        return self.is_written or (self.method == "likelihood" and self.cue != "")

    def refuse_the_ignored(self) -> None:
        super().refuse_the_ignored()
        if self.is_written:
            self.refuse(["choices"], "with --method written")


class LabelSettings(PromptSettings):
    # Without one, the kind of model decides.
    method: Literal["mask", "likelihood", "written", "first-token", "imported"] | None = None
    label: Repeatable = ()
    calibrate: Literal["texts", "empty"] = "texts"
    whole_word: bool = False

    def refuse_the_ignored(self) -> None:
        super().refuse_the_ignored()
        if self.is_replied:
            self.refuse(["calibrate", "whole_word"], f"with --method {self.method}")


class TextSettings(PictureSettings):
    method: Literal["written"] = "written"


SETTINGS: dict[KindName, type[PromptSettings]] = {
    "choice": ChoiceSettings,
    "label": LabelSettings,
    "text": TextSettings,
}
