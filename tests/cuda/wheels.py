"""Fetches NVIDIA's compilers, disassembler and headers from their wheels, once. As a program, it prints the compilers' paths."""

import fcntl
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

FOLDER = Path(__file__).resolve().parents[2] / "target/nvidia"

# The newest is the version that the bundle's cubins are for.
NVRTC = {
    11: ("nvidia-cuda-nvrtc-cu11==11.8.89", "libnvrtc.so.11.2"),
    12: ("nvidia-cuda-nvrtc-cu12==12.0.140", "libnvrtc.so.12"),
    13: ("nvidia-cuda-nvrtc==13.0.88", "libnvrtc.so.13"),
}


def fetch(requirement: str, *prefixes: str) -> Path:
    """A folder with those of the wheel's files whose names start so."""
    folder = FOLDER / requirement
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "ready").exists():
            with tempfile.TemporaryDirectory() as downloads:
                pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"]
                subprocess.run([*pip, "--disable-pip-version-check", "--dest", downloads, requirement], check=True)
                with zipfile.ZipFile(next(Path(downloads).iterdir())) as wheel:
                    for path in map(Path, wheel.namelist()):
                        if path.name.startswith(prefixes):
                            (folder / path.name).write_bytes(wheel.read(str(path)))
            (folder / "ready").touch()
    return folder


def nvrtc(major: int) -> Path:
    """The library, with its builtins and its header beside it."""
    requirement, library = NVRTC[major]
    return fetch(requirement, library, "libnvrtc-builtins.so", "nvrtc.h") / library


def nvdisasm() -> Path:
    program = fetch("nvidia-cuda-nvdisasm==13.2.86", "nvdisasm") / "nvdisasm"
    program.chmod(0o755)
    return program


def header_folders() -> list[list[Path]]:
    """The folders of `cuda.h`, `nvrtc.h` and `nccl.h`, for the oldest and the newest CUDA."""
    nccl = fetch("nvidia-nccl-cu12==2.18.1", "nccl.h")
    drivers = {11: "nvidia-cuda-runtime-cu11==11.8.89", 13: "nvidia-cuda-runtime==13.0.96"}
    return [[fetch(requirement, "cuda.h"), nvrtc(major).parent, nccl] for major, requirement in drivers.items()]


if __name__ == "__main__":
    print(*map(nvrtc, NVRTC), sep=":")
