"""The main memory that this process may use. SLURM and Docker limit it by a control group."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import psutil

_MEMBERSHIP, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# For versions 2 and 1: the controller's folder, the limit's file, and what counts as used. Cached
# files do not, since the kernel drops them before it kills a process.
_VERSIONS = [
    ("", "memory.max", "anon|shmem"),
    ("memory", "memory.limit_in_bytes", "total_rss|total_shmem"),
]


class Memory(NamedTuple):
    total: int
    available: int


def host_memory() -> Memory:
    machine = psutil.virtual_memory()
    totals, available = zip((machine.total, machine.available), *_group_limits(), strict=True)
    return Memory(min(totals), min(available))


def _group_limits() -> Iterator[Memory]:
    for controller, limit_file, used_fields in _VERSIONS:
        for folder in _groups_of(controller):
            with suppress(OSError, ValueError):  # no such file, or "max" for no limit
                limit = int((folder / limit_file).read_text())
                statistics = (folder / "memory.stat").read_text()
                used = re.findall(rf"^(?:{used_fields}) (\d+)$", statistics, re.MULTILINE)
                yield Memory(limit, max(limit - sum(map(int, used)), 0))


def _groups_of(controller: str) -> list[Path]:
    """List this process's group and those above: SLURM limits the job, and Docker the root."""
    lines = _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else []
    for _, controllers, path in (line.split(":", 2) for line in lines):
        if controller in controllers.split(","):
            group = PurePosixPath(path.lstrip("/"))
            return [_GROUPS / controller / part for part in (group, *group.parents)]
    return []
