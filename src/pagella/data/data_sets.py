"""Finding the files of a data set's split with `datasets`, in a folder or on the Hub."""

import glob
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import fields
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pagella.core.cache import cache_folder
from pagella.core.digests import file_digest
from pagella.core.errors import InputError, listing
from pagella.data.tables import is_table

CACHE = "datasets"  # the part of Pagella's cache that holds their files
_BAD_INPUT = FileNotFoundError, ImportError, LookupError, RuntimeError, TypeError, ValueError


def is_data_set(folder: Path) -> bool:
    """Whether `save_to_disk` wrote the folder, or its card lists configs."""
    card = folder / "README.md"
    return _is_saved(folder) or (card.is_file() and b"\nconfigs:" in card.read_bytes())


def folder_files(folder: Path, config: str | None, split: str | None) -> tuple[Path, ...]:
    """Find a split's files in a copy of a data set, or in a folder from `save_to_disk`."""
    if not _is_saved(folder):
        return split_files(str(folder.resolve()), str(folder), config, split)
    with _library(str(folder)) as datasets:
        dataset = datasets.load_from_disk(str(folder), keep_in_memory=False)
        if isinstance(dataset, datasets.DatasetDict):
            dataset = dataset[_choose(str(folder), "splits", list(dataset), split, str(folder))]
        return _arrow_files(dataset)


def preferred_files(folder: Path, split: str | None) -> tuple[Path, ...]:
    """Find the files of this split in a folder, or else of its only one."""
    with suppress(InputError):
        return folder_files(folder, None, split)
    return folder_files(folder, None, None)


def split_files(
    path: str,
    name: str,
    config: str | None,
    split: str | None,
    *,
    revision: str | None = None,
    download: Callable[[str], Path] = Path,
    address: str | None = None,
) -> tuple[Path, ...]:
    """Find a split's files at a `path` that `load_dataset` takes, and download only those.

    Messages call the data set `name`, and the example in them starts with `address`.
    """
    with _library(name) as datasets:
        try:
            builder = datasets.load_dataset_builder(
                path, config, revision=revision, cache_dir=str(cache_folder(CACHE))
            )
        except ValueError:
            configs = datasets.get_dataset_config_names(path, revision=revision)
            _choose(name, "configs", configs, config, address)
            raise
        splits = {str(key): urls for key, urls in builder.config.data_files.items()}
        config_address = address and f"{address}/{builder.config.name}"
        urls = splits[_choose(name, "splits", list(splits), split, config_address)]
    files = tuple(map(download, urls))
    with _library(name) as datasets:  # the download's errors are the Hub's, and stay outside
        return _readable_files(datasets, builder, files)


def save_dataset(dataset: Any, folder: Path) -> Path:
    """Save a `datasets.Dataset` with its pictures, as one file in a folder named by its content."""
    folder.mkdir(parents=True, exist_ok=True)
    with _library("The data set"), TemporaryDirectory(dir=folder) as scratch:
        dataset.save_to_disk(scratch, num_shards=1)
        [draft] = Path(scratch).glob("*.arrow")
        path = folder / file_digest(draft)[:16] / "dataset.arrow"
        path.parent.mkdir(exist_ok=True)
        return draft.replace(path)


def _readable_files(datasets: Any, builder: Any, files: tuple[Path, ...]) -> tuple[Path, ...]:
    """Have `datasets` convert the files to Arrow, unless they are tables that need no card.

    Those are read as text, since `datasets` would guess types, and read `007` as 7.
    """
    common = {field.name for field in fields(datasets.BuilderConfig)}
    options = {
        key: value
        for key, value in vars(builder.config).items()
        if key not in common and value != getattr(builder.BUILDER_CONFIG_CLASS(), key)
    }
    features = builder.info.features or {}
    has_classes = any(isinstance(feature, datasets.ClassLabel) for feature in features.values())
    if all(map(is_table, files)) and options.keys() <= {"sep"} and not has_classes:
        return files
    dataset = datasets.load_dataset(
        builder.name,
        data_files=[glob.escape(str(file)) for file in files],
        split="train",
        cache_dir=str(cache_folder(CACHE)),
        keep_in_memory=False,
        **{"features": builder.info.features, **options},
    )
    if builder.name == "imagefolder":  # whose rows hold only the paths of their pictures
        return (save_dataset(dataset, cache_folder(CACHE)),)
    return _arrow_files(dataset)


def _arrow_files(dataset: Any) -> tuple[Path, ...]:
    return tuple(Path(file["filename"]) for file in dataset.cache_files)


def _is_saved(folder: Path) -> bool:
    is_one_split = (folder / "state.json").is_file() and (folder / "dataset_info.json").is_file()
    return is_one_split or (folder / "dataset_dict.json").is_file()


def _choose(
    name: str, what: str, choices: Sequence[str], wanted: str | None, address: str | None
) -> str:
    """Return the config or split that was named, or else the only one."""
    if wanted in choices or (wanted is None and len(choices) == 1):
        return wanted or choices[0]
    example = f", as in {address}/{choices[0]}" if address else ""
    raise InputError(f"{name} has the {what} {listing(choices)}: name one{example}.")


@contextmanager
def _library(name: str) -> Iterator[Any]:
    """Import `datasets`, and turn its complaints about a data set into errors with a remedy."""
    from datasets import data_files, exceptions
    from yaml import YAMLError

    try:
        with quiet_datasets() as datasets:
            yield datasets
    except exceptions.DatasetNotFoundError:
        raise  # the Hub's refusal, which `hub_error` explains
    except (exceptions.DataFilesNotFoundError, data_files.EmptyDatasetError):
        raise InputError(f"{name} has no data files: check the name and revision.") from None
    except (exceptions.DatasetsError, YAMLError, *_BAD_INPUT) as error:
        if "Dataset scripts" in str(error):
            raise InputError(
                f"{name} is built by a script, which Pagella does not run: "
                "name a revision that holds data files, or pass a file."
            ) from None
        reason = " ".join(str(error.__cause__ or error).split())
        raise InputError(
            f"{name} cannot be read by datasets ({reason}): check the revision, or pass a file."
        ) from error


@contextmanager
def quiet_datasets() -> Iterator[Any]:
    """Import `datasets`, and keep it from drawing bars and from reporting what it reads."""
    import datasets

    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False  # or it calls S3, even for local files
    had_progress_bars = not datasets.are_progress_bars_disabled()
    datasets.disable_progress_bars()
    try:
        yield datasets
    finally:
        if had_progress_bars:
            datasets.enable_progress_bars()
