"""Data sets on the Hugging Face Hub, and the Hub's refusals in plain words."""

import errno
import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Any

from pagella.core import cache
from pagella.core.errors import InputError, MissingDataError, PagellaError, listing

_ADDRESS = re.compile(
    r"(?P<stem>hf:(?P<repository>(?:[\w.-]+/)?[\w.-]+)(?:@(?P<revision>[^/]+))?)"
    r"(?:/(?P<config>[^/]*)(?:/(?P<split>[^/]+))?)?"
)
_FORM = "hf:owner/name[@revision][/config[/split]]"
TIMEOUT = 10  # seconds

# How the Hub lays out a data set: huggingface.co/docs/hub/datasets-file-names-and-splits
_CARD = "README.md"
_SHARD = re.compile(r"data/([\w.]+)-\d{5}-of-\d{5}[^/]*\.[^/]+")
_KEYWORDS = {
    "train": ("train", "training"),
    "validation": ("validation", "valid", "dev", "val"),
    "test": ("test", "testing", "eval", "evaluation"),
}
_GAP = "[-._ 0-9]"
_IN_FOLDER_NAME = ("**/{0}/**", "**/{0}{1}*/**", "**/*{1}{0}/**", "**/*{1}{0}{1}*/**")
_IN_FILE_NAME = ("**/{0}{1}*", "**/*{1}{0}{1}*")
_NOT_DATA = {"config.json", "dataset_info.json", "dataset_infos.json", "dataset_dict.json"}
_FORMATS = (  # the first wins a tie
    {".parquet"},
    {".jsonl", ".json", ".ndjson"},
    {".csv", ".tsv"},
    {".xlsx", ".xlsm", ".xls", ".ods"},
    {".txt"},
)


def dataset_files(address: str) -> tuple[Path, ...]:
    """Download the files of hf:owner/name[@revision][/config[/split]], or find them cached."""
    from huggingface_hub import try_to_load_from_cache
    from huggingface_hub.errors import RepositoryNotFoundError

    parts = _ADDRESS.fullmatch(address)
    if parts is None:
        raise InputError(f"{address} is not of the form {_FORM}.")
    try:
        repository, commit, names = _locate(parts)
        files: list[Any] = [_download(repository, commit, name) for name in names]
    except hub_failures() as error:
        commit, names, *full_name = cache.get(address) or ("", [])
        repository = full_name[0] if full_name else parts["repository"]
        files = [
            try_to_load_from_cache(repository, name, repo_type="dataset", revision=commit)
            for name in names
        ]
        if files and all(isinstance(file, str) for file in files):
            return tuple(map(Path, files))
        refusal = hub_error(f"the data set {address}", error)
        if "/" not in repository and isinstance(error, RepositoryNotFoundError):
            refusal = InputError(
                f"{address} is not of the form {_FORM}, "
                "nor one of the data sets that the Hub knows without an owner."
            )
        raise refusal from error
    cache.put(address, [commit, names, repository])
    return tuple(files)


def is_gated(address: object) -> bool | None:
    """Or private, when the Hub was last asked. None if it never was, or this is no Hub address."""
    parts = _ADDRESS.fullmatch(str(address))
    found: bool | None = cache.get(f"is {parts['repository']} gated") if parts else None
    return found


def local_copy(address: str, folder: Path) -> tuple[Path, ...]:
    """The address's files in a folder of data sets, each under its owner/name, or in its own."""
    parts = _ADDRESS.fullmatch(address)
    if parts is None:
        raise InputError(f"{address} is not of the form {_FORM}.")
    repository = parts["repository"]
    name = posixpath.basename(repository)
    nearest = [folder / repository, folder / name, *[folder] * (folder.resolve().name == name)]
    places = chain(nearest, folder.glob(f"*/{repository}"))
    if (place := next((each for each in places if each.is_dir()), None)) is None:
        raise MissingDataError(
            f"{folder} has no folder {repository}: pass the file itself, or fetch it with "
            f"hf download {repository} --repo-type dataset --local-dir {folder / repository}."
        )
    return local_dataset_files(place, parts["config"], parts["split"])


def local_dataset_files(folder: Path, config: str | None, split: str | None) -> tuple[Path, ...]:
    """The files of a split, in a folder that is laid out like a data set on the Hub."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder.")
    names = [file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file()]
    card = folder / _CARD if _CARD in names else None
    return tuple(folder / name for name in _split_files(str(folder), names, card, config, split))


def _locate(parts: re.Match[str]) -> tuple[str, str, list[str]]:
    """The data set's full name, its commit and the split's files."""
    from huggingface_hub import HfApi

    api, address = HfApi(), parts.string
    info = api.dataset_info(parts["repository"], revision=parts["revision"], timeout=TIMEOUT)
    # The Hub redirects an old name without an owner to the present one.
    repository = parts["repository"] if "/" in parts["repository"] else info.id
    commit = str(info.sha)
    cache.put(f"is {parts['repository']} gated", bool(info.gated or info.private))
    names = api.list_repo_files(repository, repo_type="dataset", revision=commit)
    if f"{posixpath.basename(repository)}.py" in names:
        raise InputError(
            f"{address} is built by a script, which Pagella does not run: "
            "name a revision that holds data files, or pass a file."
        )
    card = _download(repository, commit, _CARD) if _CARD in names else None
    stem = f"hf:{repository}" + (f"@{parts['revision']}" if parts["revision"] else "")
    chosen = _split_files(address, names, card, parts["config"], parts["split"], stem)
    return repository, commit, chosen


def _download(repository: str, commit: str, name: str) -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(repository, name, repo_type="dataset", revision=commit))


def _split_files(
    place: str,
    names: Iterable[str],
    card: Path | None,
    config: str | None,
    split: str | None,
    stem: str | None = None,
) -> list[str]:
    """Which of a data set's files make up a split. `stem` starts the addresses in messages."""
    configs = _configs(place, card)
    defaults = [name for name, own in configs.items() if name == "default" or own.get("default")]
    config = _one_of(place, "configs", list(configs), config or _only(defaults), stem)
    folder = posixpath.normpath(configs[config].get("data_dir") or ".")
    prefix = "" if folder == "." else f"{folder}/"
    inside = sorted(name.removeprefix(prefix) for name in names if name.startswith(prefix))
    if declared := configs[config].get("data_files"):
        patterns = _declared_splits(declared)
        split = _one_of(place, "splits", list(patterns), split, stem and f"{stem}/{config}")
        files = _declared_files(place, inside, patterns[split])
    elif splits := _named_splits(inside):
        files = splits[_one_of(place, "splits", list(splits), split, stem and f"{stem}/{config}")]
    else:
        raise InputError(f"{place} has no data files: check the name and revision.")
    return [prefix + name for name in files]


