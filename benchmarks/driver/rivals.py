"""Runs each peer in a process of its own, so that none inherits another's threads or heap."""

import multiprocessing
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import torch

from . import python_peers
from .programs import build_peer, run
from .settings import RUST_PEERS, Settings
from .timing import Call, median_seconds, tune_process

# Longer than a peer's idle threads go on spinning.
SETTLING_SECONDS = 0.3

# Forked from a process that has done the slow imports, but has started no threads.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload([__name__, "torch._inductor.compile_fx", "torch.onnx", "transformers.modeling_utils"])

prepared: Call


@contextmanager
def rival(name: str, peer: str, settings: Settings, folder: Path) -> Iterator[Callable[[], float]]:
    """Gives a function that times the peer once more."""
    if peer in RUST_PEERS:
        program = build_peer(peer)
        yield lambda: run(program, name, settings.seconds)[0]["seconds"]
        return
    with ProcessPoolExecutor(1, PROCESSES) as process:

        def measure() -> float:
            seconds = process.submit(time_prepared, settings.seconds).result()
            time.sleep(SETTLING_SECONDS)
            return seconds

        process.submit(prepare, name, peer, settings.threads, folder).result()
        yield measure


def prepare(name: str, peer: str, threads: int, folder: Path) -> None:
    global prepared
    tune_process(threads)
    torch.manual_seed(0)
    prepared = python_peers.prepare(name, peer, threads, folder)
    prepared()


def time_prepared(duration: float) -> float:
    return median_seconds(prepared, duration)
