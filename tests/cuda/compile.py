"""Compiles the kernels of a folder's .cu files to cubins with NVIDIA's compiler, and reports register spills.

Each distinct kernel is compiled to PTX once, for an H100, with no optimisation. Only the templates branch on the
architecture, so a sample serves for the rest: it has every function and template that any kernel calls, with and
without bf16. It is fully optimised, for several architectures and compilers, and shows the spills.
"""

import ctypes
import os
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import wheels


@dataclass(frozen=True)
class Target:
    # NVRTC's major version.
    major: int
    architecture: str


PTX_TARGET = Target(13, "compute_90")
SAMPLED_TARGETS = (Target(13, "sm_90"), Target(13, "sm_120"), Target(12, "sm_80"), Target(11, "sm_75"))
# NVRTC's cost for a program is shared among this many kernels.
BATCH = 40
PROBED_INSTRUCTIONS = r"multiply_(tf32|bf16)|load_matrices"
PROPERTIES = re.compile(
    r"properties for (\w+)\n\D*(\d+) bytes stack frame, (\d+) bytes spill stores.*\n.*?Used (\d+) reg"
)


@dataclass(frozen=True)
class Resources:
    stack_bytes: int
    spilled_bytes: int
    registers: int


@dataclass(frozen=True)
class Kernel:
    # The text that all programs of one precision begin with.
    templates: str
    # What its program defines before its first kernel.
    definitions: str
    # From its parameters on.
    text: str
    place: str

    def identity(self) -> tuple[str, ...]:
        """Equal for kernels that differ only in where the call's frame keeps their values."""
        guard = self.definitions if "a_guard_failed" in self.text else ""
        return self.templates, *(re.sub(r"frame\[\d+\]|FRAME_SLOTS = \d+", "", text) for text in (guard, self.text))

    def suits(self, target: Target) -> bool:
        """The run time allows TF32 only from `sm_80` on, and the probes of the tensor cores run only there."""
        needs_tensor_cores = "ALLOW_TF32 = true" in self.templates or re.search(PROBED_INSTRUCTIONS, self.text)
        return not needs_tensor_cores or int(target.architecture.removeprefix("sm_")) >= 80

    def calls(self) -> set[tuple[str, ...]]:
        """Its functions and templates, each with the precision, index type and use of bf16, which choose among them."""
        names = re.findall(r"\b([a-z_]\w*)[<(]", self.text) + re.findall(r"(?:multiply|attend\w*)<\d+", self.text)
        variant = (self.templates.partition("\n")[0], *sorted(set(re.findall(r"namespace \w+|bf16\*", self.text))))
        return {(name, *variant) for name in names}


def kernels_in(path: Path) -> dict[str, Kernel]:
    prelude, *parts = re.split(r"\nKERNEL\((\w+)\)", path.read_text())
    start = re.search(r"^constexpr int FRAME_SLOTS = ", prelude, re.MULTILINE)
    templates, definitions = (prelude[: start.start()], prelude[start.start() :]) if start else (prelude, "")
    return {name: Kernel(templates, definitions, text, f"{path} {name}") for name, text in zip(parts[::2], parts[1::2])}


def sample_of(kernels: list[Kernel]) -> list[Kernel]:
    shortest_first = sorted(kernels, key=lambda kernel: len(kernel.text))
    return list(
        dict.fromkeys({call: kernel for kernel in reversed(shortest_first) for call in kernel.calls()}.values())
    )


def batches_of(kernels: list[Kernel]) -> list[list[Kernel]]:
    groups: dict[str, list[Kernel]] = {}
    for kernel in kernels:
        groups.setdefault(kernel.templates, []).append(kernel)
    return [group[first : first + BATCH] for group in groups.values() for first in range(0, len(group), BATCH)]


