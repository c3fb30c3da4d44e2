"""`make bench`: each workload beside its peer. Name workloads to run only those."""

import logging
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from typing import Any

import on_vllm
import transformers
import workloads
from measuring import Arithmetic, arithmetic, matrix_rate, profiled, timed
from workloads import CAUSAL, DTYPE, REFERENCE, Peer, Workload, loaded, on_a_cpu

WORKLOADS = workloads.WORKLOADS | on_vllm.WORKLOADS
_HEADER = "Workload|Pagella's s|Tokens/s|Of matrix rate|Peer|Peer's s|Ratio|Results"


def run_peer(peer: Peer, workload: Workload) -> tuple[str, Any, float]:
    """Run a peer in its best setting. Return that, the results and the seconds after start-up."""

    def run(setting: str, jobs: list[Any]) -> tuple[Any, float]:
        with peer.settings[setting]() as work:
            return timed(partial(work, jobs))

    trials = {
        setting: run(setting, workload.trial) for setting in peer.settings if len(peer.settings) > 1
    }
    best = min(trials, key=lambda setting: trials[setting][1], default=next(iter(peer.settings)))
    is_timed = trials and workload.trial is workload.jobs
    return best, *(trials[best] if is_timed else run(best, workload.jobs))


def with_target(figure: str, value: float, target: float | None, form: str) -> str:
    if not target:
        return figure
    return f"{figure} (target {target:{form}}{', missed' if value < target else ''})"


def measure(name: str, workload: Workload) -> Iterator[list[str]]:
    """Time a workload, and yield a line of the table for each peer."""
    module = workload.module
    workload.ours(workload.warming or workload.jobs[:1])  # neither side pays for its first call
    before = matrix_rate(module) if module else 0
    with arithmetic(module) if module else nullcontext(Arithmetic()) as job:
        ours, seconds = timed(lambda: workload.ours(workload.jobs))
    cells = [name, f"{seconds:.1f}", "", ""]
    if module:
        rate = (before + matrix_rate(module)) / 2
        share = job.operations / seconds / rate
        rate_cell = with_target(
            f"{share:.0%} of {rate / 1e9:.0f} GFLOP/s", share, workload.share_of_rate, ".0%"
        )
        cells[2:4] = f"{job.tokens / seconds:,.0f}", rate_cell
    if not workload.peers:
        yield [*cells, "", "", "", ""]
    for peer in workload.peers:
        setting, theirs, peer_seconds = run_peer(peer, workload)
        agreed, how = peer.agreement(ours, theirs)
        ratio = with_target(
            f"{peer_seconds / seconds:.1f}x", peer_seconds / seconds, peer.target, "g"
        )
        label = ", ".join(filter(None, [peer.name, setting]))
        yield [*cells, label, f"{peer_seconds:.1f}", ratio, how if agreed else f"DIFFER: {how}"]
        cells = [""] * len(cells)


def main(names: list[str]) -> None:
    transformers.logging.set_verbosity_error()
    logging.getLogger("lm_eval.models.huggingface").disabled = True
    logging.getLogger("lm_eval.models.api_models").disabled = True
    if not REFERENCE:
        print("PAGELLA_REFERENCE_DIR is not set: these are the bundled samples, which are too")
        print("small, and share too little, to reach the targets.")
    print(f"{loaded(CAUSAL).network.device}, {DTYPE}.\n")
    columns = _HEADER.split("|")
    print("| " + " | ".join(columns) + " |\n" + "|---" * len(columns) + "|", flush=True)
    all_agreed, afterwards = True, []
    for name in names:
        if (workload := WORKLOADS[name]()) is None:
            afterwards.append(f"{name} was left out: it lacks its hardware, data or server.")
            continue
        table = ""
        for cells in measure(name, workload):
            table += (line := "| " + " | ".join(cells) + " |")
            print(line, flush=True)
        all_agreed &= "DIFFER" not in table
        if "missed" in table and on_a_cpu() and workload.is_profiled:
            afterwards.append(f"{name}: {profiled(partial(workload.ours, workload.jobs))}")
            print(afterwards[-1], file=sys.stderr)
    print("", *afterwards, sep="\n")
    sys.exit(0 if all_agreed else "The results differ from a peer's.")


if __name__ == "__main__":
    main(sys.argv[1:] or list(WORKLOADS))
