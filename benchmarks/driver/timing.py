"""Times a call as `benchmarks/timer` does in Rust."""

import ctypes
import statistics
import time
import timeit
from collections.abc import Callable

import torch

SHORTEST_SAMPLE = 2e-3
FEWEST_SAMPLES = 5

Call = Callable[[], object]


def median_seconds(call: Call, duration: float) -> float:
    timer, calls = timeit.Timer(call), 1
    timer.timeit(1)
    while timer.timeit(calls) < SHORTEST_SAMPLE:
        calls *= 2
    samples: list[float] = []
    end = time.perf_counter() + duration
    while len(samples) < FEWEST_SAMPLES or time.perf_counter() < end:
        samples.append(timer.timeit(calls) / calls)
    return statistics.median_high(samples)


def tune_process(threads: int) -> None:
    """Gives a peer its best conditions."""
    # Otherwise glibc returns large blocks to the kernel, and page faults slow a peer by up to half.
    trim_threshold, mmap_max = -1, -4
    libc = ctypes.CDLL(None)
    libc.mallopt(trim_threshold, 2**31 - 1)
    libc.mallopt(mmap_max, 0)
    torch.set_flush_denormal(True)
    torch.set_num_threads(threads)
