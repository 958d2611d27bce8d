"""Compares the run time's declarations of NVIDIA's functions and constants with NVIDIA's own headers.

It turns each into a `static_assert`. Both sides' types are reduced to what a call depends on: the size and sign of a
number, the size of a struct, and the same for what a pointer leads to.
"""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import wheels

SOURCES = Path(__file__).resolve().parents[2] / "tensor-core/src/cuda"
TYPES = {
    "c_char": "char",
    "c_int": "int",
    "c_uint": "unsigned",
    "c_void": "void",
    "u8": "unsigned char",
    "u32": "unsigned",
    "u64": "unsigned long long",
    "usize": "size_t",
    "Handle": "void*",
    "UniqueId": "Bytes<NCCL_UNIQUE_ID_BYTES>",
    "KernelNodeParams": "KernelNodeParams",
}
# `nccl.h` includes these for its streams and for types that we do not use.
UNNEEDED_HEADERS = ("cuda_runtime.h", "cuda_fp16.h", "cuda_bf16.h")
PRELUDE = """
#include <cstddef>
// With this, each name is the symbol that the driver exports, and no macro for a newer function.
#define __CUDA_API_VERSION_INTERNAL
#include <cuda.h>
#include <nvrtc.h>
#include <type_traits>
typedef CUstream cudaStream_t;
#include <nccl.h>

template <size_t SIZE> struct Bytes { char all[SIZE]; };
template <size_t SIZE, bool IS_SIGNED> struct Number;
template <class T> concept Opaque = !requires { sizeof(T); };

template <class T> struct Reduced { using type = Bytes<sizeof(T)>; };
template <Opaque T> struct Reduced<T> { using type = void; };
template <class T> requires std::is_integral_v<T> struct Reduced<T> { using type = Number<sizeof(T), std::is_signed_v<T>>; };
template <class T> requires std::is_enum_v<T> struct Reduced<T> : Reduced<std::underlying_type_t<T>> {};
template <class T> using Of = typename Reduced<std::remove_const_t<T>>::type;
template <class T> struct Reduced<T*> { using type = std::conditional_t<std::is_const_v<T>, const Of<T>*, Of<T>*>; };
template <class Result, class... Parameters> auto reduced(Result (*)(Parameters...)) -> Of<Result>* (*)(Of<Parameters>*...);
template <class Ours, class Theirs> constexpr bool agree = std::is_same_v<decltype(reduced((Ours*)0)), decltype(reduced((Theirs*)0))>;

// The comparison can fail.
static_assert(!agree<unsigned(unsigned long long*, unsigned), decltype(cuMemAlloc_v2)>);
static_assert(!agree<unsigned(unsigned*, size_t), decltype(cuMemAlloc_v2)>);
"""


def c_type(rust: str) -> str:
    kind, _, rest = rust.strip().partition(" ")
    return f"{c_type(rest)}{' const' if kind == '*const' else ''}*" if rest else TYPES[kind]


def assertions(source: str) -> Iterator[str]:
    for body in re.findall(r"struct KernelNodeParams \{(.*?)\}", source, re.DOTALL):
        fields = {
            re.sub("_(.)", lambda match: match[1].upper(), name): c_type(kind)
            for name, kind in re.findall(r"pub (\w+): (.*),", body)
        }
        yield f"struct KernelNodeParams {{ {' '.join(f'{kind} {name};' for name, kind in fields.items())} }};"
        for name in fields:
            yield f"static_assert(offsetof(KernelNodeParams, {name}) == offsetof(CUDA_KERNEL_NODE_PARAMS_v1, {name}));"
    for table in re.findall(r"^functions! \{\n    struct \w+;(.*?)^\}", source, re.DOTALL | re.MULTILINE):
        for declaration in table.split(";")[:-1]:
            [(name, parameters, result)] = re.findall(r"fn (\w+)\((.*)\) -> (.*)", declaration, re.DOTALL)
            ours = f"{c_type(result)}({', '.join(map(c_type, parameters.split(',')))})"
            yield f"static_assert(agree<{ours}, decltype({name})>);"
    for name, value in re.findall(r"const ((?:CU|CUDA|NVRTC|NCCL)_\w+): \w+ = (\d+);", source):
        # NCCL's enums are in camel case.
        if name.startswith("NCCL") and name != "NCCL_UNIQUE_ID_BYTES":
            name = "nccl" + name.removeprefix("NCCL").title().replace("_", "")
        yield f"static_assert({name} == {value});"


def main() -> None:
    checks = [line for name in ("driver", "nvrtc", "nccl") for line in assertions((SOURCES / f"{name}.rs").read_text())]
    if len(checks) < 60:
        sys.exit(f"only {len(checks)} declarations were found in {SOURCES}")
    with tempfile.TemporaryDirectory() as stubs:
        for name in UNNEEDED_HEADERS:
            Path(stubs, name).touch()
        for folders in wheels.header_folders():
            command = ["g++", "-std=c++20", "-fsyntax-only", *(f"-I{folder}" for folder in [*folders, stubs])]
            subprocess.run([*command, "-xc++", "-"], input=PRELUDE + "\n".join(checks), text=True, check=True)
    print(f"{len(checks)} functions and constants agree with the headers of CUDA 11.8 and 13.0, and of NCCL 2.18")


if __name__ == "__main__":
    main()
