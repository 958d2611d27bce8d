"""Checks the speed that can be counted without a GPU, for workloads of a GPU's size, and prints a table for each.

The emulator counts each kernel's blocks, sectors and bank conflicts, and NVRTC makes its machine code.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tarfile
import tempfile
from concurrent.futures import Executor, ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from compile import Kernel, kernels_in
from gpu import BUNDLE, ROOT
from machine_code import MachineCode, machine_code_of

WORKLOADS = r"gpt2-train|unet-train|resnet18|gpt2-decode"
ARCHITECTURES = ("sm_80", "sm_90", "sm_120")
# About what an H100 reaches in a second. They only weigh kernels against each other.
BYTE_RATE, F32_RATE, TF32_RATE, BF16_RATE = 3e12, 50e12, 350e12, 700e12

# A kernel is heavy if it has more than this share of its workload's work.
HEAVY_SHARE = 0.01
LEAST_LIVE_BLOCKS = 132
LEAST_SECTOR_USE = 0.9
# A heavy matmul is large if it has so many operations for each byte. One with fewer waits for memory in any case.
LARGE_INTENSITY = 100
LEAST_HMMA_SHARE = 1 / 3
# With fewer outputs, each element of the image serves too few HMMAs to pay for its address.
WIDE_CONVOLUTION = 128
# NVRTC's cost for a program is shared among this many kernels.
BATCH = 8


@dataclass(frozen=True)
class Launch:
    """A line of the emulator's counts."""

    name: str
    program: str
    blocks: int
    live_blocks: int
    bytes: int
    sectors: int
    used_bytes: int
    shared_passes: int
    conflicts: int
    conflicts_beside_mma: int
    f32_operations: int
    tf32_operations: int
    bf16_operations: int

    @staticmethod
    def read_all(counts: Path) -> list["Launch"]:
        return [Launch(**json.loads(line)) for line in counts.read_text().splitlines()]

    def seconds(self) -> float:
        arithmetic = (
            self.f32_operations / F32_RATE + self.tf32_operations / TF32_RATE + self.bf16_operations / BF16_RATE
        )
        return max(self.bytes / BYTE_RATE, arithmetic)

    def intensity(self) -> float:
        return (self.f32_operations + self.tf32_operations + self.bf16_operations) / max(self.bytes, 1)

    def sector_use(self) -> float:
        return self.used_bytes / (32 * self.sectors) if self.sectors else 1


@dataclass
class Row:
    """One of a workload's distinct kernels."""

    kernel: Kernel
    kind: str
    lines: list[int]
    precision: str
    launch: Launch
    launches: int = 1
    # Of the workload's work.
    share: float = 1
    machine_code: list[MachineCode] = field(default_factory=list)

    def is_heavy(self) -> bool:
        return self.share > HEAVY_SHARE

    def is_large_bf16_matmul(self) -> bool:
        is_matmul = self.precision == "bf16" and self.kind.startswith(("matmul", "convolution"))
        return is_matmul and self.is_heavy() and self.launch.intensity() >= LARGE_INTENSITY

    def is_narrow_convolution(self) -> bool:
        outputs = re.match(r"convolution \[.*, (\d+)\]", self.kind)
        return outputs is not None and int(outputs[1]) < WIDE_CONVOLUTION

    def misses(self) -> list[str]:
        found, launch = [], self.launch
        is_bound_by_hmma = self.is_large_bf16_matmul() and not self.is_narrow_convolution()
        if self.is_heavy() and launch.live_blocks < LEAST_LIVE_BLOCKS:
            found.append(f"{launch.live_blocks} live blocks")
        if self.is_heavy() and launch.sector_use() < LEAST_SECTOR_USE:
            found.append(f"{launch.sector_use():.1%} of its sectors used")
        if self.is_large_bf16_matmul() and launch.conflicts_beside_mma:
            found.append("bank conflicts in its main loop")
        for code in self.machine_code:
            if code.resources.spilled_bytes:
                found.append(f"{code.resources.spilled_bytes} bytes spilled on {code.architecture}")
            if code.generic_accesses:
                found.append(f"{code.generic_accesses} generic accesses on {code.architecture}")
            if is_bound_by_hmma and code.share_of("HMMA") < LEAST_HMMA_SHARE:
                found.append(f"{code.share_of('HMMA'):.1%} HMMA in its main loop on {code.architecture}")
        return found


def count(program: Path, workload: str, precision: str) -> list[Row]:
    """The kernels of one call, with the most work first."""
    with tempfile.TemporaryDirectory() as folder:
        counts = Path(folder) / "counts"
        emulator = [str(ROOT / "tests/cuda/emulate"), "env", f"EMULATOR_COUNTS={counts}"]
        command = [*emulator, str(program), "count", workload, precision, str(counts)]
        output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
        launches = Launch.read_all(counts)
    if not launches:
        sys.exit(f"{workload} made no launch in {precision}")
    steps = {re.findall(r"KERNEL\((\w+)\)", step["source"])[0]: step for step in map(json.loads, output.splitlines())}
    programs, rows = cache(kernels_in), dict[tuple[str, ...], Row]()
    for launch in launches:
        kernel, step = programs(Path(launch.program))[launch.name], steps[launch.name]
        row = Row(kernel, step["kind"], step["lines"], precision, launch, launches=0)
        rows.setdefault(kernel.identity(), row).launches += 1
    total = sum(row.launches * row.launch.seconds() for row in rows.values())
    for row in rows.values():
        row.share = row.launches * row.launch.seconds() / total
    return sorted(rows.values(), key=lambda row: -row.share)


