"""Compiles each .cu file of a folder to cubins with NVRTC, and reports register spills."""

import ctypes
import os
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

ARCHITECTURES = ("sm_80", "sm_90")
NVRTC = ctypes.CDLL("libnvrtc.so.13")
KERNEL = re.compile(r"Function properties for (\w+)\n.*? (\d+) bytes spill stores.*\n.*?Used (\d+) registers")


def compile_log(path: Path, architecture: str) -> str:
    """With the options of the run time. Exits if the program does not compile."""
    options = [f"--gpu-architecture={architecture}", "--std=c++17", "--fmad=false", "--ptxas-options=-v", "--no-cache"]
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    NVRTC.nvrtcCreateProgram(ctypes.byref(program), path.read_bytes(), path.name.encode(), 0, None, None)
    failed = NVRTC.nvrtcCompileProgram(
        program, len(options), (ctypes.c_char_p * len(options))(*map(str.encode, options))
    )
    NVRTC.nvrtcGetProgramLogSize(program, ctypes.byref(size))
    log = ctypes.create_string_buffer(size.value)
    NVRTC.nvrtcGetProgramLog(program, log)
    NVRTC.nvrtcDestroyProgram(ctypes.byref(program))
    if failed:
        sys.exit(f"{path} does not compile for {architecture}:\n{log.value.decode()}")
    return log.value.decode()


def main() -> None:
    jobs = [(path, architecture) for path in sorted(Path(sys.argv[1]).glob("*.cu")) for architecture in ARCHITECTURES]
    with ProcessPoolExecutor(os.cpu_count()) as pool:
        logs = list(pool.map(compile_log, *zip(*jobs)))
    kernels = [
        (*job, name, int(spilled), int(registers))
        for job, log in zip(jobs, logs)
        for name, spilled, registers in KERNEL.findall(log)
    ]
    if not kernels or len(kernels) != sum(path.read_text().count("\nKERNEL(") for path, _ in jobs):
        sys.exit(f"NVRTC reported on {len(kernels)} kernels, which is not all of them")
    spills = [kernel for kernel in kernels if kernel[3]]
    for path, architecture, name, spilled, registers in spills:
        print(f"{path} {name} on {architecture}: {spilled} bytes spilled, with {registers} registers")
    most = max(kernel[4] for kernel in kernels)
    print(
        f"{len(jobs)} cubins with {len(kernels)} kernels: {len(spills)} spill, and none uses more than {most} registers"
    )


if __name__ == "__main__":
    main()