def _only(names: Sequence[str]) -> str | None:
    return names[0] if len(names) == 1 else None


def _one_of(place: str, what: str, names: list[str], wanted: str | None, stem: str | None) -> str:
    wanted = wanted or _only(names)
    if wanted is None or wanted not in names:
        example = f", as in {stem}/{names[0]}" if stem else ""
        raise InputError(f"{place} has the {what} {listing(names)}: name one{example}.")
    return wanted


def _configs(place: str, card: Path | None) -> dict[str, dict[str, Any]]:
    from huggingface_hub import metadata_load
    from yaml import YAMLError

    try:
        metadata = (metadata_load(card) if card else None) or {}
        configs = {str(own["config_name"]): own for own in metadata.get("configs") or ()}
    except (YAMLError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"The configs in the {_CARD} of {place} cannot be read: mend them, or pass a file."
        ) from error
    return configs or {"default": {}}


def _declared_splits(declared: Any) -> dict[str, list[str]]:
    """A card gives patterns for each split, or only patterns, which are those of train."""
    splits: dict[str, list[str]] = {}
    if isinstance(declared, dict):
        declared = [{"split": split, "path": path} for split, path in declared.items()]
    for entry in _listed(declared):
        fields = entry if isinstance(entry, dict) else {"path": entry}
        patterns = splits.setdefault(str(fields.get("split", "train")), [])
        patterns += [posixpath.normpath(str(path)) for path in _listed(fields.get("path"))]
    return splits


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _declared_files(place: str, names: Sequence[str], patterns: Sequence[str]) -> list[str]:
    files = _matching([name for name in names if _is_data(name) or name in patterns], patterns)
    missing = [path for path in patterns if not re.search(r"[*?[]", path) and path not in files]
    if missing or not files:
        raise InputError(
            f"{place} has no data file {listing(missing or patterns)}, which its {_CARD} names: "
            "check the revision, or pass a file."
        )
    return files


def _named_splits(names: Sequence[str]) -> dict[str, list[str]]:
    """Without a card's word: by shards' names, else folders', else files'; else all is train."""
    data = _matching(list(filter(_is_data, names)), ["**"])
    splits: dict[str, list[str]] = {}
    for shard in filter(None, map(_SHARD.fullmatch, data)):
        splits.setdefault(shard[1], []).append(shard.string)
    for shapes in (_IN_FOLDER_NAME, _IN_FILE_NAME):
        splits = splits or {
            split: files
            for split, words in _KEYWORDS.items()
            if (files := _matching(data, [s.format(word, _GAP) for word in words for s in shapes]))
        }
    splits = splits or {"train": data}
    # The same rows are often there in two formats, and must not be read twice.
    counts = Counter(_format(name) for files in splits.values() for name in files)
    commonest = max(range(len(_FORMATS)), key=counts.__getitem__)
    kept = {split: [n for n in files if _format(n) == commonest] for split, files in splits.items()}
    return {split: files for split, files in kept.items() if files}


def _format(name: str) -> int | None:
    """A packed file counts too: the reader refuses it, where leaving it out would lose rows."""
    suffixes = PurePosixPath(name.lower()).suffixes
    return next((n for n, known in enumerate(_FORMATS) if not known.isdisjoint(suffixes)), None)


def _is_data(name: str) -> bool:
    return _format(name) is not None and posixpath.basename(name) not in _NOT_DATA


def _matching(names: Sequence[str], patterns: Iterable[str]) -> list[str]:
    found = (name for pattern in patterns for name in names if _matches(name, pattern))
    return list(dict.fromkeys(found))


def _matches(name: str, pattern: str) -> bool:
    """As a shell would: * stays in a folder, ** does not, and neither finds what is hidden."""
    parts = name.split("/")
    hidden = [*(folder.startswith((".", "__")) for folder in parts[:-1]), parts[-1][0] == "."]
    reached = {0}  # how many parts the pattern so far can account for
    for piece in re.sub(r"\*\*(?!/)", "**/*", pattern).split("/"):
        if piece == "**":
            for at in range(len(parts)):
                if at in reached and not hidden[at]:
                    reached.add(at + 1)
        else:
            reached = {
                at + 1
                for at in reached - {len(parts)}
                if fnmatchcase(parts[at], piece) and (not hidden[at] or piece[0] in "._")
            }
    return len(parts) in reached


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
