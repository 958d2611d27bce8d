"""Builds and runs the Rust programs: ours, and those of the Rust peers."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

from .settings import CORES, OUTPUT, ROOT


class Failure(Exception):
    """Something did not build, run, or give PyTorch's result."""


def build_ours(names: list[str], cuda: bool = False) -> dict[str, Path]:
    """As a user's crate is built: the default release profile, and no target-cpu flag."""
    return build("ours", [f"--bin={name}" for name in names] + ["--features=cuda"] * cuda, {})


def build_peer(peer: str) -> Path:
    """For this processor, since they choose some of their instructions while they compile."""
    options = ["--locked", f"--features={peer}", f"--bin={peer}", f"--target-dir={OUTPUT / 'rust-peers'}"]
    return build("rust-peers", options, {"RUSTFLAGS": "-Ctarget-cpu=native"})[peer]


def build(crate: str, options: list[str], environment: dict[str, str]) -> dict[str, Path]:
    """The programs by name. The build has every core, however few the timings get."""
    command = ["taskset", "--cpu-list", ",".join(map(str, CORES)), "cargo", "build", "--release", *options]
    command.append("--message-format=json-render-diagnostics")
    folder = ROOT / "benchmarks" / crate
    done = subprocess.run(command, cwd=folder, env=os.environ | environment, stdout=subprocess.PIPE, check=False)
    if done.returncode:
        raise Failure(f"benchmarks/{crate} does not build")
    paths = [Path(path) for line in done.stdout.splitlines() if (path := json.loads(line).get("executable"))]
    return {path.name: path for path in paths}


def run(program: Path, *arguments: object) -> list[Any]:
    """The lines of JSON that it prints."""
    done = subprocess.run([str(program), *map(str, arguments)], stdout=subprocess.PIPE, check=False)
    if done.returncode:
        raise Failure(f"{program.name} ended with status {done.returncode}")
    return [json.loads(line) for line in done.stdout.splitlines()]
