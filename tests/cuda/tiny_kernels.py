"""Runs one small kernel on the emulator, in a process of its own, for the tests of the emulator and of the budgets.

As a program it reads a source from its input, and prints the words that the kernel wrote.
"""

import ctypes
import os
import subprocess
import sys
from pathlib import Path

INSTRUCTIONS = Path(__file__).resolve().parents[2] / "kernels/src/cuda/instructions.cuh"
THREADS = 64
# Both `in` and `out` have so many. Each word of `in` holds its own position, and `out` starts as zeros.
WORDS = 4096
PRELUDE = f"""constexpr int THREADS = {THREADS};
{INSTRUCTIONS.read_text()}
template <int COUNT> struct alignas(4 * COUNT) Words {{ u32 of[COUNT]; }};
template <int COUNT> DEVICE void store(void* start, u32 position) {{
    const Words<COUNT> pack = {{{{position, position}}}};
    static_cast<Words<COUNT>*>(start)[position] = pack;
}}
"""


def kernel_text(body: str) -> str:
    """A kernel from its parameters on."""
    return f"""(const u32* in, u32* out) {{
    READABLE(in, {4 * WORDS});
    WRITABLE(out, {4 * WORDS});
    __shared__ __align__(128) u8 shared[8192];
    SHARED(shared, sizeof(shared));
    u32* const words = reinterpret_cast<u32*>(shared);
    const u32 thread = threadIdx.x, lane = thread % 32;
    {body}
}}
"""


def run(body: str, blocks: int = 1, architecture: int = 90, **variables: str) -> list[int] | str:
    """The words of `out`, or the emulator's fault."""
    # A planted source is not kept for NVIDIA's compiler, and this plant changes nothing.
    environment = {
        "EMULATOR_QUICK": "0",
        "EMULATOR_ARCHITECTURE": str(architecture),
        "EMULATOR_PLANT": "KERNEL=>KERNEL",
    }
    child = subprocess.run(
        [sys.executable, "-S", __file__, str(blocks)],
        input=f"emulated cubin 13000 {architecture}\n{PRELUDE}\nKERNEL(tiny){kernel_text(body)}",
        env={**os.environ, **environment, **variables},
        capture_output=True,
        text=True,
        check=False,
    )
    return child.stderr if child.returncode else [int(word) for word in child.stdout.split()]


def main() -> None:
    driver = ctypes.CDLL("libcuda.so.1")

    def call(name: str, *arguments: object) -> None:
        if status := getattr(driver, name)(*arguments):
            sys.exit(f"{name} gave {status}")

    context, stream, module, function, source, target = (ctypes.c_void_p() for _ in range(6))
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    call("cuCtxPushCurrent_v2", context)
    call("cuStreamCreate", ctypes.byref(stream), 1)
    call("cuModuleLoadData", ctypes.byref(module), sys.stdin.buffer.read())
    call("cuModuleGetFunction", ctypes.byref(function), module, b"tiny")
    for pointer in (source, target):
        call("cuMemHostAlloc", ctypes.byref(pointer), ctypes.c_size_t(4 * WORDS), 0)
    inputs, outputs = ((ctypes.c_uint32 * WORDS).from_address(pointer.value or 0) for pointer in (source, target))
    inputs[:], outputs[:] = list(range(WORDS)), [0] * WORDS
    parameters = (ctypes.c_void_p * 2)(ctypes.addressof(source), ctypes.addressof(target))
    call("cuLaunchKernel", function, int(sys.argv[1]), 1, 1, THREADS, 1, 1, 0, stream, parameters, None)
    call("cuStreamSynchronize", stream)
    print(*outputs)


if __name__ == "__main__":
    main()