@cache
def nvrtc(major: int) -> ctypes.CDLL:
    library = wheels.nvrtc(major)
    # NVRTC looks for its builtins by name, and so finds them once they are loaded.
    ctypes.CDLL(str(next(library.parent.glob("libnvrtc-builtins.so*"))))
    return ctypes.CDLL(str(library))


def run_nvrtc(kernels: list[Kernel], target: Target, product: str, *more_options: str) -> tuple[bytes, str]:
    """The `CUBIN` or the `PTX`, with the options of the run time, and the log. The kernels are `kernel0` and so on."""
    source = kernels[0].templates + "".join(
        f'\nnamespace program{number} {{\n{kernel.definitions}\n#line 1 "{kernel.place}"\n'
        f"KERNEL(kernel{number}){kernel.text}\n}}\n"
        for number, kernel in enumerate(kernels)
    )
    options = [f"--gpu-architecture={target.architecture}", "--std=c++17", "--fmad=false", "-default-device"]
    # Kernels declare every index, whether or not they use it.
    options += ["--ptxas-options=-v", "--diag-suppress=177"]
    options += ["--no-cache"] if target.major >= 13 else []
    options += more_options
    library, program = nvrtc(target.major), ctypes.c_void_p()

    def output(name: str) -> bytes:
        size = ctypes.c_size_t()
        getattr(library, f"nvrtcGet{name}Size")(program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        getattr(library, f"nvrtcGet{name}")(program, buffer)
        return buffer.raw

    library.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"templates", 0, None, None)
    encoded = (ctypes.c_char_p * len(options))(*map(str.encode, options))
    failed = library.nvrtcCompileProgram(program, len(options), encoded)
    log, image = output("ProgramLog").decode(), output(product)
    library.nvrtcDestroyProgram(ctypes.byref(program))
    if failed:
        sys.exit(f"NVRTC {target.major} did not compile every kernel for {target.architecture}:\n{log}")
    return image, log


def compile_batch(kernels: list[Kernel], target: Target) -> tuple[bytes, list[Resources]]:
    cubin, log = run_nvrtc(kernels, target, "CUBIN")
    found = {name: Resources(*map(int, numbers)) for name, *numbers in PROPERTIES.findall(log)}
    return cubin, [found[f"kernel{number}"] for number in range(len(kernels))]


def count_ptx_entries(kernels: list[Kernel]) -> int:
    return run_nvrtc(kernels, PTX_TARGET, "PTX", "--Ofast-compile=max")[0].count(b".entry kernel")


def main() -> None:
    every = [kernel for path in sorted(Path(sys.argv[1]).glob("*.cu")) for kernel in kernels_in(path).values()]
    if not every:
        sys.exit(f"there is no kernel in {sys.argv[1]}")
    distinct = list({kernel.identity(): kernel for kernel in every}.values())
    sample = sample_of(distinct)
    jobs = [
        (batch, target)
        for target in SAMPLED_TARGETS
        for batch in batches_of([kernel for kernel in sample if kernel.suits(target)])
    ]
    with ProcessPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        entries = sum(pool.map(count_ptx_entries, batches_of(distinct)))
        if entries != len(distinct):
            sys.exit(f"the PTX has {entries} kernels of {len(distinct)}")
        compiled = [
            (kernel, target, resources)
            for (batch, target), (_, found) in zip(jobs, pool.map(compile_batch, *zip(*jobs)))
            for kernel, resources in zip(batch, found)
        ]
    spills = [
        f"{kernel.place} on {target.architecture}: {used.spilled_bytes} bytes spilled, with {used.registers} registers"
        for kernel, target, used in compiled
        if used.spilled_bytes
    ]
    print(
        *spills,
        f"{len(distinct)} distinct kernels of {len(every)} compile, and a sample of {len(sample)} for "
        f"{len(SAMPLED_TARGETS)} targets: {len(spills)} spill, and none uses more than "
        f"{max(used.registers for *_, used in compiled)} registers",
        sep="\n",
    )


if __name__ == "__main__":
    main()
