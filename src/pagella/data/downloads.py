"""Downloading files once from a pinned GitHub commit, and checking their checksums."""

import logging
from pathlib import Path

from pagella.core.cache import cache_folder
from pagella.core.digests import digest
from pagella.core.errors import PagellaError
from pagella.core.task import Download
from pagella.data.sources import Source

GITHUB_FILES = "https://raw.githubusercontent.com"


def download(origin: Download) -> Source:
    import pooch

    pooch.get_logger().setLevel(logging.WARNING)
    folder = cache_folder("data", digest(origin.repository, origin.commit)[:16])
    files = []
    for path, checksum in origin.files.items():
        url = f"{GITHUB_FILES}/{origin.repository}/{origin.commit}/{path}"
        target = folder / path
        try:
            files.append(Path(pooch.retrieve(url, checksum or None, target.name, target.parent)))
        except ValueError as error:
            raise PagellaError(
                f"{url} arrived with the wrong checksum and was discarded: "
                "try again, or pass your own copy with --data."
            ) from error
        except OSError as error:
            raise PagellaError(
                f"{url} could not be downloaded ({error.strerror or type(error).__name__}): check "
                "the network and try again, run pagella fetch where there is one, or pass --data."
            ) from error
    return Source(f"github.com/{origin.repository}@{origin.commit[:12]}", tuple(files))
