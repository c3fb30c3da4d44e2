"""A run: a folder with one model's evaluations."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from glob import escape
from importlib.metadata import PackageNotFoundError, version
from itertools import chain
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from pagella.core.cache import write_whole
from pagella.core.digests import digest, digest_each, file_digest
from pagella.core.errors import InputError, PagellaError
from pagella.core.options import Options
from pagella.core.requests import Identity
from pagella.core.task import Task
from pagella.data import pictures
from pagella.data.dataset import Dataset
from pagella.data.hub import is_gated
from pagella.store.evaluation import Evaluation
from pagella.store.manifest import DataManifest, Manifest, RunManifest
from pagella.store.records import non_default_fields

_LIBRARIES = ("pagella", "torch", "transformers", "tokenizers", "peft", "stanza")
RUNS = Path("runs")
# What a study writes beside its runs.
_STUDY_OUTPUTS = STUDY_REPORT, STUDY_FIGURES, STUDY_TABLES = "report.html", "figures", "tables"


@dataclass(frozen=True)
class Run:
    folder: Path
    model: str

    def evaluations(self) -> list[Evaluation]:
        """List the stored evaluations, oldest first."""
        stored = [
            Evaluation(path.parent, Manifest.read(path), self.model)
            for path in self.folder.glob("*/manifest.json")
        ]
        return sorted(stored, key=lambda evaluation: (evaluation.manifest.created, evaluation.name))

    def begin(
        self, task: Task, options: Options, dataset: Dataset[Any], backends: Mapping[str, Identity]
    ) -> Evaluation:
        """Resume the stored evaluation of this task, options, data and models, or start one."""
        new = _new_manifest(task, options, dataset, backends)
        siblings = list(self._evaluations_of(new.task))
        matches = [old for old in siblings if old.manifest.id == new.id]
        folder = self.folder / f"{new.task}-{new.id}"
        if matches:  # an earlier release named the folder otherwise, and may have made several
            folder = max(matches, key=lambda old: old.manifest.last_requested).folder

        self._store_pictures(dataset)
        items = folder / "items.jsonl"
        if not items.exists() or file_digest(items) != new.data.items_checksum:
            write_whole(items, (to_json(non_default_fields(i)) + b"\n" for i in dataset.items))
        # They lie beside the items, so that they change neither an id nor a signature.
        evaluation = Evaluation(folder, new, self.model)
        evaluation.save_categories(dataset.categories)
        if not (folder / "manifest.json").exists():
            return evaluation
        stored = Evaluation(folder, Manifest.read(folder / "manifest.json"), self.model)
        _refresh(stored, new, siblings)
        return stored

    def picture(self, name: str) -> Path:
        return self.folder / "pictures" / Path(name).name

    def _store_pictures(self, dataset: Dataset[Any]) -> None:
        items = chain(dataset.items, dataset.examples, *dataset.own_examples.values())
        for name in {name for item in items for name in getattr(item, "pictures", ())}:
            if not self.picture(name).exists():
                write_whole(self.picture(name), [pictures.cache_path(name).read_bytes()])

    def _evaluations_of(self, task: str) -> Iterator[Evaluation]:
        for path in self.folder.glob(f"{escape(task)}-*/manifest.json"):
            with suppress(PagellaError):  # a damaged one says so when it is items
                if (manifest := Manifest.read(path)).task == task:
                    yield Evaluation(path.parent, manifest, self.model)


def _new_manifest(
    task: Task, options: Options, dataset: Dataset[Any], backends: Mapping[str, Identity]
) -> Manifest:
    settings, chosen = options.stored(task.kind)
    items_checksum = digest_each(map(non_default_fields, dataset.items))
    examples = ([item.key for item in items] for items in dataset.own_examples.values())
    data = DataManifest(
        source=dataset.source.name,
        checksums=dataset.source.checksums(),
        digest=digest(items_checksum, list(map(non_default_fields, dataset.examples)), *examples),
        items=len(dataset.items),
        items_checksum=items_checksum,
        size=dataset.size,
        warnings=list(dataset.warnings),
        columns=dict(dataset.columns),
        unused=list(dataset.unused),
        skipped_for_pictures=dataset.skipped_for_pictures,
        is_gated=is_gated(task.data) or dataset.source.is_gated,  # a copy is too
    )
    return Manifest(
        task=task.name,
        audit=options.audit,
        definition=task,
        version=task.version,
        settings=settings,
        chosen=chosen,
        data=data,
        answerers=dict(backends),
        stages={},
        finished=False,
        created=datetime.now(UTC).isoformat(timespec="microseconds"),
        libraries=library_versions(),
    )


def _refresh(stored: Evaluation, new: Manifest, siblings: Sequence[Evaluation]) -> None:
    """Update what asks nothing new, such as a title or a warning. A plain rerun writes nothing."""
    old = stored.manifest
    changes: dict[str, Any] = {}
    if old.definition != new.definition:
        changes["definition"] = new.definition
    gating_changed = new.data.is_gated not in (None, old.data.is_gated)
    # A user's scorer may read a column that is no part of the items.
    files_changed = not old.data.has_files_of(new.data)
    if old.data.warnings != new.data.warnings or gating_changed or files_changed:
        changes["data"] = new.data
    rivals = (other.manifest for other in siblings if other.manifest.setup == old.setup)
    if any(rival.last_requested > old.last_requested for rival in rivals):
        changes["requested"] = new.created
    if changes:
        stored.manifest = old.model_copy(update=changes)
        if os.access(stored.folder, os.W_OK):  # a finished run may be someone else's
            stored.save()


def open_run(folder: Path) -> Run:
    if not (folder / "run.json").is_file():
        raise InputError(f"{folder} is not a run: pass a folder that pagella run wrote.")
    stored = RunManifest.read(folder / "run.json")
    # A file of predictions does not say who made them, and a run may hold several.
    return Run(folder, stored.model if stored.origin else stored.name or folder.resolve().name)


def find_runs(folders: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """Expand each folder of runs into its runs, and drop the other files that `study/*` gives."""
    runs = []
    for path in map(Path, folders):
        if (path / "run.json").exists():
            runs.append(path)
        elif inside := sorted(path.glob("*/run.json")):
            runs += [file.parent for file in inside]
        elif not (path.name in _STUDY_OUTPUTS and any(path.parent.glob("*/run.json"))):
            runs.append(path)
    return runs


def run_folder(model: Identity, out: Path | None, parent: Path = RUNS) -> Path:
    """Choose the folder for a model's evaluations. Nothing is written."""
    if out is not None:
        if out.exists() and not out.is_dir():
            raise InputError(f"{out} is a file, and a run is a folder: choose another --out.")
        if not _is_free_for(out, model):
            raise InputError(f"{out} holds another model, {open_run(out).model}: change --out.")
        return out
    label = re.sub(r"[^\w.@-]+", "-", str(model.get("label", model["name"])).lower()).strip("-.")
    folder = parent / (label or "model")
    if _is_free_for(folder, model):
        return folder
    return folder.with_name(f"{folder.name}-{digest(_origin(model))[:6]}")


