"""Data sets on the Hugging Face Hub, and the Hub's refusals in plain words."""

import errno
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pagella.core.cache import cache_folder, write_whole
from pagella.core.digests import digest
from pagella.core.errors import InputError, PagellaError, listing

_ADDRESS = re.compile(
    r"(?P<stem>hf:(?P<repository>[\w.-]+/[\w.-]+)(?:@(?P<revision>[^/]+))?)"
    r"(?:/(?P<config>[^/]*)(?:/(?P<split>[^/]+))?)?"
)
TIMEOUT = 10  # seconds


def dataset_files(address: str) -> tuple[Path, ...]:
    """Download the files of hf:owner/name[@revision][/config[/split]], or find them cached."""
    from huggingface_hub import HfApi, hf_hub_download, try_to_load_from_cache

    parts = _ADDRESS.fullmatch(address)
    if parts is None:
        raise InputError(f"{address} is not of the form hf:owner/name[@revision][/config[/split]].")
    repository = parts["repository"]
    try:
        commit = HfApi().dataset_info(repository, revision=parts["revision"], timeout=TIMEOUT).sha
        names = _file_names(parts, str(commit))
        files: list[Any] = [
            hf_hub_download(repository, name, repo_type="dataset", revision=commit)
            for name in names
        ]
    except hub_failures() as error:
        commit, names = recalled(address) or (None, [])
        files = [
            try_to_load_from_cache(repository, name, repo_type="dataset", revision=commit)
            for name in names
        ]
        if not files or not all(isinstance(file, str) for file in files):
            raise hub_error(f"the data set {address}", error) from error
    else:
        remember(address, [commit, names])
    return tuple(map(Path, files))


def _file_names(parts: re.Match[str], commit: str) -> list[str]:
    """`datasets` only locates the files: its own reader turns 3.50 into 3.5 and NA into null."""
    import datasets

    address, stem, config = parts.string, parts["stem"], parts["config"]
    place = f"hf://datasets/{parts['repository']}"  # never a folder of the same name
    with _asking_datasets(address):
        module = datasets.load.dataset_module_factory(place, revision=commit)
        known = module.builder_configs_parameters
        configs = [each.name for each in known.builder_configs]
        default = known.default_config_name or (configs[0] if len(configs) == 1 else None)
        config = _one_of(address, "configs", configs, config or default, stem)
        splits = datasets.load_dataset_builder(place, config, revision=commit).config.data_files
    only = str(next(iter(splits))) if len(splits) == 1 else None
    split = _one_of(address, "splits", splits, parts["split"] or only, f"{stem}/{config}")
    return [url.partition(f"@{commit}/")[2] for url in splits[split]]


def _one_of(address: str, what: str, known: Iterable[object], wanted: str | None, stem: str) -> str:
    names = [str(name) for name in known]
    if wanted is None or wanted not in names:
        raise InputError(
            f"{address} has the {what} {listing(names)}: name one, as in {stem}/{names[0]}."
        )
    return wanted


@contextmanager
def _asking_datasets(address: str) -> Iterator[None]:
    import datasets

    # It would report each data set's name to a counter on S3, whatever HF_ENDPOINT says.
    counting = datasets.config.HF_UPDATE_DOWNLOAD_COUNTS
    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False
    try:
        yield
    except (datasets.exceptions.DataFilesNotFoundError, datasets.data_files.EmptyDatasetError):
        raise InputError(f"{address} has no data files: check the name and revision.") from None
    except (ValueError, RuntimeError, FileNotFoundError) as error:
        if "is a gated dataset" in str(error):  # it keeps nothing else of the Hub's error
            raise _gated(f"the data set {address}") from error
        raise InputError(f"{address} cannot be read: {' '.join(str(error).split())}") from error
    finally:
        datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = counting


def remember(question: str, answer: object) -> None:
    """Only the Hub knows which files make up a split or a model, and offline runs need to."""
    if recalled(question) != answer:
        write_whole(_note(question), [json.dumps(answer).encode()])


def recalled(question: str) -> Any:
    return json.loads(note.read_bytes()) if (note := _note(question)).exists() else None


def _note(question: str) -> Path:
    return cache_folder("hub", digest(question)[:16] + ".json")


def hub_failures() -> tuple[type[Exception], ...]:
    import httpx2
    from huggingface_hub.errors import HFValidationError

    return OSError, HFValidationError, httpx2.HTTPError


def hub_error(what: str, error: BaseException) -> PagellaError:
    """Why the Hub did not hand over `what`, from the error or the ones that led to it."""
    import httpx2
    from huggingface_hub import errors

    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EACCES, errno.EROFS):
        return PagellaError(f"The cache cannot take {what} ({error.strerror}): see HF_HOME.")
    for cause in _causes(error):
        if isinstance(cause, errors.HFValidationError):
            return InputError(f"The Hub does not allow a name like that of {what}: check it.")
        if isinstance(cause, errors.GatedRepoError):
            return _gated(what)
        if isinstance(cause, errors.RevisionNotFoundError):
            return InputError(f"The Hub has no such revision of {what}: check its name.")
        if isinstance(cause, errors.HfHubHTTPError):
            if (status := cause.response.status_code) not in (401, 403, 404):
                return PagellaError(f"The Hub answered {status} for {what}: try again later.")
            return InputError(
                f"The Hub does not have {what}, or will not show it to you: "
                "check the name, and run hf auth login if it is private."
            )
        if isinstance(cause, httpx2.RemoteProtocolError | httpx2.ReadError):
            return PagellaError(
                f"The Hub broke off before sending {what}: run the same command again."
            )
    return PagellaError(
        f"The Hub cannot be reached, and the cache does not hold {what}: check the network, "
        "or run pagella fetch first on a machine that has one."
    )


def _gated(what: str) -> InputError:
    return InputError(
        f"Access to {what} is gated: accept its terms on huggingface.co, then run hf auth login."
    )


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__
