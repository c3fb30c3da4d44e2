"""The files that describe a run and its evaluations. docs/runs.md is their specification."""

import json
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ValidationError

from pagella.core.cache import write_whole
from pagella.core.errors import InputError
from pagella.core.requests import Identity

FORMAT = 1


class Versioned(BaseModel):
    format: int = FORMAT

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            stored = json.loads(path.read_bytes())
            if stored["format"] > FORMAT:
                raise InputError(
                    f"{path} is in format {stored['format']}, and this Pagella reads up to "
                    f"{FORMAT}: upgrade Pagella."
                )
            return cls.model_validate(stored)
        except (ValueError, TypeError, KeyError, ValidationError):
            raise InputError(
                f"{path} is damaged: delete that file and run the same command again, "
                "which rebuilds it from the finished records."
            ) from None

    def write(self, path: Path) -> None:
        write_whole(path, [self.model_dump_json(indent=1).encode(), b"\n"])


class RunManifest(Versioned):
    model: str
    origin: str  # what tells this model from another of the same name


class DataManifest(BaseModel):
    source: str
    checksums: dict[str, str]  # of the files
    digest: str  # of the items, so it is the same however the file was saved
    items: int
    size: int  # before --limit
    warnings: list[str]


class StageManifest(BaseModel):
    file: str
    records: int


class Manifest(Versioned):
    suite: str
    task: str
    version: int
    settings: dict[str, Any]
    chosen: list[str]  # the settings that differ from their defaults
    data: DataManifest
    answerers: dict[str, Identity]
    stages: dict[str, StageManifest]
    paths: list[str] = []  # by which the model computed the records
    finished: bool
    created: str
    libraries: dict[str, str]
