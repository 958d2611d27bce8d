"""python -m driver.gpu_peers WORKLOAD FOLDER [PRECISION...]: runs a workload of benchmarks/gpu in PyTorch.

It leaves the weights, the inputs and the results in full precision in the folder, for ours to be checked against.
Then it times the workload at each precision, eagerly and as one captured graph, and prints a line of JSON for each.
With no precision it times nothing, and needs no GPU.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import Tensor, nn

from .gpu_models import Attention, Chain, Decoder, Encoder, Launches, Product, ResNet18, ShallowUNet
from .models import Cnn, Gpt, Mlp
from .workloads import token_loss

# These are as in benchmarks/gpu.
SAMPLES = 16384
SAMPLING_SECONDS, MOST_SAMPLES, SAMPLE_SECONDS, MOST_CALLS = 0.5, 200, 0.005, 16


@dataclass
class Session:
    model: nn.Module
    inputs: dict[str, Tensor]
    # It queues one call's work, and waits for nothing, so that it can be captured.
    work: Callable[[], Tensor]
    # What a call then does on the host.
    finish: Callable[[Tensor], object] = lambda _: None
    # More to compare than the result of `work`.
    optimizer: torch.optim.Adam | None = None


def floats(*shape: int) -> Tensor:
    return torch.rand(shape) * 2 - 1


def below(limit: int, *shape: int) -> Tensor:
    return torch.randint(limit, shape)


def inference(model: nn.Module, x: Tensor) -> Session:
    return Session(model.eval(), {"x": x}, partial(torch.no_grad()(model), x))


def training(
    model: nn.Module, x: Tensor, y: Tensor, loss_of: Callable[[Tensor, Tensor], Tensor] = F.cross_entropy
) -> Session:
    optimizer = torch.optim.Adam(model.parameters(), fused=True, capturable=x.is_cuda)

    def step() -> Tensor:
        optimizer.zero_grad()
        loss = loss_of(model(x), y)
        loss.backward()
        optimizer.step()
        return loss.detach()

    return Session(model, {"x": x, "y": y}, step, Tensor.item, optimizer)


def gpt_training(model: Gpt, batch: int) -> Session:
    ids, targets = (below(model.wte.num_embeddings, batch, model.wpe.num_embeddings) for _ in range(2))
    return training(model, ids, targets, token_loss)


def decoding(model: Decoder, text: Tensor) -> Session:
    scores, prompt = torch.no_grad()(model.decode), len(text) - 1
    scores(text[:prompt], 0)
    return Session(model, {"x": text}, partial(scores, text[prompt:], prompt), Tensor.cpu)


def download(x: Tensor, is_pinned: bool) -> Session:
    target = torch.zeros(x.shape, device="cpu", pin_memory=is_pinned and x.is_cuda)
    return Session(nn.Identity(), {"x": x}, lambda: x, target.copy_)


GPT2 = (50257, 1024, 768, 12, 12)
WORKLOADS: dict[str, Callable[[], Session]] = {
    "chain": lambda: inference(Chain(), floats(2, 12_000_000)),
    "product": lambda: inference(Product(4096), floats(4096, 4096)),
    "launches": lambda: inference(Launches(), floats(1000, 1)),
    "download-pinned": lambda: download(floats(12_000_000), is_pinned=True),
    "download-pageable": lambda: download(floats(12_000_000), is_pinned=False),
    "attention": lambda: inference(Attention(), floats(3, 8, 12, 1024, 64)),
    "mlp-train": lambda: training(Mlp(784, 128), floats(64, 784), below(10, 64)),
    "mlp-train-large": lambda: training(Mlp(784, 128), floats(8192, 784), below(10, 8192)),
    "cnn-train": lambda: training(Cnn(28, 32), floats(1024, 1, 28, 28), below(10, 1024)),
    "unet-train": lambda: training(ShallowUNet(32), floats(32, 3, 128, 128), floats(32, 1, 128, 128), F.mse_loss),
    "gpt-train": lambda: gpt_training(Gpt(tied=True), batch=256),
    "gpt2-train": lambda: gpt_training(Gpt(*GPT2, tied=True), batch=8),
    "resnet18": lambda: inference(ResNet18(64, 1000), floats(256, 3, 224, 224)),
    "minilm": lambda: inference(Encoder(30522, 128, 384, 12, 6, tied=True), below(30522, 256, 128)),
    "gpt2-decode-100": lambda: decoding(Decoder(*GPT2), below(50257, 101)),
    "gpt2-decode-1000": lambda: decoding(Decoder(*GPT2), below(50257, 1001)),
    "small-chain": lambda: inference(Chain(), floats(2, 5001)),
    "small-product": lambda: inference(Product(40), floats(1540, 40)),
    "small-launches": lambda: inference(Launches(), floats(10, 1)),
    "small-download-pinned": lambda: download(floats(5001), is_pinned=True),
    "small-download-pageable": lambda: download(floats(5001), is_pinned=False),
    "small-attention": lambda: inference(Attention(), floats(3, 1, 2, 70, 8)),
    "small-mlp-train": lambda: training(Mlp(20, 8), floats(6, 20), below(10, 6)),
    "small-cnn-train": lambda: training(Cnn(8, 2), floats(2, 1, 8, 8), below(10, 2)),
    "small-unet-train": lambda: training(ShallowUNet(2), floats(2, 3, 8, 8), floats(2, 1, 8, 8), F.mse_loss),
    "small-gpt-train": lambda: gpt_training(Gpt(11, 6, 8, 2, 1, tied=True), batch=2),
    "small-resnet": lambda: inference(ResNet18(2, 5), floats(1, 3, 40, 40)),
    "small-minilm": lambda: inference(Encoder(11, 6, 8, 2, 1, tied=True), below(11, 2, 6)),
    "small-decode": lambda: decoding(Decoder(11, 24, 8, 2, 2), below(11, 6)),
}


def set_precision(precision: str) -> None:
    """PyTorch's own default has TF32 on for convolutions, and off for products."""
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = precision == "tf32"


