"""Runs an unpacked bundle's tests, compute-sanitizer and benchmarks on a GPU, and prints one table.

A workload is a line that benches/gpu.rs prints, and an entry in peers.py.
"""

import json
import os
import shutil
import site
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TESTS = ("cuda", "suite", "operations", "images", "sequences", "fusion", "training", "allocations")
# Each tool, and the tests that it watches.
SANITIZED = (("memcheck", "fusion"), ("memcheck", "cuda"), ("racecheck", "fusion"), ("synccheck", "fusion"))
# Our time must be at most the peer's, divided by this.
TARGETS = {
    ("mlp-train", "eager"): 3.0,
    ("mlp-train", "compiled"): 1.2,
    ("mlp-train-tf32", "eager"): 3.0,
    ("mlp-train-tf32", "compiled"): 1.2,
    ("chain-infer", "device copy"): 0.85,
    ("download-pinned", "cudaMemcpy"): 0.9,
    ("download-pageable", "copy_"): 1.0,
}
DEADLINE = time.monotonic() + 460

Row = tuple[str, str, str]


def environment() -> dict[str, str]:
    """PyTorch's wheels bring NVRTC and NCCL, which serve where no toolkit is installed."""
    wheels = [
        str(path.parent)
        for folder in site.getsitepackages()
        for library in ("nvrtc", "nccl")
        for path in Path(folder).glob(f"nvidia/*/lib/lib{library}.so*")
    ]
    paths = [*wheels, *filter(None, [os.environ.get("LD_LIBRARY_PATH")])]
    return {**os.environ, "LD_LIBRARY_PATH": ":".join(paths), "INSTA_WORKSPACE_ROOT": str(ROOT), "INSTA_UPDATE": "no"}


def run(command: list[str | Path], seconds: float) -> tuple[str, str]:
    """The verdict and the output."""
    seconds = min(seconds, DEADLINE - time.monotonic())
    if seconds < 5:
        return "NOT RUN: out of time", ""
    try:
        done = subprocess.run(
            command, env=environment(), cwd=ROOT / "tests", capture_output=True, text=True, timeout=seconds, check=False
        )
    except subprocess.TimeoutExpired:
        return f"FAILED: more than {seconds:.0f} s", ""
    if done.returncode:
        print(f"== {' '.join(map(str, command))}\n{(done.stdout + done.stderr)[-3000:]}", flush=True)
    return "FAILED" if done.returncode else "passed", done.stdout


def timings(name: str, command: list[str | Path], seconds: float, rows: list[Row]) -> dict[tuple[str, str], float]:
    """Milliseconds by workload and runner, from lines of JSON."""
    verdict, output = run(command, seconds)
    rows.append((name, "", verdict))
    lines = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    return {(line["workload"], line["runner"]): line["ms"] for line in lines}


def main() -> int:
    bundle, rows = Path(sys.argv[1]), list[Row]()
    for test in TESTS:
        rows.append((f"test {test}", "", run([bundle / test], 60)[0]))
    rows.append(("one rank through NCCL", "", run([bundle / "cuda", "--ignored", "through_nccl"], 60)[0]))

    ours = timings("our benchmarks", [bundle / "gpu"], 40, rows)
    peers = timings("PyTorch's benchmarks", [sys.executable, ROOT / "tests/cuda/peers.py"], 150, rows)
    for (workload, runner), theirs in peers.items():
        own, target = ours.get((workload, "ours")), TARGETS.get((workload, runner))
        if own is not None:
            verdict = "" if target is None else f"{'passed' if theirs / own >= target else 'FAILED'}: wanted {target}x"
            rows.append(
                (f"{workload} against {runner}", f"{own:.4g} ms, {theirs:.4g} ms: {theirs / own:.2f}x", verdict)
            )

    sanitizer = shutil.which("compute-sanitizer", path=f"{os.environ['PATH']}:/usr/local/cuda/bin")
    for tool, test in SANITIZED:
        options = [f"--tool={tool}", "--error-exitcode=1", "--report-api-errors=no"]
        verdict = run([sanitizer, *options, bundle / test], 60)[0] if sanitizer else "NOT RUN: no compute-sanitizer"
        rows.append((f"{tool} {test}", "", verdict))

    for name, figures, verdict in rows:
        print(f"{name:44}{figures:38}{verdict}")
    return any(verdict.startswith("FAILED") for _, _, verdict in rows)


if __name__ == "__main__":
    sys.exit(main())
