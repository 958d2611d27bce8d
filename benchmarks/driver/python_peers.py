"""A workload's call in PyTorch, torch.compile, JAX, ONNX Runtime and OpenVINO."""

import fcntl
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from torch import Tensor

from .cases import TIMED_BATCHES
from .timing import Call
from .workloads import WORKLOADS, Decoding, Tensors, Training, Workload


def prepare(name: str, peer: str, threads: int, folder: Path) -> Call:
    workload = WORKLOADS[name]
    if isinstance(workload, Training):
        if peer == "xla":
            from . import xla

            return xla.training(workload)
        return training(workload, peer)
    torch.set_grad_enabled(False)
    if isinstance(workload, Decoding):
        return decoding(workload).__next__
    if peer in ("ort", "openvino"):
        return exported(workload, peer, threads, folder / "model.onnx")
    model, inputs = workload.model().eval().to(memory_format=torch.channels_last), channels_last(workload.inputs())
    forward = compiled(model) if peer == "compile" else model
    return lambda: forward(*inputs)


def training(workload: Training, peer: str) -> Call:
    model = workload.model()
    for parameter in model.parameters():
        (parameter.data,) = channels_last((parameter.data,))
    batches = itertools.cycle([channels_last(workload.inputs()) for _ in range(TIMED_BATCHES)])
    optimizer = workload.optimizer(model.parameters(), fused=True)

    def loss_of(x: Tensor, y: Tensor) -> Tensor:
        return workload.loss(model(x), y)

    forward = compiled(loss_of) if peer == "compile" else loss_of

    def step() -> float:
        optimizer.zero_grad()
        loss = forward(*next(batches))
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


def decoding(workload: Decoding) -> Iterator[Tensor]:
    """The logits of each call. The median call is one token, since the prompt comes round so seldom."""
    model, (ids,) = workload.model().eval().lm, workload.inputs()
    prompt, rest = ids.chunk(2, 1)
    while True:
        cache = None
        for tokens in (prompt, *rest.split(1, 1)):
            output = model(tokens, cache=cache, logits_to_keep=1)
            cache = output.cache
            yield output.logits


def exported(workload: Workload, peer: str, threads: int, path: Path) -> Call:
    inputs = workload.inputs()
    # The first peer to come exports for both.
    with path.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            torch.onnx.export(workload.model().eval(), inputs, path, external_data=False, verbose=False)
    arrays = [t.numpy() for t in inputs]
    if peer == "ort":
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        feed = {argument.name: x for argument, x in zip(session.get_inputs(), arrays)}
        return lambda: session.run(None, feed)
    import openvino

    hints = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY"}
    request = openvino.Core().compile_model(path, "CPU", hints).create_infer_request()
    return lambda: request.infer(arrays, share_inputs=True, share_outputs=True)


def compiled(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return torch.compile(function, options={"cpp_wrapper": True, "freezing": not torch.is_grad_enabled()})


def channels_last(tensors: Tensors) -> Tensors:
    """PyTorch's faster layout for convolutions."""
    formats = {4: torch.channels_last, 5: torch.channels_last_3d}
    return tuple(t.to(memory_format=formats[t.dim()]) if t.dim() in formats else t for t in tensors)
