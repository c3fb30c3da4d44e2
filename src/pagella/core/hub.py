"""Data sets on the Hugging Face Hub, and the Hub's refusals in plain words."""

import errno
import json
import re
from pathlib import Path

from pagella.core.cache import cache_folder, write_whole
from pagella.core.digests import digest
from pagella.core.errors import InputError, PagellaError, listing

_ADDRESS = re.compile(
    r"hf:(?P<repository>[\w.-]+/[\w.-]+)(?:@(?P<revision>[^/]+))?"
    r"(?:/(?P<config>[^/]*)(?:/(?P<split>[^/]+))?)?"
)


def dataset_files(address: str) -> tuple[Path, ...]:
    """Download the files of hf:owner/name[@revision][/config[/split]], or find them cached."""
    parts = _ADDRESS.fullmatch(address)
    if parts is None:
        raise InputError(f"{address} is not of the form hf:owner/name[@revision][/config[/split]].")
    # Only the Hub knows which files make up a split, so its answer is kept for offline runs.
    remembered = cache_folder("hub", digest(address)[:16] + ".json")
    try:
        files = _download(address, **parts.groupdict())
    except hub_failures() as error:
        files = json.loads(remembered.read_bytes()) if remembered.exists() else []
        if not files or not all(Path(file).exists() for file in files):
            raise hub_error(f"the data set {address}", error) from error
    else:
        write_whole(remembered, [json.dumps(files).encode()])
    return tuple(map(Path, files))


def _download(
    address: str, repository: str, revision: str | None, config: str | None, split: str | None
) -> list[str]:
    import datasets
    from huggingface_hub import HfApi, hf_hub_download

    try:
        commit = HfApi().dataset_info(repository, revision=revision, timeout=30).sha
        # `datasets` only locates the files: its own reader turns 3.50 into 3.5 and NA into null.
        builder = datasets.load_dataset_builder(repository, config or None, revision=commit)
    except (ValueError, RuntimeError) as error:
        raise InputError(f"{address} cannot be read: {' '.join(str(error).split())}") from error
    splits = {str(name): files for name, files in builder.config.data_files.items()}
    if split is None and len(splits) == 1:
        [split] = splits
    if split not in splits:
        raise InputError(
            f"{address} has the splits {listing(splits)}: "
            f"name one, as in hf:{repository}/{builder.config.name}/{next(iter(splits))}."
        )
    names = [url.partition(f"@{commit}/")[2] for url in splits[split]]
    return [
        str(hf_hub_download(repository, name, repo_type="dataset", revision=commit))
        for name in names
    ]


def hub_failures() -> tuple[type[Exception], ...]:
    import httpx2

    return OSError, httpx2.HTTPError


def hub_error(what: str, error: BaseException) -> PagellaError:
    """Why the Hub did not hand over `what`, from the error or the ones that led to it."""
    from huggingface_hub import errors

    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EACCES, errno.EROFS):
        return PagellaError(f"The cache cannot take {what} ({error.strerror}): see HF_HOME.")
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, errors.GatedRepoError):
            return InputError(
                f"Access to {what} is gated: accept its terms on huggingface.co, "
                "then run hf auth login."
            )
        if isinstance(cause, errors.RevisionNotFoundError):
            return InputError(f"The Hub has no such revision of {what}: check its name.")
        if isinstance(cause, errors.HfHubHTTPError) and cause.response.status_code in (
            401,
            403,
            404,
        ):
            return InputError(
                f"The Hub does not have {what}, or will not show it to you: "
                "check the name, and run hf auth login if it is private."
            )
        cause = cause.__cause__
    return PagellaError(
        f"The Hub cannot be reached, and the cache does not hold {what}: check the network, "
        "or run pagella fetch first on a machine that has one."
    )
