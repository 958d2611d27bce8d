"""Writes tests/cuda/bundle.tar.xz: the tests and workloads as programs, and the workloads' cubins."""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import wheels
from gpu import BUNDLE, ROOT

# `distributed` needs `mpirun` and several GPUs. The others use no device.
OTHER_TESTS = ("distributed", "files", "loom", "peak_memory")
GPU_BENCHMARK = ("--package=tensor-gpu-benchmark", "--features=tensor-gpu-benchmark/cuda", "--bin=gpu")
MOST_BYTES = 50_000_000
# Every Linux has these, and they must be its own.
SYSTEM_LIBRARIES = re.compile(r"lib(c|m|dl|rt|util|pthread|gcc_s)\.so")


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True).stdout


def all_tests() -> list[str]:
    packages = json.loads(output_of("cargo", "metadata", "--no-deps", "--format-version=1"))["packages"]
    targets = next(package for package in packages if package["name"] == "tensor-tests")["targets"]
    return [target["name"] for target in targets if target["kind"] == ["test"] and target["name"] not in OTHER_TESTS]


def add_programs(folder: Path, tests: list[str]) -> None:
    targets = [*GPU_BENCHMARK, *(f"--test={name}" for name in tests)]
    messages = output_of(ROOT / "tests/cuda/cargo", "build", "--message-format=json-render-diagnostics", *targets)
    (folder / "lib").mkdir()
    for message in map(json.loads, messages.splitlines()):
        if executable := message.get("executable"):
            output_of("strip", "-o", folder / message["target"]["name"], executable)
            # A program that can join other ranks needs MPI's libraries, which the GPU's machine may lack.
            for name, path in re.findall(r"(\S+) => (/\S+)", output_of("ldd", executable)):
                if not SYSTEM_LIBRARIES.match(name):
                    shutil.copy(path, folder / "lib" / name)


def add_cubins(folder: Path, workloads: list[str], architecture: int) -> None:
    """The run time fills the cache itself, with NVIDIA's compiler behind the stand-in driver."""
    settings = [f"TENSOR_CACHE_DIR={folder / 'cache'}", f"EMULATOR_ARCHITECTURE={architecture}"]
    search_path = f"LD_LIBRARY_PATH={wheels.nvrtc(13).parent}:{ROOT / 'target/emulator'}"
    command = [str(ROOT / "tests/cuda/emulate"), "env", *settings, search_path, str(folder / "gpu"), "compile"]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(lambda workload: output_of(*command, workload), workloads))


def main() -> None:
    parser = argparse.ArgumentParser(prog="tests/cuda/gpu build", description=__doc__)
    parser.add_argument("--architecture", type=int, default=90, help="of the cubins; 90, an H100's, by default")
    parser.add_argument(
        "--cubins", nargs="*", metavar="WORKLOAD", help="compile only these; the GPU's machine does the rest"
    )
    parser.add_argument("--tests", nargs="+", metavar="BINARY", help="build only these")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        folder, tests = Path(name), arguments.tests or all_tests()
        add_programs(folder, tests)
        lines = map(json.loads, output_of(folder / "gpu", "list").splitlines())
        workloads = {line["workload"]: line["precisions"] for line in lines}
        names = {test: re.findall(r"(?m)^(\S+): test$", output_of(folder / test, "--list")) for test in tests}
        (folder / "contents.json").write_text(json.dumps({"tests": names, "workloads": workloads}))
        compiled = [*workloads, "sweep"] if arguments.cubins is None else arguments.cubins
        add_cubins(folder, compiled, arguments.architecture)
        output_of("tar", "--create", "--use-compress-program=xz -0 -T0", "--file", BUNDLE, "--directory", folder, ".")
    if BUNDLE.stat().st_size > MOST_BYTES:
        sys.exit(f"{BUNDLE} is above {MOST_BYTES} bytes")
    count = sum(map(len, names.values()))
    print(f"{BUNDLE} has {count} tests and {len(workloads)} workloads, in {BUNDLE.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
