"""Declaring an option once: its type, its limits, its help, and where it applies."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from os import PathLike, fspath
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.fields import FieldInfo

from pagella.core.errors import InputError


@dataclass(frozen=True)
class Requirement:
    """What must hold of a task and its options, or else an option would be ignored."""

    holds: Callable[[Any, Any], object]
    message: str  # with {flag} and {task}


@dataclass(frozen=True)
class Option:
    group: str  # its heading in --help. Without one, it has no flag
    metavar: str | None  # None for a switch
    help: str
    repeatable: bool = False
    # Where an option of tasks applies. No kinds means all of them.
    commands: Collection[str] = ()
    kinds: Collection[str] = ()
    requires: Collection[Requirement] = ()
    changes_prompts: bool = True  # or else it picks the items, or scores the same replies


def option(group: str, metavar: str | None, help: str, default: Any = None, **more: Any) -> Any:
    """Declare a field of a `Declared`. `more` are fields of `Option`, and limits such as `ge`."""
    declared = {name: more.pop(name) for name in more.keys() & Option.__annotations__}
    field: Any = Field(default, **more)
    field.metadata.append(Option(group, metavar, help, **declared))
    return field


def declaration(field: FieldInfo) -> Option:
    return next(note for note in field.metadata if isinstance(note, Option))


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def no_effect(reason: str) -> str:
    return f"{{flag}} has no effect {reason}: leave it out."


class Declared(BaseModel):
    """Each field is an option of the same name, in the API and on the command line."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)
    declarations: ClassVar[dict[str, Option]]

    @classmethod
    def __pydantic_init_subclass__(cls, **_: Any) -> None:
        fields = cls.model_fields.items()
        cls.declarations = {name: declaration(field) for name, field in fields if field.metadata}

    @classmethod
    def of(cls, owner: str, options: Mapping[str, Any]) -> Self:
        """Check the options that were given for `owner`, a task or a model."""
        values = {}
        for name, value in options.items():
            if value is None:
                continue
            if name not in cls.declarations:
                nearest = get_close_matches(name, cls.declarations, 1, cutoff=0.8)
                remedy = f"did you mean {flag(nearest[0])}?" if nearest else "leave it out."
                raise InputError(f"{flag(name)} does not apply to {owner}: {remedy}")
            value = fspath(value) if isinstance(value, PathLike) else value
            values[name] = _as_list(value) if cls.declarations[name].repeatable else value
        try:
            return cls(**values)
        except ValidationError as error:
            problem = error.errors()[0]
        reason = problem["msg"].removeprefix("Value error, ").replace("Input", "it", 1)
        raise InputError(
            f"{flag(str(problem['loc'][0]))} cannot be {problem['input']!r}: {reason}."
        )

    def changed(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    def refuse(self, names: Iterable[str], reason: str) -> None:
        """Refuse these options if they were given, for a reason such as "on a masked model"."""
        for name in names:
            if name in self.model_fields_set:
                raise InputError(no_effect(reason).replace("{flag}", flag(name), 1))


def _as_list(value: Any) -> Any:
    """From Python, one value will do for a repeatable option, and a mapping for NAME=VALUE."""
    if not isinstance(value, Mapping):
        return [value] if isinstance(value, str | int) else value
    lists = (parts if isinstance(parts, list | tuple) else [parts] for parts in value.values())
    return [f"{name}={','.join(map(str, parts))}" for name, parts in zip(value, lists, strict=True)]
