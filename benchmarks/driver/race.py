"""Times one workload: every peer once, and then ours and the fastest peer in turn."""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import torch

from .cases import TIMED_BATCHES, read_floats, write_case
from .check import norm_error
from .programs import Failure, run
from .results import Race
from .rivals import rival
from .settings import Settings
from .work import operations
from .workloads import WORKLOADS, Training


def race(name: str, program: Path, settings: Settings) -> Race:
    workload = WORKLOADS[name]
    is_training = isinstance(workload, Training)
    model = workload.model().train(is_training)
    calls = [workload.inputs() for _ in range(TIMED_BATCHES if is_training else 1)]
    folder = write_case(name, workload, model, calls)

    peers: dict[str, float] = {}
    failed, rounds = [], []
    with ExitStack() as processes:
        # Compiling takes longer than timing, so the peers get ready together.
        with ThreadPoolExecutor() as threads:
            wanted = [peer for peer in workload.peers if peer in settings.peers]
            ready = {p: threads.submit(processes.enter_context, rival(name, p, settings, folder)) for p in wanted}
        for peer, measure in ready.items():
            try:
                peers[peer] = measure.result()()
            except Exception as error:  # noqa: BLE001 (a framework may raise anything, and the others still count)
                print(f"{name}: {peer} failed: {error!r}", file=sys.stderr)
                failed.append(peer)
        for _ in range(settings.rounds):
            rounds += run(program, folder, settings.seconds)
            if peers:
                fastest = min(peers, key=peers.__getitem__)
                peers[fastest] = min(peers[fastest], ready[fastest].result()())

    if not is_training:
        with torch.no_grad():
            miss = norm_error(read_floats(folder / "output"), model(*calls[0]).flatten())
        if not miss <= workload.error:
            raise Failure(f"the timed output is off by {miss:.1e}")
    traffic = workload.traffic
    return Race(
        description=workload.description,
        seconds=min(timing["seconds"] for timing in rounds),
        allocations=max(timing["allocations"] for timing in rounds),
        peers=peers,
        failed=failed,
        skipped=[peer for peer in workload.peers if peer not in settings.peers],
        work=traffic.size(model) if traffic else operations(model, calls[0][:1], is_training),
        ceiling=traffic.ceiling if traffic else "arithmetic",
    )
