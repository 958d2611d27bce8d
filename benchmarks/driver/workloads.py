"""What is timed. Our side of a workload is the program of its name in `ours/src/bin`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from . import applications, models

Tensors = tuple[Tensor, ...]


@dataclass(frozen=True)
class Traffic:
    """The bytes that a call must move, and the ceiling that bounds it."""

    size: Callable[[nn.Module], int]
    ceiling: str


@dataclass(frozen=True)
class Workload:
    python_peers: ClassVar[tuple[str, ...]]

    description: str
    model: Callable[[], nn.Module]
    inputs: Callable[[], Tensors]
    rust_peers: tuple[str, ...] = ()
    # A repository on the Hugging Face hub, whose file our program loads as it was published.
    checkpoint: str | None = None
    # Only where memory, not arithmetic, is the limit.
    traffic: Traffic | None = None
    # The relative error that a result may always have.
    error: float = 1e-4

    @property
    def peers(self) -> tuple[str, ...]:
        return self.python_peers + self.rust_peers


@dataclass(frozen=True)
class Inference(Workload):
    python_peers = ("eager", "compile", "ort", "openvino")

    check_inputs: Callable[[], Tensors] | None = None


@dataclass(frozen=True)
class Decoding(Workload):
    """One token at a time with a cache, after a prompt of half the input."""

    python_peers = ("eager",)


@dataclass(frozen=True)
class Training(Workload):
    """Its inputs are a batch and its targets."""

    python_peers: ClassVar[tuple[str, ...]] = ("eager", "compile", "xla")

    loss: Callable[[Tensor, Tensor], Tensor] = F.cross_entropy
    optimizer: Callable[..., torch.optim.Optimizer] = torch.optim.Adam
    # Rounding flips a few ReLUs; a smooth model, such as one of `TWINS`, allows far less.
    gradient_error: float = 5e-2
    # After three steps. Batch norm with ReLU and Adam needs far more.
    update_error: float = 2e-2


@dataclass(frozen=True)
class Application(Training):
    """A training step that has no twin in JAX."""

    python_peers = ("eager", "compile")
    gradient_error: float = 1e-4


def sparse_sgd(parameters: Iterator[nn.Parameter], fused: bool = False) -> torch.optim.Optimizer:
    """The fused step takes no sparse gradient."""
    return torch.optim.SGD(parameters, lr=10.0)


def padded_sentences() -> Tensors:
    return (torch.randint(1, 30522, (3, 21)) * (torch.arange(21) < torch.tensor([[21], [2], [13]])),)


def token_loss(logits: Tensor, targets: Tensor) -> Tensor:
    return F.cross_entropy(logits.flatten(0, 1), targets.flatten())


def gpt2_weights(bytes_each: int) -> Traffic:
    """A token reads every weight but the table of positions."""

    def size(model: nn.Module) -> int:
        return bytes_each * sum(weight.numel() for key, weight in model.named_parameters() if ".wpe." not in key)

    return Traffic(size, "read")


CHAIN_FLOATS = 12_000_000
SGD = partial(torch.optim.SGD, lr=0.01, momentum=0.9, weight_decay=1e-4)

WORKLOADS: dict[str, Workload] = {
    "mlp-train": Training(
        "a 784-256-128-10 classifier, batch 64, Adam",
        models.Mlp,
        lambda: (torch.rand(64, 784), torch.randint(10, (64,))),
        rust_peers=("burn", "candle", "dfdx"),
    ),
    "cnn-train": Training(
        "two convolutions on 28×28 images, batch 64, SGD",
        models.Cnn,
        lambda: (torch.rand(64, 1, 28, 28), torch.randint(10, (64,))),
        rust_peers=("burn", "candle"),
        optimizer=SGD,
    ),
    "unet-train": Training(
        "a U-Net of widths 16 to 256 on 128×128 images, batch 4, Adam",
        models.UNet,
        lambda: (torch.rand(4, 3, 128, 128), torch.rand(4, 1, 128, 128).round()),
        loss=F.binary_cross_entropy_with_logits,
        update_error=0.5,
    ),
    "mobilenet-train": Training(
        "eight MobileNetV2 blocks on 96×96 images, batch 16, SGD",
        models.MobileNet,
        lambda: (torch.rand(16, 3, 96, 96), torch.randint(100, (16,))),
        optimizer=SGD,
    ),
    "gpt-train": Training(
        "a four-layer GPT of width 128, 8 × 128 tokens, AdamW",
        models.Gpt,
        lambda: (torch.randint(256, (8, 128)), torch.randint(256, (8, 128))),
        loss=token_loss,
        optimizer=torch.optim.AdamW,
        gradient_error=1e-4,
    ),
    "lstm-train": Training(
        "an LSTM of width 256, 32 × 64 tokens, Adam",
        models.Lstm,
        lambda: (torch.randint(256, (32, 64)), torch.randint(256, (32, 64))),
        loss=token_loss,
        gradient_error=1e-4,
    ),
    "unet3d-train": Application(
        "a 3-D U-Net of widths 16 to 64 on 32×48×48 volumes, batch 2, Adam",
        applications.UNet3d,
        lambda: (torch.rand(2, 1, 32, 48, 48), torch.rand(2, 1, 32, 48, 48).round()),
        loss=F.binary_cross_entropy_with_logits,
        # Rounding changes which element of a few windows is the largest.
        gradient_error=5e-2,
    ),
    "gat-train": Application(
        "two graph attention layers of width 64, 10,000 nodes and 100,000 edges, Adam",
        applications.Gat,
        lambda: (torch.randint(applications.NODES, (100_000, 2)), torch.rand(100_000).round()),
        loss=F.binary_cross_entropy_with_logits,
    ),
    "ctc-train": Application(
        "five 1-D convolutions of width 128 and CTC, 16 × 400 frames, Adam",
        applications.Speech,
        lambda: (torch.randn(16, 80, 400), applications.padded(16, 50, 32)),
        loss=applications.transcription_loss,
    ),
    "recommender-train": Application(
        "a sparse table of a million rows of 32 and a perceptron, 1,024 × 32 lookups, SGD",
        applications.Recommender,
        lambda: (torch.randint(applications.ROWS, (1024, 8, 4)), torch.rand(1024, 1).round()),
        loss=F.binary_cross_entropy_with_logits,
        optimizer=sparse_sgd,
    ),
    "lora-train": Application(
        "adapters of rank 8 in DistilBERT, 8 × 64 tokens, AdamW",
        applications.Lora,
        lambda: (applications.padded(8, 64, 30522), torch.randint(4, (8,))),
        optimizer=torch.optim.AdamW,
    ),
    "policy-infer": Inference(
        "a 32-64-64-8 policy with tanh and softmax, batch 1",
        models.Policy,
        lambda: (torch.randn(1, 32),),
        rust_peers=("burn", "candle", "dfdx"),
    ),
    "chain-infer": Inference(
        "seven elementwise operations on 12 million floats",
        models.Chain,
        lambda: (torch.randn(CHAIN_FLOATS), torch.randn(CHAIN_FLOATS)),
        traffic=Traffic(lambda _: 3 * 4 * CHAIN_FLOATS, "copy"),
    ),
    "resnet18-infer": Inference(
        "ResNet-18, one 224×224 image",
        partial(models.resnet, models.RESNET18),
        lambda: (torch.randn(1, 3, 224, 224),),
        checkpoint=models.RESNET18,
    ),
    "mobilenet-infer": Inference(
        "eight MobileNetV2 blocks, one 224×224 image",
        models.calibrated_mobilenet,
        lambda: (torch.randn(1, 3, 224, 224),),
    ),
    "minilm-infer": Inference(
        "MiniLM-L6, 128 tokens",
        models.MiniLm,
        lambda: (torch.randint(1, 30522, (1, 128)),),
        checkpoint=models.MINILM,
        check_inputs=padded_sentences,
    ),
    "vit-infer": Inference(
        "ViT-B/16, two 224×224 images",
        models.Vit,
        lambda: (torch.randn(2, 3, 224, 224),),
    ),
    "lstm-infer": Inference(
        "an LSTM of width 256, 128 tokens",
        models.Lstm,
        lambda: (torch.randint(256, (1, 128)),),
    ),
    "gpt2-decode": Decoding(
        "GPT-2, one token after 64 to 127 others",
        models.Gpt2,
        lambda: (torch.randint(50257, (1, 128)),),
        checkpoint=models.GPT2,
        traffic=gpt2_weights(bytes_each=4),
    ),
    "gpt2-decode-bf16": Decoding(
        "the same with `#[bf16]`; PyTorch has the rounded weights in `f32`",
        models.rounded_gpt2,
        lambda: (torch.randint(50257, (1, 128)),),
        checkpoint=models.GPT2,
        traffic=gpt2_weights(bytes_each=2),
    ),
}

# These are only checked. Their program is `smooth-twins`.
TWINS = {
    name.replace("-train", "-smooth"): replace(
        original, model=models.smooth_twin(original.model), gradient_error=1e-4, update_error=2e-2
    )
    for name, original in WORKLOADS.items()
    if isinstance(original, Training) and original.gradient_error > 1e-4
}

# These too are only checked, for the sake of `tensor-models`. Their program is `published-models`.
PUBLISHED: dict[str, Workload] = {
    "resnet50": Inference(
        "ResNet-50, one 224×224 image",
        partial(models.resnet, models.RESNET50),
        lambda: (torch.randn(1, 3, 224, 224),),
        checkpoint=models.RESNET50,
    ),
    "bert-base": Inference(
        "BERT base, three padded pairs of texts",
        models.Bert,
        lambda: (*padded_sentences(), torch.randint(2, (3, 21))),
        checkpoint=models.BERT,
    ),
}