def write_reference(session: Session, folder: Path) -> None:
    def save(tensors: dict[str, Tensor], name: str) -> None:
        save_file({key: tensor.contiguous() for key, tensor in tensors.items()}, folder / f"{name}.safetensors")

    save(session.model.state_dict(), "model")
    save({key: tensor.float() for key, tensor in session.inputs.items()}, "inputs")
    results = {"loss" if session.optimizer else "output": session.work()}
    if session.optimizer:
        state = session.optimizer.state
        results |= {f"{key}.exp_avg": state[weight]["exp_avg"] for key, weight in session.model.named_parameters()}
    save({key: tensor.flatten()[:: tensor.numel() // SAMPLES | 1] for key, tensor in results.items()}, "expected")


def milliseconds(call: Callable[[], object]) -> float:
    def sample(calls: int) -> float:
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(calls):
            call()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) / calls

    # The first call lets cuDNN choose its algorithms.
    sample(1)
    calls, samples = min(max(int(SAMPLE_SECONDS / sample(1)), 1), MOST_CALLS), list[float]()
    end = time.perf_counter() + SAMPLING_SECONDS
    while time.perf_counter() < end and len(samples) < MOST_SAMPLES:
        samples.append(sample(calls))
    return 1e3 * statistics.median(samples)


def captured(session: Session) -> Callable[[], object]:
    """The graph reads the inputs where they lie, so a call copies nothing."""
    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            session.work()
    torch.cuda.current_stream().wait_stream(side)
    with torch.cuda.graph(graph):
        result = session.work()
    return lambda: (graph.replay(), session.finish(result))


def runners(workload: str, session: Session) -> dict[str, Callable[[], Callable[[], object]]]:
    """How to make each way of calling it."""
    makers: dict[str, Callable[[], Callable[[], object]]] = {"eager": lambda: lambda: session.finish(session.work())}
    if "download" not in workload:
        makers["graph"] = partial(captured, session)
    if workload.endswith("chain"):
        # A copy of as many bytes as the chain reads and writes.
        source = torch.zeros(session.inputs["x"].numel() * 3 // 4, device="cuda")
        makers["device copy"] = lambda: partial(torch.empty_like(source).copy_, source)
    return makers


def main(workload: str, folder: str, *precisions: str) -> None:
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    set_precision("f32")
    with torch.device("cuda" if precisions or torch.cuda.is_available() else "cpu"):
        session = WORKLOADS[workload]()
    Path(folder).mkdir(parents=True, exist_ok=True)
    write_reference(session, Path(folder))
    for precision in precisions:
        set_precision(precision)
        for runner, make in runners(workload, session).items():
            line = {"workload": workload, "precision": precision, "runner": runner, "ms": milliseconds(make())}
            print(json.dumps(line), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