def previous_names(model: Identity, runs: Iterable[Path]) -> Identity:
    """Find the names under which these runs know the same local weights, if they have moved."""
    if not (model.get("origin") and model.get("revision")):
        return {}
    names: Identity = {}
    for path in (path for run in runs for path in sorted(run.glob("*/manifest.json"))):
        with suppress(PagellaError):
            for old in Manifest.read(path).backends.values():
                if old.get("origin") == model["origin"]:
                    return {}
                if not names and old.get("origin") and old.get("revision") == model["revision"]:
                    has_moved = old["name"] == model["name"] or not Path(old["origin"]).exists()
                    names = {
                        n: old[n] for n in ("name", "label", "origin") if has_moved and n in old
                    }
    return names


def create_run(model: Identity, out: Path | None) -> Run:
    folder = run_folder(model, out)
    if not (folder / "run.json").exists():
        RunManifest(model=model["name"], origin=_origin(model)).write(folder / "run.json")
    return open_run(folder)


def name_run(model: Identity, out: Path | None, name: str) -> Path:
    """Store the name of the system that made a run's predictions. Returns the run's folder."""
    path = create_run(model | {"label": name}, out).folder / "run.json"
    stored = RunManifest.read(path)
    if stored.name not in (None, name):
        raise InputError(f"{path.parent} holds another model, {stored.name}: change --out.")
    stored.model_copy(update={"name": name}).write(path)
    return path.parent


def _origin(model: Identity) -> str:
    return str(model.get("origin", model["name"]))


def _is_free_for(folder: Path, model: Identity) -> bool:
    path = folder / "run.json"
    return not path.exists() or RunManifest.read(path).origin == _origin(model)


def library_versions() -> dict[str, str]:
    versions = {}
    for library in _LIBRARIES:
        with suppress(PackageNotFoundError):
            versions[library] = version(library)
    return versions
