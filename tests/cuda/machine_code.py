"""Compiles kernels with NVRTC, and reads what the budgets need from their machine code."""

import re
import subprocess
import tempfile
from dataclasses import dataclass

import wheels
from compile import Kernel, Resources, Target, compile_batch

# A label, or an instruction's opcode without its modifiers and the label that it may name.
LINE = re.compile(r"^(\.L\w+):|^\s+/\*\w+\*/\s+(?:@\S+\s+)?(\w+)(?:.*`\((\.L\w+)\))?", re.MULTILINE)


@dataclass(frozen=True)
class MachineCode:
    architecture: str
    resources: Resources
    generic_accesses: int
    # The opcodes of the shortest of the loops that have the most HMMA, or else the most FFMA.
    main_loop: tuple[str, ...]

    def share_of(self, opcode: str) -> float:
        return self.main_loop.count(opcode) / max(len(self.main_loop), 1)


def read_listing(listing: str, architecture: str, resources: Resources) -> MachineCode:
    opcodes: list[str] = []
    labels: dict[str, int] = {}
    loops: list[tuple[str, ...]] = []
    for label, opcode, destination in LINE.findall(listing):
        if label:
            labels[label] = len(opcodes)
            continue
        # Where tensor cores are slow, the assembler writes the wait between two HMMAs as NOPs, whatever the source.
        if opcode != "NOP":
            opcodes.append(opcode)
        if opcode == "BRA" and destination in labels:
            loops.append(tuple(opcodes[labels[destination] :]))
    if "EXIT" not in opcodes:
        raise ValueError(f"this listing was not understood:\n{listing}")
    arithmetic = "HMMA" if "HMMA" in opcodes else "FFMA"
    loops = [loop for loop in loops if arithmetic in loop]
    main_loop = max(loops, key=lambda loop: (loop.count(arithmetic), -len(loop)), default=())
    return MachineCode(architecture, resources, opcodes.count("LD") + opcodes.count("ST"), main_loop)


def machine_code_of(kernels: list[Kernel], architecture: str) -> list[MachineCode]:
    """The kernels must have the same templates."""
    cubin, resources = compile_batch(kernels, Target(13, architecture))
    with tempfile.NamedTemporaryFile() as file:
        file.write(cubin)
        file.flush()
        command = [str(wheels.nvdisasm()), "--print-code", "--no-dataflow", file.name]
        output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    _, *parts = re.split(r"^\.text\.(\w+):$", output, flags=re.MULTILINE)
    listings = dict(zip(parts[::2], parts[1::2]))
    return [read_listing(listings[f"kernel{number}"], architecture, used) for number, used in enumerate(resources)]
