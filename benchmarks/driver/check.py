"""Compares our results, gradients and updates with PyTorch's in f64.

Each may be off by the workload's margin, or by ten times what PyTorch itself is off in f32.
"""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from .cases import our_key, read_floats, write_case
from .programs import Failure, run
from .workloads import Inference, Tensors, Training, Workload


@dataclass
class Outcome:
    # The result, or the losses.
    output: Tensor
    state: dict[str, Tensor] = field(default_factory=dict)
    # The optimizer's first moments, which after one step are the gradients times a constant.
    moments: dict[str, Tensor] = field(default_factory=dict)


def check(name: str, workload: Workload, program: Path) -> float:
    """The relative error of the output."""
    model = workload.model()

    def outcomes(calls: list[Tensors]) -> list[Outcome]:
        folder = write_case(name, workload, model, calls)
        run(program, folder)
        references = [reference(workload, model, calls, dtype) for dtype in (torch.float64, torch.float32)]
        return [read_outcome(folder, workload), *references]

    if isinstance(workload, Training):
        start = {our_key(key): t for key, t in model.state_dict().items()}
        # A batch below the bound.
        short = tuple(t[: len(t) // 2 + 1] for t in workload.inputs())
        check_first_step(workload, start, *outcomes([short]))
        ours, exact, single = outcomes([workload.inputs(), workload.inputs(), short])
        check_updates(workload, start, ours, exact, single)
    else:
        inputs = (isinstance(workload, Inference) and workload.check_inputs) or workload.inputs
        ours, exact, single = outcomes([inputs()])
    return require("the output", norm_error, workload.error, ours.output, exact.output, single.output)


def check_first_step(
    workload: Training, start: dict[str, Tensor], ours: Outcome, exact: Outcome, single: Outcome
) -> None:
    """Before Adam amplifies rounding."""
    if odd := (set(ours.state) ^ set(exact.state)) | (set(exact.moments) - set(ours.moments)):
        raise Failure(f"the saved keys differ from PyTorch's: {sorted(odd)[:4]}")
    for key in exact.moments:
        moments = (outcome.moments[key] for outcome in (ours, exact, single))
        require(f"the gradient in {key}", norm_error, workload.gradient_error, *moments)
    for key in set(exact.state) - {key.rpartition(".")[0] for key in exact.moments}:
        changes = (outcome.state[key].double() - start[key] for outcome in (ours, exact, single))
        require(f"the first change of {key}", norm_error, workload.error, *changes)


def check_updates(workload: Training, start: dict[str, Tensor], ours: Outcome, exact: Outcome, single: Outcome) -> None:
    for key in exact.state:
        changes = (outcome.state[key].double() - start[key] for outcome in (ours, exact, single))
        require(f"the update of {key}", typical_error, workload.update_error, *changes)


def require(
    what: str, measure: Callable[[Tensor, Tensor], float], margin: float, ours: Tensor, exact: Tensor, single: Tensor
) -> float:
    if ours.shape != exact.shape:
        raise Failure(f"{what} has the shape {list(ours.shape)}, and PyTorch's {list(exact.shape)}")
    error, own = measure(ours, exact), measure(single, exact)
    if not error <= max(margin, 10 * own):
        raise Failure(f"{what} is off by {error:.1e}, and PyTorch's own by {own:.1e}")
    return error


def norm_error(got: Tensor, exact: Tensor) -> float:
    return float((got.double() - exact).norm() / exact.norm().clamp_min(1e-30))


def typical_error(got: Tensor, exact: Tensor) -> float:
    """The 90th percentile, because Adam turns rounding near a zero gradient into a full step."""
    miss, size = (got - exact).abs(), exact.square().mean().sqrt().clamp_min(1e-12)
    typical = miss.flatten().kthvalue(int(0.9 * (miss.numel() - 1)) + 1).values
    return float(typical / size) if miss.isfinite().all() else math.nan


def read_outcome(folder: Path, workload: Workload) -> Outcome:
    files = ("trained", "optimizer") if isinstance(workload, Training) else ()
    return Outcome(read_floats(folder / "output"), *(load_file(folder / f"{file}.safetensors") for file in files))


def reference(workload: Workload, model: nn.Module, calls: list[Tensors], dtype: torch.dtype) -> Outcome:
    model = copy.deepcopy(model).to(dtype)
    calls = [tuple(t.to(dtype) if t.is_floating_point() else t for t in inputs) for inputs in calls]
    if not isinstance(workload, Training):
        with torch.no_grad():
            return Outcome(model.eval()(*calls[0]).flatten())
    optimizer, losses = workload.optimizer(model.parameters()), []
    for x, y in calls:
        optimizer.zero_grad()
        loss = workload.loss(model(x), y)
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    moments = {
        f"{our_key(key)}.{slot}": value
        for key, parameter in model.named_parameters()
        for slot, value in optimizer.state[parameter].items()
        if slot in ("exp_avg", "momentum_buffer")
    }
    return Outcome(torch.stack(losses), {our_key(key): t for key, t in model.state_dict().items()}, moments)
