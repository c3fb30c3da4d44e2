"""The files that describe a run and its evaluations. docs/runs.md has the folder's layout."""

import json
from pathlib import Path, PurePath
from typing import Any, ClassVar, Self

from pydantic import BaseModel, Field, field_serializer, model_validator

from pagella.core.cache import write_whole
from pagella.core.digests import digest
from pagella.core.errors import InputError
from pagella.core.options import AuditName, Options
from pagella.core.requests import Identity
from pagella.core.task import JUDGE, Task

FORMAT = 2
_NOT_OF_SETUP = {n for n, option in Options.declarations.items() if not option.changes_prompts}


class Versioned(BaseModel):
    """A JSON file with a format number. One that is damaged or too new gives a clear error."""

    newest: ClassVar[int] = 1
    format: int = 1

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            stored = json.loads(path.read_bytes())
            if stored["format"] > cls.newest:
                raise InputError(
                    f"{path} is in format {stored['format']}, and this Pagella reads up to "
                    f"{cls.newest}: upgrade Pagella."
                )
            return cls.model_validate(stored)
        except (ValueError, TypeError, KeyError):
            raise damaged(path) from None

    def write(self, path: Path) -> None:
        write_whole(path, [self.model_dump_json(indent=1).encode(), b"\n"])


def damaged(path: Path) -> InputError:
    return InputError(
        f"{path} is damaged: delete that file and run the same command again, "
        "which rebuilds it from the finished records."
    )


class RunManifest(Versioned):
    newest = FORMAT
    format: int = FORMAT
    model: str
    origin: str  # what tells this model from another of the same name; empty for predictions
    name: str | None = None  # of the system that made those predictions, if it was given


class DataManifest(BaseModel):
    source: str
    checksums: dict[str, str]  # of the files
    digest: str  # of the items and examples, so it is the same however the file was saved
    items: int
    items_checksum: str | None = None  # of items.jsonl
    size: int  # before --limit
    warnings: list[str]
    columns: dict[str, str] = {}  # the one that played each role
    unused: list[str] = []
    skipped_for_pictures: int = 0
    is_gated: bool | None = None  # or private, on the Hub. None where that was not noted

    def has_files_of(self, other: "DataManifest") -> bool:
        """Tell whether both were read from the same bytes, under whatever names."""
        return {*self.checksums.values()} == {*other.checksums.values()}


class StageManifest(BaseModel):
    records: int
    file: str | None = None  # format 1's one file; format 2 has an index


class Manifest(Versioned, serialize_by_alias=True):
    """What an evaluation asked, of which models, and how far it has got."""

    newest = FORMAT
    format: int = FORMAT
    task: str
    audit: AuditName | None = None
    definition: Task | None = None  # the task as resolved, which format 1 did not store
    version: int
    settings: dict[str, Any]
    chosen: list[str]  # the settings that differ from their defaults
    data: DataManifest
    backends: dict[str, Identity] = Field(alias="answerers")
    stages: dict[str, StageManifest]
    paths: list[str] = []  # by which the model computed the records
    finished: bool
    created: str
    requested: str | None = None  # again, after another evaluation that asks in the same way
    chat_template: str | None = None  # a checksum or "none", where the prompts would use one
    room_to_think: int = 0  # the most tokens that were added to a limit for a thought
    libraries: dict[str, str]

    @property
    def id(self) -> str:
        """A checksum, equal for evaluations that put the same items to the same models alike."""
        chosen = sorted(self.chosen_settings.items())
        # The names that columns may go by show in the items, if they matter.
        task = self.definition and self.definition.changed(columns={}).fingerprint
        return digest(task, chosen, self.data.digest, self.data.size, self.backends)[:8]

    @property
    def chosen_settings(self) -> dict[str, Any]:
        return {name: self.settings[name] for name in self.chosen}

    @property
    def task_checksum(self) -> str:
        """The checksum of a user's task file. Empty for a bundled task."""
        return self.definition.checksum if self.definition else ""

    @property
    def is_of_predictions(self) -> bool:
        """Whether the outputs came from a file, which has no origin."""
        return self.backends["model"].get("origin") == ""

    @property
    def is_of_logs(self) -> bool:
        """Whether the outputs came from lm-eval's logs."""
        return "lm-eval" in self.backends["model"]

    @property
    def is_local(self) -> bool:
        """Whether the model ran in Pagella's own engine. A server does not say its dtype."""
        return "dtype" in self.backends["model"] and not self.is_of_logs

    @property
    def weights(self) -> tuple[Any, ...]:
        """What tells one version of the model from another, wherever it runs."""
        return tuple(map(self.backends["model"].get, ("revision", "weights", "digest")))

    @property
    def last_requested(self) -> str:
        return self.requested or self.created

    @property
    def setup(self) -> dict[str, Any]:
        """The settings that decide how an item is put to the model, less those at their default."""
        names = [name for name in ("method", *self.chosen) if name not in _NOT_OF_SETUP]
        setup = {name: self.settings[name] for name in names if name in self.settings}
        if path := setup.get("shots_from"):
            setup["shots_from"] = PurePath(path).name
        if self.definition and self.definition.scorer == JUDGE and "judge" in self.backends:
            setup["judge"] = self.backends["judge"]["name"]
        if self.task_checksum:
            setup["definition"] = self.task_checksum
        return setup | ({"version": self.version} if self.version > 1 else {})

    @model_validator(mode="after")
    def _check_complete(self) -> Self:
        has_task = self.definition is not None or self.format == 1
        if not (has_task and {"seed", *self.chosen} <= self.settings.keys()):
            raise ValueError("a part is missing")
        if "model" not in self.backends or (self.finished and not self.stages):
            raise ValueError("a part is missing")
        return self

    @model_validator(mode="before")
    @classmethod
    def _take_audit_from_settings(cls, stored: Any) -> Any:
        return {"audit": stored["settings"].get("audit")} | stored

    @field_serializer("definition")
    def _without_defaults(self, task: Task) -> dict[str, Any]:
        return task.model_dump(mode="json", exclude_defaults=True)
