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
from pagella.store.manifest import FORMAT, DataManifest, Manifest, RunManifest
from pagella.store.records import non_default_fields

_LIBRARIES = ("pagella", "torch", "transformers", "tokenizers", "peft", "stanza")
RUNS = Path("runs")
# What a study writes beside its runs.
STUDY_REPORT, STUDY_FIGURES, STUDY_TABLES = "report.html", "figures", "tables"


@dataclass(frozen=True)
class Run:
    folder: Path
    model: str

    def evaluations(self) -> list[Evaluation]:
        """Oldest first."""
        stored = [
            Evaluation(path.parent, Manifest.read(path), self.model)
            for path in self.folder.glob("*/manifest.json")
        ]
        return sorted(stored, key=lambda found: (found.manifest.created, found.name))

    def begin(
        self, task: Task, options: Options, dataset: Dataset[Any], backends: Mapping[str, Identity]
    ) -> Evaluation:
        """Return the stored evaluation of these if there is one, or else a new one."""
        new = _new_manifest(task, options, dataset, backends)
        siblings = list(self._evaluations_of(new.task))
        same = [
            old for old in siblings if (old.manifest.format, old.manifest.id) == (FORMAT, new.id)
        ]
        folder = self.folder / f"{new.task}-{new.id}"
        if same:  # an earlier release named the folder otherwise, and may have made several
            folder = max(same, key=lambda old: old.manifest.last_requested).folder

        self._keep_pictures(dataset)
        items = folder / "items.jsonl"
        if not items.exists() or file_digest(items) != new.data.items_checksum:
            write_whole(
                items, (to_json(non_default_fields(item)) + b"\n" for item in dataset.items)
            )
        if not (folder / "manifest.json").exists():
            new.replaces = [
                old.name for old in siblings if _is_in_format_1(old, new, dataset.items)
            ]
            return Evaluation(folder, new, self.model)
        stored = Evaluation(folder, Manifest.read(folder / "manifest.json"), self.model)
        _refresh(stored, new, siblings)
        return stored

    def picture(self, name: str) -> Path:
        return self.folder / "pictures" / Path(name).name

    def _keep_pictures(self, dataset: Dataset[Any]) -> None:
        shown = chain(dataset.items, dataset.examples, *dataset.own_examples.values())
        for name in {name for item in shown for name in getattr(item, "pictures", ())}:
            if not self.picture(name).exists():
                write_whole(self.picture(name), [pictures.cache_path(name).read_bytes()])

    def _evaluations_of(self, task: str) -> Iterator[Evaluation]:
        for path in self.folder.glob(f"{escape(task)}-*/manifest.json"):
            with suppress(PagellaError):  # a damaged one says so when it is shown
                if (manifest := Manifest.read(path)).task == task:
                    yield Evaluation(path.parent, manifest, self.model)


def _new_manifest(
    task: Task, options: Options, dataset: Dataset[Any], backends: Mapping[str, Identity]
) -> Manifest:
    settings, chosen = options.stored(task.kind)
    items_checksum = digest_each(map(non_default_fields, dataset.items))
    examples = ([each.key for each in shown] for shown in dataset.own_examples.values())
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
        is_gated=is_gated(task.data) or is_gated(dataset.source.name),  # a copy is too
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
    if old.data.warnings != new.data.warnings or gating_changed:
        changes["data"] = new.data
    rivals = (each.manifest for each in siblings if each.manifest.setup == old.setup)
    if any(rival.last_requested > old.last_requested for rival in rivals):
        changes["requested"] = new.created
    if changes:
        stored.manifest = old.model_copy(update=changes)
        if os.access(stored.folder, os.W_OK):  # a finished run may be someone else's
            stored.save()


def _is_in_format_1(old: Evaluation, new: Manifest, items: Sequence[Any]) -> bool:
    """Whether it is the same evaluation as an earlier release stored it, finished or not."""
    then = old.manifest
    same = (then.format, then.version, then.audit) == (1, new.version, new.audit)
    same &= then.backends == new.backends
    same &= all(new.settings.get(name) == then.settings[name] for name in then.settings)
    same &= all(name in then.settings or name == "min_tokens" for name in new.chosen)
    with suppress(PagellaError):
        return same and _rows(old.items(type(items[0]))) == _rows(items)
    return False


def _rows(items: Sequence[Any]) -> list[tuple[int, object]]:
    """An item with a key is known by it, since format 1 stored less of it."""
    return [(item.row, vars(item).get("key", item)) for item in items]


def open_run(folder: Path) -> Run:
    if not (folder / "run.json").is_file():
        raise InputError(f"{folder} is not a run: pass a folder that pagella run wrote.")
    stored = RunManifest.read(folder / "run.json")
    # A file of predictions does not say who made them, and a run may hold several.
    return Run(folder, stored.model if stored.origin else stored.name or folder.resolve().name)


def runs_among(paths: Iterable[Path]) -> Iterator[Path]:
    """A folder of runs stands for them all, and `study/*` for no more than that."""
    for path in paths:
        if (path / "run.json").exists():
            yield path
        elif inside := sorted(path.glob("*/run.json")):
            yield from (each.parent for each in inside)
        elif not _is_output_of_a_study(path):
            yield path


def _is_output_of_a_study(path: Path) -> bool:
    named_so = path.name in (STUDY_REPORT, STUDY_FIGURES, STUDY_TABLES)
    return named_so and any(path.parent.glob("*/run.json"))


def run_folder(model: Identity, out: Path | None, among: Path = RUNS) -> Path:
    """Where this model's evaluations go. Nothing is written."""
    if out is not None:
        if out.exists() and not out.is_dir():
            raise InputError(f"{out} is a file, and a run is a folder: choose another --out.")
        if not _is_free_for(out, model):
            raise InputError(f"{out} holds another model, {open_run(out).model}: change --out.")
        return out
    label = re.sub(r"[^\w.@-]+", "-", str(model.get("label", model["name"])).lower()).strip("-.")
    folder = among / (label or "model")
    if _is_free_for(folder, model):
        return folder
    return folder.with_name(f"{folder.name}-{digest(_origin(model))[:6]}")


def known_as(model: Identity, runs: Iterable[Path]) -> Identity:
    """The names under which these runs know the same local weights, if they have since moved."""
    if not (model.get("origin") and model.get("revision")):
        return {}
    found: Identity = {}
    for path in (path for run in runs for path in sorted(run.glob("*/manifest.json"))):
        with suppress(PagellaError):
            for old in Manifest.read(path).backends.values():
                if old.get("origin") == model["origin"]:
                    return {}
                if old.get("origin") and old.get("revision") == model["revision"]:
                    is_moved = old["name"] == model["name"] or not Path(old["origin"]).exists()
                    names: Identity = {n: old[n] for n in ("name", "label", "origin") if n in old}
                    found = found or (names if is_moved else {})
    return found


def create_run(model: Identity, out: Path | None) -> Run:
    folder = run_folder(model, out)
    if not (folder / "run.json").exists():
        RunManifest(model=model["name"], origin=_origin(model)).write(folder / "run.json")
    return open_run(folder)


def name_run(model: Identity, out: Path | None, name: str) -> Path:
    """The folder of a run of predictions, which from now on has this name for their system."""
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
        try:
            versions[library] = version(library)
        except PackageNotFoundError:
            continue
    return versions
