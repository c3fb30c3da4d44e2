"""Downloading data sets from the Hugging Face Hub, and explaining the Hub's errors."""

import errno
import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

from pagella.core import cache
from pagella.core.errors import InputError, MissingDataError, PagellaError
from pagella.data.data_sets import CACHE, folder_files, split_files

_ADDRESS = re.compile(
    r"(?P<stem>hf:(?P<repository>(?:[\w.-]+/)?[\w.-]+)(?:@(?P<revision>[^/]+))?)"
    r"(?:/(?P<config>[^/]+)?(?:/(?P<split>[^/]+))?)?"
)
_FORM = "hf:owner/name[@revision][/config[/split]]"
TIMEOUT = 10  # seconds
_BRIEF_TIMEOUT = 2  # for an answer that a command can do without


def dataset_files(address: str) -> tuple[Path, ...]:
    """Download the files of hf:owner/name[@revision][/config[/split]], or find them cached."""
    from huggingface_hub.errors import RepositoryNotFoundError

    parts = _parse(address)
    try:
        return _download(parts)
    except hub_failures() as error:
        if files := _fetched_files(address) or _snapshot_files(parts):
            return files
        if "/" not in parts["repository"] and isinstance(error, RepositoryNotFoundError):
            raise InputError(
                f"{address} is not of the form {_FORM}, "
                "nor one of the data sets that the Hub knows without an owner."
            ) from error
        raise hub_error(f"the data set {address}", error) from error


def is_gated(address: object) -> bool | None:
    """Whether a data set was gated or private when the Hub was last asked, or None if unknown."""
    parts = _ADDRESS.fullmatch(str(address))
    gated: bool | None = cache.get(f"is {parts['repository']} gated") if parts else None
    return gated


def note_gating(repositories: Iterable[str]) -> None:
    """Ask the Hub about data sets that another library has fetched, until it cannot be reached."""
    for name in (name for name in repositories if is_gated(f"hf:{name}") is None):
        from huggingface_hub import HfApi
        from huggingface_hub.errors import HFValidationError, RepositoryNotFoundError

        try:
            _keep_gating(name, HfApi().dataset_info(name, timeout=_BRIEF_TIMEOUT))
        except (HFValidationError, RepositoryNotFoundError):
            continue
        except hub_failures():
            return


def _keep_gating(repository: str, info: Any) -> None:
    cache.put(f"is {repository} gated", bool(info.gated or info.private))


def find_local_copy(address: str, folder: Path) -> tuple[Path, ...]:
    """Find an address's files in a folder of data sets, or in the data set's own folder."""
    parts = _parse(address)
    repository = parts["repository"]
    name = repository.rpartition("/")[2]
    candidates = [folder / repository, folder / name]
    snapshots = f"datasets--{repository.replace('/', '--')}/snapshots/*"
    if folder.resolve().name == name or folder.resolve().match(snapshots):
        candidates.append(folder)
    for candidate in chain(candidates, folder.glob(f"*/{repository}")):
        if candidate.is_dir():
            return folder_files(candidate, parts["config"], parts["split"])
    raise MissingDataError(
        f"{folder} has no folder {repository}: pass the file itself, or fetch it with "
        f"hf download {repository} --repo-type dataset --local-dir {folder / repository}."
    )


def _parse(address: str) -> re.Match[str]:
    if (parts := _ADDRESS.fullmatch(address)) is None:
        raise InputError(f"{address} is not of the form {_FORM}.")
    return parts


def _download(parts: re.Match[str]) -> tuple[Path, ...]:
    """Download a split into Pagella's cache, and record its files there for offline runs.

    The offline cache of `datasets` will not do: it gives the newest revision, whichever is asked.
    """
    from huggingface_hub import HfApi, hf_hub_download

    address, root = parts.string, cache.cache_folder(CACHE).resolve()
    info = HfApi().dataset_info(parts["repository"], revision=parts["revision"], timeout=TIMEOUT)
    _keep_gating(parts["repository"], info)
    # The Hub redirects an old name to the present one.
    repository, commit = info.id, str(info.sha)

    def download_file(url: str) -> Path:
        name = url.removeprefix(f"hf://datasets/{repository}@{commit}/")
        path = hf_hub_download(
            repository, name, repo_type="dataset", revision=commit, local_dir=root / commit
        )
        return Path(path)

    files = _fetched_files(address, commit) or split_files(
        f"hf://datasets/{repository}",
        address,
        parts["config"],
        parts["split"],
        revision=commit,
        download=download_file,
        address=parts["stem"],
    )
    names = [file.resolve().relative_to(root).as_posix() for file in files]
    cache.put(f"files of {address}", [commit, names])
    return files


def _fetched_files(address: str, commit: str | None = None) -> tuple[Path, ...]:
    """Find the files that were last downloaded for an address, if they are of this commit."""
    last_commit, names = cache.get(f"files of {address}") or (None, [])
    files = tuple(cache.cache_folder(CACHE, name) for name in names)
    return files if commit in (None, last_commit) and all(map(Path.is_file, files)) else ()


def _snapshot_files(parts: re.Match[str]) -> tuple[Path, ...]:
    """Find an address's files in the snapshot that `hf download` left in the Hub's cache."""
    from huggingface_hub import snapshot_download

    repository, revision = parts["repository"], parts["revision"]
    with suppress(*hub_failures()):
        snapshot = Path(
            snapshot_download(
                repository, repo_type="dataset", revision=revision, local_files_only=True
            )
        )
        if any(file.name != "README.md" for file in snapshot.iterdir()):  # `datasets` leaves that
            return folder_files(snapshot, parts["config"], parts["split"])
    return ()


def hub_failures() -> tuple[type[Exception], ...]:
    import httpx2
    from huggingface_hub.errors import HFValidationError

    return OSError, HFValidationError, httpx2.HTTPError


def hub_error(what: str, error: BaseException) -> PagellaError:
    """Explain why the Hub did not send `what`, from the error or its causes."""
    import httpx2
    from huggingface_hub import errors

    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EACCES, errno.EROFS):
        return PagellaError(f"The cache cannot take {what} ({error.strerror}): see HF_HOME.")
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, errors.HFValidationError):
            return InputError(f"The Hub does not allow a name like that of {what}: check it.")
        # `datasets` drops the cause of its error, so only its words tell.
        if isinstance(cause, errors.GatedRepoError) or "is a gated dataset" in str(cause):
            return InputError(
                f"Access to {what} is gated: accept its terms on huggingface.co, "
                "then run hf auth login."
            )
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
            remedy = "run the same command again"
            return PagellaError(f"The Hub broke off before sending {what}: {remedy}.")
        cause = cause.__cause__
    return PagellaError(
        f"The Hub cannot be reached, and the cache does not hold {what}: check the network, "
        "or run pagella fetch first on a machine that has one."
    )
