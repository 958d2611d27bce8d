"""python denoiser.py LIBRARY FOLDER: times the C denoiser beside ONNX Runtime, each on one thread, a frame at a time.

FOLDER has what the example `denoiser-train` writes. Both are called from Python, on buffers that were bound before.
"""

import ctypes
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime as ort
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

FRAME = 128
BINS = FRAME + 1
STATES = {"samples": (FRAME,), "levels": (1, BINS, 2), "h": (1, 1, 128), "overlap": (FRAME,)}

Step = Callable[[], object]


class Denoiser(nn.Module):
    """The example's network, with its state as inputs and outputs. Its transforms are products with constant matrices."""

    def __init__(self) -> None:
        super().__init__()
        self.context, self.memory, self.gains = nn.Conv1d(BINS, 96, 3), nn.GRU(96, 128), nn.Linear(128, BINS)
        window = torch.hann_window(2 * FRAME).sqrt()
        self.analysis = torch.view_as_real(torch.fft.rfft(window.diag())).transpose(1, 2).flatten(1)
        self.synthesis = torch.fft.irfft(torch.cat([torch.eye(BINS), 1j * torch.eye(BINS)])) * window

    def forward(self, frame: Tensor, samples: Tensor, levels: Tensor, h: Tensor, overlap: Tensor) -> tuple[Tensor, ...]:
        spectrum = (torch.cat([samples, frame])[None] @ self.analysis).view(2, BINS)
        levels = torch.cat([levels, ((spectrum.square().sum(0) + 1e-3).log() / 4).view(1, BINS, 1)], 2)
        remembered, h = self.memory(self.context(levels).relu().view(1, 1, 96), h)
        both = ((spectrum * self.gains(remembered[0]).sigmoid()).view(1, -1) @ self.synthesis)[0]
        return both[:FRAME] + overlap, frame.clone(), levels[..., 1:], h, both[FRAME:]


def our_steps(library: str, weights: Path, frame: np.ndarray) -> list[Step]:
    functions, data = ctypes.PyDLL(library), weights.read_bytes()
    functions.denoiser_new.restype = ctypes.c_void_p
    stream = ctypes.c_void_p(functions.denoiser_new(data, ctypes.c_size_t(len(data)), None, ctypes.c_size_t(0)))
    return [partial(functions.denoiser_process, stream, ctypes.c_void_p(frame.ctypes.data))]


def peers_steps(weights: Path, frame: np.ndarray, result: np.ndarray) -> list[Step]:
    """The two steps take turns, since each reads the state that the other wrote."""
    model, path = Denoiser().eval(), weights.with_suffix(".onnx")
    model.load_state_dict(load_file(weights))
    inputs, outputs = ["frame", *STATES], ["result", *(f"new_{name}" for name in STATES)]
    zeros = tuple(torch.zeros(shape) for shape in [(FRAME,), *STATES.values()])
    torch.onnx.export(model, zeros, path, input_names=inputs, output_names=outputs, dynamo=False)
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    session = ort.InferenceSession(path, options)
    states = [[np.zeros(shape, np.float32) for shape in STATES.values()] for _ in range(2)]
    steps: list[Step] = []
    for old, new in [states, states[::-1]]:
        binding = session.io_binding()
        binding.arrays = old
        for name, array in zip(inputs, [frame, *old], strict=True):
            binding.bind_input(name, "cpu", 0, np.float32, array.shape, array.ctypes.data)
        for name, array in zip(outputs, [result, *new], strict=True):
            binding.bind_output(name, "cpu", 0, np.float32, array.shape, array.ctypes.data)
        steps.append(partial(session.run_with_iobinding, binding))
    return steps


def main() -> None:
    library, folder = sys.argv[1], Path(sys.argv[2])
    noisy, whole = (np.fromfile(folder / name, np.float32).reshape(-1, FRAME) for name in ["noisy.f32", "denoised.f32"])
    weights, frame, result = folder / "weights.safetensors", np.zeros(FRAME, np.float32), np.zeros(FRAME, np.float32)
    sides = {
        "ours": (our_steps(library, weights, frame), frame),
        "ONNX Runtime": (peers_steps(weights, frame, result), result),
    }
    times: dict[str, list[int]] = {name: [] for name in sides}
    for turn in range(10):
        for name, (steps, output) in sides.items():
            for number in range(100 * len(noisy)):
                frame[:], step = noisy[number % len(noisy)], steps[number % len(steps)]
                start = time.perf_counter_ns()
                step()
                times[name].append(time.perf_counter_ns() - start)
                if turn == 0 and number < len(whole):
                    np.testing.assert_allclose(output, whole[number], atol=1e-4, err_msg=name)
    for percentile in [50, 99]:
        ours, peer = (np.percentile(own, percentile) / 1000 for own in times.values())
        print(f"denoiser, percentile {percentile}: ours {ours:.1f} µs, ONNX Runtime {peer:.1f} µs, {peer / ours:.2f}x")


main()