def add_machine_code(pool: Executor, wanted: list[tuple[Row, str]]) -> None:
    """Compiles each row for the architecture beside it."""
    groups: dict[tuple[str, str], dict[tuple[str, ...], list[Row]]] = {}
    for row, architecture in wanted:
        groups.setdefault((row.kernel.templates, architecture), {}).setdefault(row.kernel.identity(), []).append(row)
    jobs = []
    for (_, architecture), group in groups.items():
        for first in range(0, len(group), BATCH):
            batch = list(group.values())[first : first + BATCH]
            jobs.append((batch, pool.submit(machine_code_of, [rows[0].kernel for rows in batch], architecture)))
    for batch, job in jobs:
        for rows, code in zip(batch, job.result()):
            for row in rows:
                row.machine_code.append(code)


def print_table(title: str, rows: list[Row], shows_all: bool) -> None:
    launches, seconds = sum(row.launches for row in rows), sum(row.launches * row.launch.seconds() for row in rows)
    compiled = sum(bool(row.machine_code) for row in rows)
    print(f"\n{title}: {launches} launches of {len(rows)} kernels, {compiled} compiled; {1e3 * seconds:.2f} ms at best")
    print("  work count  ops/B    live sectors conflicts regs stack  loop  math  kernel")
    for row in rows:
        if not (shows_all or row.is_heavy() or row.misses()):
            continue
        launch, machine_code = row.launch, " " * 22
        if row.machine_code:
            # Each figure is that of the worst architecture.
            code = min(row.machine_code, key=lambda code: code.share_of("HMMA") or code.share_of("FFMA"))
            registers = max(code.resources.registers for code in row.machine_code)
            stack = max(code.resources.stack_bytes for code in row.machine_code)
            math = code.share_of("HMMA") or code.share_of("FFMA")
            machine_code = f"{registers:4} {stack:5} {len(code.main_loop):5} {math:5.0%}"
        print(
            f"{row.share:6.1%} {row.launches:5} {launch.intensity():6.0f} {launch.live_blocks:7} "
            f"{launch.sector_use():7.0%} {launch.conflicts / max(launch.shared_passes, 1):9.0%} {machine_code}  "
            f"{launch.name}: {row.kind}; lines {', '.join(map(str, row.lines))}"
        )
        for miss in row.misses():
            print(f"{'':7}MISSED: {miss}")


def check(program: Path, arguments: argparse.Namespace) -> int:
    """How many budgets are missed."""
    listed = subprocess.run([program, "list"], stdout=subprocess.PIPE, text=True, check=True).stdout
    cases = [
        (line["workload"], precision)
        for line in map(json.loads, listed.splitlines())
        for precision in line["precisions"]
        if re.match(arguments.only, f"{line['workload']} {precision}")
    ]
    if not cases:
        sys.exit(f"no workload matches `{arguments.only}`")
    with ProcessPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        tables = list(pool.map(count, [program] * len(cases), *zip(*cases)))
        rows, architectures = [row for table in tables for row in table], arguments.architectures
        if arguments.sample:
            heavy = (row for row in rows if row.is_heavy())
            wanted = [(row, architectures[turn % len(architectures)]) for turn, row in enumerate(heavy)]
        else:
            wanted = [(row, architecture) for row in rows for architecture in architectures]
        add_machine_code(pool, wanted)
    for (workload, precision), table in zip(cases, tables):
        print_table(f"{workload} in {precision}", table, arguments.all)
        print(f"Its source is {table[0].launch.program}")
    return sum(len(row.misses()) for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default=WORKLOADS, metavar="REGEX", help="such as `gpt2-train` or `resnet18 tf32`")
    parser.add_argument("--architectures", nargs="+", default=ARCHITECTURES, metavar="SM")
    parser.add_argument("--sample", action="store_true", help="compile only heavy kernels, each for one architecture")
    parser.add_argument("--all", action="store_true", help="also list the kernels that have under 1%% of the work")
    parser.add_argument("--program", type=Path, help="the benchmark `gpu`, if not the bundle's")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if not arguments.program:
            with tarfile.open(BUNDLE) as archive:
                archive.extraction_filter = getattr(tarfile, "data_filter", None)
                archive.extract("./gpu", folder)
        if missed := check((arguments.program or Path(folder) / "gpu").resolve(), arguments):
            sys.exit(f"\n{missed} budgets are missed")


if __name__ == "__main__":
    main()
