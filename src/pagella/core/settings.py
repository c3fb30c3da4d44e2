"""A task's options: checked once, stored with its records, and never silently ignored."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from difflib import get_close_matches
from os import PathLike, fspath
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from pagella.core.errors import InapplicableError, InputError, listing, unknown
from pagella.core.requests import Capabilities, Decoding, Prompt

_METHODS = ("likelihood", "written", "first-token", "mask")


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _listed(given: Any) -> Any:
    if not isinstance(given, Mapping):
        return (given,) if isinstance(given, str) else given
    values = (each if isinstance(each, list | tuple) else [each] for each in given.values())
    return [f"{name}={','.join(map(str, own))}" for name, own in zip(given, values, strict=True)]


# An option that may be given many times. From Python, one text will do, or a mapping for NAME=x.
Repeatable = Annotated[tuple[str, ...], BeforeValidator(_listed)]


def column_roles(options: Iterable[str], roles: Collection[str]) -> dict[str, str]:
    """The file's own name for each role that was given with `--column ROLE=NAME`."""
    columns: dict[str, str] = {}
    for option in options:
        role, _, name = (part.strip() for part in option.partition("="))
        if not name:
            raise InputError(
                f"--column {option!r} is not ROLE=NAME, with a role of {listing(roles)}."
            )
        if role not in roles:
            raise unknown("role for --column", role, roles)
        if role in columns:
            raise InputError(f"--column names the {role} twice: keep one.")
        columns[role] = name
    return columns


class Settings(BaseModel):
    """Each field is an option of the same name, in the API and on the command line."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def of(cls, owner: str, options: Mapping[str, Any]) -> Self:
        """Check the options that were given for `owner`, a task or a model."""
        given = {
            name: fspath(value) if isinstance(value, PathLike) else value
            for name, value in options.items()
            if value is not None
        }
        try:
            return cls(**given)
        except ValidationError as error:
            problem = error.errors()[0]
        name = str(problem["loc"][0])
        option = flag(name)
        if problem["type"] == "extra_forbidden":
            nearest = get_close_matches(name, cls.model_fields, 1, cutoff=0.8)
            remedy = f"did you mean {flag(nearest[0])}?" if nearest else "leave it out."
            raise InapplicableError(name, f"{option} does not apply to {owner}: {remedy}")
        reason = problem["msg"].removeprefix("Value error, ").replace("Input", "it", 1)
        message = f"{option} cannot be {problem['input']!r}: {reason}."
        is_another_kinds = name == "method" and problem["input"] in _METHODS
        raise InapplicableError(name, message) if is_another_kinds else InputError(message)

    def refuse(self, names: Iterable[str], reason: str) -> None:
        """Refuse these options, if given, since `reason` ("with --method likelihood")."""
        for name in names:
            if name in self.model_fields_set:
                raise InapplicableError(name, f"{flag(name)} has no effect {reason}: leave it out.")


class TaskSettings(Settings):
    limit: int | None = Field(None, ge=1)
    seed: int = 0


class ChatSettings(TaskSettings):
    chat: bool | None = None
    system: str = ""
    thinking: bool | None = None

    def writing_with(self, model: Capabilities) -> Self:
        """A model that thinks by default is asked as with --thinking, which the signature shows."""
        thinks = self.thinking is None and self.chat is not False and model.thinks
        return self.model_copy(update={"thinking": True}) if thinks else self

    def conversation(self, text: str, *, chat_by_default: bool = False, **parts: Any) -> Prompt:
        chat = self.chat if self.chat is not None or chat_by_default else False
        if chat is False:
            self.refuse(["thinking"], "without --chat")
        return Prompt(text, system=self.system, chat=chat, thinking=self.thinking, **parts)


class DecodingSettings(Settings):
    max_tokens: int | None = Field(None, ge=1)
    temperature: float | None = Field(None, ge=0)
    top_p: float | None = Field(None, gt=0, le=1)
    beams: int | None = Field(None, ge=1)
    repetition_penalty: float | None = Field(None, gt=0)
    stop: Repeatable | None = None

    def decoding(self, default: Decoding) -> Decoding:
        given = self.model_dump(include=set(DecodingSettings.model_fields), exclude_none=True)
        decoding = replace(default, **given)
        if decoding.temperature == 0:
            self.refuse(["top_p"], "at temperature 0")
        elif decoding.beams > 1:
            raise InputError("Beam search does not sample: pass --temperature 0 or --beams 1.")
        if "" in decoding.stop:
            raise InputError("--stop cannot be empty: it would end every reply at once.")
        return replace(decoding, min_tokens=min(decoding.min_tokens, decoding.max_tokens))
