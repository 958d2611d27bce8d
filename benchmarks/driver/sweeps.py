"""One layer at many sizes beside PyTorch. Our programs list the sizes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from .cases import empty_folder, read_floats, write_arrays, write_weights
from .check import norm_error
from .programs import Failure, run
from .results import PASSES, Layer
from .settings import Settings
from .timing import median_seconds

# A sweep has many short calls, so each gets this share of the sampling time.
SHARE = 1 / 15
ERROR = 1e-5

Passes = list[Callable[[], Tensor]]


@dataclass
class Problem:
    label: str
    operations: int
    weight: Tensor
    # As our program reads them.
    x: Tensor
    dy: Tensor
    # PyTorch's passes in each layout that it may prefer. Their results have the shapes of ours.
    layouts: list[Passes]


def product(rows: int, inputs: int, outputs: int) -> Problem:
    x, weight, dy = torch.randn(rows, inputs), torch.randn(outputs, inputs), torch.randn(rows, outputs)
    passes: Passes = [partial(torch.mm, a, b, out=a @ b) for a, b in ((x, weight.T), (dy, weight), (dy.T, x))]
    return Problem(f"{rows} × {inputs} × {outputs}", 2 * rows * inputs * outputs, weight, x, dy, [passes])


def convolution(batch: int, size: int, inputs: int, outputs: int, kernel: int, stride: int, groups: int) -> Problem:
    side = (size - 1) // stride + 1
    x, dy = torch.randn(batch, size, size, inputs), torch.randn(batch, side, side, outputs)
    weight = torch.randn(outputs, inputs // groups, kernel, kernel)
    window = [stride] * 2, [kernel // 2] * 2, [1, 1], False, [0, 0], groups

    def passes(layout: torch.memory_format) -> Passes:
        nchw = x.permute(0, 3, 1, 2), dy.permute(0, 3, 1, 2), weight
        image, slope, filters = (t.contiguous(memory_format=layout) for t in nchw)
        backward = partial(torch.ops.aten.convolution_backward, slope, image, filters, None, *window)
        return [
            lambda: torch.convolution(image, filters, None, *window).permute(0, 2, 3, 1),
            lambda: backward([True, False, False])[0].permute(0, 2, 3, 1),
            lambda: backward([False, True, False])[1],
        ]

    label = f"{batch} × {size}², {inputs} → {outputs}, {kernel}×{kernel}"
    label += f", stride {stride}" * (stride > 1)
    if groups > 1:
        label += ", depthwise" if groups == inputs else f", {groups} groups"
    layouts = [passes(torch.channels_last), passes(torch.contiguous_format)]
    return Problem(label, 2 * dy.numel() * weight[0].numel(), weight, x, dy, layouts)


SWEEPS: dict[str, Callable[..., Problem]] = {"gemm-sweep": product, "conv-sweep": convolution}


def check_sweep(name: str, program: Path) -> float:
    """The largest relative error."""
    errors = []
    for problem, folder in problems(name, program):
        run(program, folder)
        errors += verify(problem, folder)
    return max(errors)


def time_sweep(name: str, program: Path, settings: Settings) -> list[Layer]:
    duration, layers = settings.seconds * SHARE, []
    for problem, folder in problems(name, program):
        ours, theirs = [], []
        for _ in range(settings.rounds):
            ours.append([timing["seconds"] for timing in run(program, folder, duration)])
            if "eager" in settings.peers:
                theirs += [[median_seconds(call, duration) for call in passes] for passes in problem.layouts]
        verify(problem, folder)
        layers.append(Layer(problem.label, problem.operations, best(ours), best(theirs)))
    return layers


def best(rounds: list[list[float]]) -> list[float]:
    return [min(times) for times in zip(*rounds)]


def problems(name: str, program: Path) -> Iterator[tuple[Problem, Path]]:
    for sizes in run(program):
        problem, folder = SWEEPS[name](*sizes), empty_folder(f"{name}/{'-'.join(map(str, sizes))}")
        write_weights(folder, {"layer.weight": problem.weight})
        write_arrays(folder, {"sizes": torch.tensor(sizes), "x": problem.x, "dy": problem.dy})
        yield problem, folder


def verify(problem: Problem, folder: Path) -> list[float]:
    files = (folder / name.replace(" ", "-") for name in PASSES)
    errors = [norm_error(read_floats(file), call().flatten()) for file, call in zip(files, problem.layouts[0])]
    for name, error in zip(PASSES, errors):
        if not error <= ERROR:
            raise Failure(f"the {name} of {problem.label} is off by {error:.1e}")
    return errors
