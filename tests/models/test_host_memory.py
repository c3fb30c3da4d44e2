"""A job's memory limit counts, in the layouts of the kernel's two versions of control groups."""

from types import SimpleNamespace

import pytest
import torch

from pagella.models.local import hardware, host_memory

GB, CPU = 10**9, torch.device("cpu")
USED_2 = f"anon {2 * GB}\nfile {9 * GB}\nshmem {GB}\nanon_thp {GB}\n"
USED_1 = f"rss 0\ntotal_cache {9 * GB}\ntotal_rss {2 * GB}\ntotal_rss_huge {GB}\ntotal_shmem {GB}\n"
LIMITED = {
    "Docker": ("0::/", {"memory.max": 16 * GB, "memory.stat": USED_2}),
    "SLURM": (
        "0::/slurm/job_7/step_0",
        {"slurm/job_7/memory.max": 16 * GB, "slurm/job_7/memory.stat": USED_2}
        | {"slurm/job_7/step_0/memory.max": "max", "slurm/job_7/step_0/memory.stat": USED_2},
    ),
    "Docker, version 1": (
        "5:cpu,cpuacct:/docker/f00\n4:memory:/docker/f00\n0::/",
        {"memory/memory.limit_in_bytes": 16 * GB, "memory/memory.stat": USED_1},
    ),
    "SLURM, version 1": (
        "4:memory:/slurm/job_7",
        {"memory/memory.limit_in_bytes": 2**63 - 4096, "memory/memory.stat": USED_1}
        | {"memory/slurm/job_7/memory.limit_in_bytes": 16 * GB}
        | {"memory/slurm/job_7/memory.stat": USED_1},
    ),
}


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """It has 500 GB, of which 400 are available."""
    memory = SimpleNamespace(total=500 * GB, available=400 * GB)
    monkeypatch.setattr("psutil.virtual_memory", lambda: memory)
    monkeypatch.setattr(host_memory, "_MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(host_memory, "_GROUPS", tmp_path)

    def lay_out(membership, files):
        for name, content in {"cgroup": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")

    return lay_out


@pytest.mark.parametrize("layout", LIMITED)
def test_a_limit_decides_what_is_free_and_which_type_fits(machine, layout):
    machine(*LIMITED[layout])
    assert hardware.free_memory(CPU) == 13 * GB
    assert hardware.choose_dtype(CPU, "bfloat16", 8 * GB) == "bfloat16"


def test_without_a_limit_it_is_the_machines_memory(machine):
    assert host_memory.host_memory() == (500 * GB, 400 * GB)  # as on macOS and Windows
    machine("0::/user.slice", {"user.slice/memory.max": "max", "user.slice/memory.stat": USED_2})
    assert host_memory.host_memory() == (500 * GB, 400 * GB)
