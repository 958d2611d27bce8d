"""The folders through which our programs get their weights and inputs, and give their results."""

import shutil
from collections.abc import Mapping
from pathlib import Path

import numpy
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import save_file
from torch import Tensor, nn

from .settings import OUTPUT
from .workloads import Tensors, Training, Workload

# Fresh batches keep the gradients from vanishing, as they do on one memorised batch.
TIMED_BATCHES = 64


def empty_folder(name: str) -> Path:
    """It outlives the run, so that a program can be run on it again under a profiler."""
    folder = OUTPUT / "cases" / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def write_case(name: str, workload: Workload, model: nn.Module, calls: list[Tensors]) -> Path:
    folder = empty_folder(name)
    if workload.checkpoint:
        (folder / "weights.safetensors").symlink_to(hf_hub_download(workload.checkpoint, "model.safetensors"))
    else:
        write_weights(folder, model.state_dict())
    if isinstance(workload, Training):
        write_arrays(folder, {f"{role}{i}": t for i, batch in enumerate(calls) for role, t in zip("xy", batch)})
    else:
        write_arrays(folder, {f"x{i}": t for i, t in enumerate(calls[0])})
    return folder


def our_key(key: str) -> str:
    """`nn.LSTM` numbers its layers, and a cell does not."""
    return key.removesuffix("_l0")


def write_weights(folder: Path, weights: Mapping[str, Tensor]) -> None:
    save_file({our_key(key): t.clone().contiguous() for key, t in weights.items()}, folder / "weights.safetensors")


def write_arrays(folder: Path, arrays: Mapping[str, Tensor]) -> None:
    for name, t in arrays.items():
        t.numpy().astype("f4" if t.is_floating_point() else "u4").tofile(folder / name)


def read_floats(path: Path) -> Tensor:
    return torch.from_numpy(numpy.fromfile(path, "f4"))
