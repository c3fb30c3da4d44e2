"""A run: a folder with one model's evaluations."""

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

from pagella.core import pictures
from pagella.core.cache import write_whole
from pagella.core.digests import digest, digest_each, file_digest
from pagella.core.errors import InputError, PagellaError
from pagella.core.plan import Dataset, Plan
from pagella.core.requests import Identity
from pagella.store.evaluation import Evaluation
from pagella.store.manifest import DataManifest, Manifest, RunManifest
from pagella.store.records import spelt

_LIBRARIES = ("pagella", "torch", "transformers", "tokenizers", "peft", "stanza")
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

    def begin(self, plan: Plan, answerers: Mapping[str, Identity]) -> Evaluation:
        """The plan's evaluation: the stored one if there is one, or else a new one."""
        task, dataset = plan.task, plan.dataset
        items_checksum = digest_each(map(spelt, dataset.items))
        own = ([each.key for each in shown] for shown in dataset.own_examples.values())
        data_digest = digest(items_checksum, list(map(spelt, dataset.examples)), *own)
        chosen = plan.settings.model_dump(mode="json", exclude_defaults=True)
        what = [task.fingerprint, sorted(chosen.items()), data_digest, dataset.size]
        folder = self.folder / f"{task.name}-{digest(*what, dataset.warnings, answerers)[:8]}"

        self._keep_pictures(dataset)
        items = folder / "items.jsonl"
        if not items.exists() or file_digest(items) != items_checksum:
            write_whole(items, (to_json(spelt(item)) + b"\n" for item in dataset.items))
        if (folder / "manifest.json").exists():
            stored = Evaluation(folder, Manifest.read(folder / "manifest.json"), self.model)
            if stored.manifest.definition != task:  # in its title, say, which asks nothing new
                stored.manifest.definition = task
                stored.save()
            return stored
        data = DataManifest(
            source=dataset.source.name,
            checksums=dataset.source.checksums(),
            digest=data_digest,
            items=len(dataset.items),
            items_checksum=items_checksum,
            size=dataset.size,
            warnings=list(dataset.warnings),
            columns=dict(dataset.columns),
            unused=list(dataset.unused),
            skipped_for_pictures=dataset.skipped_for_pictures,
        )
        manifest = Manifest(
            task=task.name,
            audit=plan.audit,
            definition=task,
            version=task.version,
            settings=plan.settings.model_dump(mode="json"),
            chosen=list(chosen),
            data=data,
            answerers=dict(answerers),
            stages={},
            finished=False,
            created=datetime.now(UTC).isoformat(timespec="milliseconds"),
            libraries=library_versions(),
        )
        manifest.replaces = [old.name for old in self._in_format_1(manifest, dataset.items)]
        return Evaluation(folder, manifest, self.model)

    def picture(self, name: str) -> Path:
        return self.folder / "pictures" / Path(name).name

    def _keep_pictures(self, dataset: Dataset[Any]) -> None:
        shown = chain(dataset.items, dataset.examples, *dataset.own_examples.values())
        for name in {name for item in shown for name in getattr(item, "pictures", ())}:
            if not self.picture(name).exists():
                write_whole(self.picture(name), [pictures.cached(name).read_bytes()])

    def _in_format_1(self, new: Manifest, items: Sequence[Any]) -> Iterator[Evaluation]:
        """The same evaluation as an earlier release stored it, finished or not."""
        for path in self.folder.glob(f"{escape(new.task)}-*/manifest.json"):
            with suppress(PagellaError):  # a damaged one says so when it is shown
                old = Evaluation(path.parent, Manifest.read(path), self.model)
                then = old.manifest
                same = (then.format, then.version, then.audit) == (1, new.version, new.audit)
                same &= then.answerers == new.answerers
                same &= all(new.settings.get(name) == then.settings[name] for name in then.settings)
                same &= all(name in then.settings or name == "min_tokens" for name in new.chosen)
                if same and _rows(old.items(type(items[0]))) == _rows(items):
                    yield old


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


def run_folder(model: Identity, out: Path | None, among: Path = Path("runs")) -> Path:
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
