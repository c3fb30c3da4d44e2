"""A scheduler and workers on this machine, each a process that ends when its parent does.

Dask's LocalCluster would run the user's script again in each worker unless it has a `__main__`
guard, and gives all its workers the same GPUs.
"""

import os
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from tempfile import TemporaryDirectory

from pagella.core.errors import InputError, PagellaError
from pagella.models.settings import ModelSettings


def divide_hardware(settings: ModelSettings) -> list[dict[str, str]]:
    """Divide the GPUs and cores among the workers, as environment variables."""
    import torch

    workers = settings.workers or 1
    count = torch.cuda.device_count() if settings.device in ("auto", "cuda") else 0
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    gpus = (visible.split(",") if visible else [str(number) for number in range(count)])[:count]
    per_worker = settings.gpus_per_worker or (max(count // workers, 1) if count else 0)
    if per_worker * workers > count:
        raise InputError(
            f"--workers {workers} needs {per_worker * workers} GPUs at {per_worker} each, and "
            f"PyTorch sees {count}: ask for fewer, or use the CPU with --gpus-per-worker 0."
        )
    threads = str(max(torch.get_num_threads() // workers, 1))
    return [
        {
            "CUDA_VISIBLE_DEVICES": ",".join(gpus[number * per_worker : (number + 1) * per_worker]),
            "OMP_NUM_THREADS": threads,
            "MKL_NUM_THREADS": threads,
        }
        for number in range(workers)
    ]


@contextmanager
def launch(environments: Sequence[Mapping[str, str]]) -> Iterator[str]:
    """Start a scheduler with one worker for each environment, and yield its address."""
    with ExitStack() as stack:
        common = {
            **os.environ,
            "PYTHONPATH": os.pathsep.join(sys.path),
            "DASK_TEMPORARY_DIRECTORY": stack.enter_context(TemporaryDirectory(prefix="pagella-")),
            "HF_HUB_DISABLE_PROGRESS_BARS": "1",
        }

        def start(environment: Mapping[str, str], *arguments: str) -> "subprocess.Popen[str]":
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "pagella.models.cluster.serving", *arguments],
                env={**common, **environment},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                start_new_session=True,  # Ctrl-C is for the client, which then ends the others
            )
            stack.enter_context(process)
            stack.callback(process.kill)  # it has nothing to save
            return process

        address = _read_address(start({}), "scheduler")
        for worker in [start(environment, address) for environment in environments]:
            _read_address(worker, "worker")
        yield address


def _read_address(process: "subprocess.Popen[str]", role: str) -> str:
    for line in process.stdout or ():
        if line.startswith(("tcp://", "tls://")):
            return line.strip()
    raise PagellaError(
        f"A Dask {role} ended as it started, with status {process.wait()}: "
        "see its message above, or leave out --workers."
    )
