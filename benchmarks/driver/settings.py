"""Where things are, and how a run measures."""

import os
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
OUTPUT = ROOT / "target/benchmarks"
CORES = sorted(os.sched_getaffinity(0))

PEERS = {
    "eager": "PyTorch",
    "compile": "torch.compile",
    "xla": "JAX",
    "ort": "ONNX Runtime",
    "openvino": "OpenVINO",
    "burn": "burn",
    "candle": "candle",
    "dfdx": "dfdx",
}
# Slow to build, so they run only when they are asked for.
RUST_PEERS = ("burn", "candle", "dfdx")


@dataclass(frozen=True)
class Settings:
    threads: int
    seconds: float
    rounds: int
    peers: list[str]
