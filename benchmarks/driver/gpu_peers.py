"""Runs workloads of benchmarks/gpu in PyTorch.

It leaves each one's weights, inputs and results in full precision in a subfolder, for ours to be checked against. Its
own results in bf16 set our margin there. Then it times the workload at each precision, eagerly and as one captured graph,
and prints a line of JSON for each.
"""

import argparse
import gc
import json
import statistics
import sys
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import Tensor, nn

from .gpu_models import Attention, AttentionGradient, Chain, Decoder, Encoder, Launches, Product, ResNet18, ShallowUNet
from .models import Cnn, Gpt, Mlp
from .workloads import token_loss

# These are as in benchmarks/gpu.
SAMPLES = 16384
SAMPLING_SECONDS, MOST_SAMPLES, SAMPLE_SECONDS, MOST_CALLS = 0.3, 200, 0.005, 16


@dataclass
class Session:
    model: nn.Module
    inputs: dict[str, Tensor]
    # It queues one call's work, and waits for nothing, so that it can be captured. Its argument turns on autocast.
    work: Callable[[bool], Tensor]
    # What a call then does on the host.
    finish: Callable[[Tensor], object] = lambda _: None
    # More to compare than the result of `work`.
    optimizer: torch.optim.Adam | None = None


def floats(*shape: int) -> Tensor:
    return torch.rand(shape) * 2 - 1


def below(limit: int, *shape: int) -> Tensor:
    return torch.randint(limit, shape)


def autocast(x: Tensor, in_bf16: bool) -> torch.autocast:
    """A captured graph cannot use the cache of rounded weights, which would last for one call anyway."""
    return torch.autocast(x.device.type, torch.bfloat16, enabled=in_bf16, cache_enabled=False)


def inference(model: nn.Module, x: Tensor) -> Session:
    def forward(in_bf16: bool) -> Tensor:
        with torch.no_grad(), autocast(x, in_bf16):
            return model(x)

    return Session(model.eval(), {"x": x}, forward)


def training(
    model: nn.Module, x: Tensor, y: Tensor, loss_of: Callable[[Tensor, Tensor], Tensor] = F.cross_entropy
) -> Session:
    optimizer = torch.optim.Adam(model.parameters(), fused=True, capturable=x.is_cuda)

    def step(in_bf16: bool) -> Tensor:
        optimizer.zero_grad()
        with autocast(x, in_bf16):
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

    def score(in_bf16: bool) -> Tensor:
        # A served model keeps its weights in bf16, so the first such call converts them and reads the prompt again.
        if in_bf16 and model.wte.weight.dtype != torch.bfloat16:
            model.bfloat16()
            scores(text[:prompt], 0)
        return scores(text[prompt:], prompt)

    return Session(model, {"x": text}, score, Tensor.cpu)


def download(x: Tensor, is_pinned: bool) -> Session:
    target = torch.zeros(x.shape, device="cpu", pin_memory=is_pinned and x.is_cuda)
    return Session(nn.Identity(), {"x": x}, lambda _: x, target.copy_)


GPT2 = (50257, 1024, 768, 12, 12)
WORKLOADS: dict[str, Callable[[], Session]] = {
    "chain": lambda: inference(Chain(), floats(2, 12_000_000)),
    "product": lambda: inference(Product(4096), floats(4096, 4096)),
    "launches": lambda: inference(Launches(), floats(1000, 1)),
    "download-pinned": lambda: download(floats(12_000_000), is_pinned=True),
    "download-pageable": lambda: download(floats(12_000_000), is_pinned=False),
    "attention": lambda: inference(Attention(), floats(3, 8, 12, 1024, 64)),
    "attention-gradient": lambda: inference(AttentionGradient(), floats(4, 4, 12, 1024, 64)),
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
    "small-attention-gradient": lambda: inference(AttentionGradient(), floats(4, 1, 2, 70, 16)),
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


def open_session(workload: str) -> Session:
    """Each has the same weights and inputs."""
    torch.manual_seed(0)
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        return WORKLOADS[workload]()


def save(tensors: dict[str, Tensor], path: Path) -> None:
    save_file({key: tensor.contiguous() for key, tensor in tensors.items()}, path.with_suffix(".safetensors"))


def first_results(session: Session, in_bf16: bool) -> dict[str, Tensor]:
    results = {"loss" if session.optimizer else "output": session.work(in_bf16)}
    if session.optimizer:
        state = session.optimizer.state
        results |= {f"{key}.exp_avg": state[weight]["exp_avg"] for key, weight in session.model.named_parameters()}
    return {key: tensor.flatten()[:: tensor.numel() // SAMPLES | 1].float() for key, tensor in results.items()}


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


def captured(session: Session, in_bf16: bool) -> Callable[[], object]:
    """The graph reads the inputs where they lie, so a call copies nothing."""
    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            session.work(in_bf16)
    torch.cuda.current_stream().wait_stream(side)
    with torch.cuda.graph(graph):
        result = session.work(in_bf16)
    return lambda: (graph.replay(), session.finish(result))


def runners(workload: str, session: Session, in_bf16: bool) -> dict[str, Callable[[], Callable[[], object]]]:
    """How to make each way of calling it."""
    makers: dict[str, Callable[[], Callable[[], object]]] = {
        "eager": lambda: lambda: session.finish(session.work(in_bf16))
    }
    if "download" not in workload:
        makers["graph"] = partial(captured, session, in_bf16)
    if workload.endswith("chain"):
        # A copy of as many bytes as the chain reads and writes.
        source = torch.zeros(session.inputs["x"].numel() * 3 // 4, device="cuda")
        makers["device copy"] = lambda: partial(torch.empty_like(source).copy_, source)
    if isinstance(session.model, Product):
        # The matmul alone, without the kernels that round its operands.
        operands = (session.inputs["x"], session.model.layer.weight.detach())
        makers["cuBLAS"] = lambda: partial(F.linear, *(x.bfloat16() if in_bf16 else x for x in operands))
    return makers


def run(workload: str, precisions: list[str], folder: Path, is_timed: bool) -> None:
    set_precision("f32")
    session = open_session(workload)
    folder.mkdir(parents=True, exist_ok=True)
    save(session.model.state_dict(), folder / "model")
    save({key: tensor.float() for key, tensor in session.inputs.items()}, folder / "inputs")
    save(first_results(session, in_bf16=False), folder / "expected")
    for precision in precisions:
        set_precision(precision)
        if in_bf16 := precision == "bf16":
            session = open_session(workload)
            save(first_results(session, in_bf16), folder / "bf16")
        for runner, make in (runners(workload, session, in_bf16) if is_timed else {}).items():
            line = {"workload": workload, "precision": precision, "runner": runner, "ms": milliseconds(make())}
            print(json.dumps(line), flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m driver.gpu_peers", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("runs", nargs="+", metavar="WORKLOAD:PRECISION,...", help="of f32, tf32 and bf16, in order")
    parser.add_argument("--untimed", action="store_true", help="only write the results, which needs no GPU")
    arguments = parser.parse_args()
    if not (arguments.untimed or torch.cuda.is_available()):
        parser.error("PyTorch sees no GPU")

    torch.backends.cudnn.benchmark = not arguments.untimed
    has_failed = False
    for workload, precisions in (text.split(":") for text in arguments.runs):
        try:
            run(workload, precisions.split(","), arguments.folder / workload, not arguments.untimed)
        except RuntimeError:
            # The other workloads can still be compared.
            traceback.print_exc()
            has_failed = True
        gc.collect()
        torch.cuda.empty_cache()
    return has_failed


if __name__ == "__main__":
    sys.exit(main())
