"""Measures the size, the speed and the loss of quality of three published models, in each precision of their weights."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from pydoc_data.topics import topics

import numpy
import torch
from huggingface_hub import hf_hub_download
from sklearn.datasets import load_sample_images
from torch import Tensor
from torchvision.transforms import v2
from transformers import AutoTokenizer

from .programs import build_ours, run
from .settings import Settings

GPT2, MINILM, RESNET = "openai-community/gpt2", "sentence-transformers/all-MiniLM-L6-v2", "timm/resnet18.a1_in1k"
PRECISIONS = ("f32", "bf16", "int8", "int4")
# These are as in the program.
PROMPT_AND_REPLY, TEXT, SENTENCE = 128, 256, 128
TEXTS, SAMPLES = 16, 200


def prose() -> list[str]:
    """The paragraphs of Python's language reference, which comes with the interpreter."""
    paragraphs = (" ".join(part.split()) for name in sorted(topics) for part in topics[name].split("\n\n"))
    return list(dict.fromkeys(paragraph for paragraph in paragraphs if len(paragraph) > 200))


def tokens() -> dict[str, Tensor]:
    ids = torch.tensor(AutoTokenizer.from_pretrained(GPT2)("\n".join(prose())).input_ids[: TEXTS * TEXT])
    return {"x0": ids[:PROMPT_AND_REPLY], "texts": ids[PROMPT_AND_REPLY:]}


def sentences() -> dict[str, Tensor]:
    encode = AutoTokenizer.from_pretrained(MINILM)
    encoded = encode(prose()[:SAMPLES], padding="max_length", truncation=True, max_length=SENTENCE)
    return {"x0": torch.tensor(encoded.input_ids)}


def images() -> dict[str, Tensor]:
    photos = [torch.tensor(photo).permute(2, 0, 1) / 255 for photo in load_sample_images().images]
    crop = v2.Compose([v2.RandomResizedCrop(224), v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])])
    return {"x0": torch.stack([crop(photos[sample % len(photos)]) for sample in range(SAMPLES)])}


def perplexity(losses: Tensor, _: Tensor) -> str:
    return f"perplexity {losses.mean().exp():.2f}"


def similarity(got: Tensor, exact: Tensor) -> str:
    cosines = torch.cosine_similarity(got.view(SAMPLES, -1).double(), exact.view(SAMPLES, -1).double())
    return f"cosine {cosines.mean():.4f}, and at least {cosines.min():.4f}"


def agreement(got: Tensor, exact: Tensor) -> str:
    same = (got.view(SAMPLES, -1).argmax(1) == exact.view(SAMPLES, -1).argmax(1)).double().mean()
    return f"the same class for {same:.1%}; scores off by {(got - exact).norm() / exact.norm():.1%}"


MODELS: dict[str, tuple[str, Callable[[], dict[str, Tensor]], Callable[[Tensor, Tensor], str]]] = {
    "gpt2": (GPT2, tokens, perplexity),
    "minilm": (MINILM, sentences, similarity),
    "resnet18": (RESNET, images, agreement),
}


def rows(name: str, program: Path, folder: Path, seconds: float) -> Iterator[str]:
    checkpoint, inputs, quality = MODELS[name]
    folder.mkdir()
    (folder / "weights.safetensors").symlink_to(hf_hub_download(checkpoint, "model.safetensors"))
    for file, tensor in inputs().items():
        tensor.numpy().astype("f4" if tensor.is_floating_point() else "u4").tofile(folder / file)
    times = [line["seconds"] for line in run(program, folder, seconds)]
    results = [torch.from_numpy(numpy.fromfile(folder / precision, "f4")) for precision in PRECISIONS[: len(times)]]
    for precision, time, result in zip(PRECISIONS, times, results, strict=False):
        megabytes = (folder / f"{precision}.safetensors").stat().st_size / 1e6
        cells = f"{megabytes:.0f} MB | {time * 1e3:.1f} ms | {times[0] / time:.1f}× | {quality(result, results[0])}"
        yield f"| `{name}` | {precision} | {cells} |"


def precisions_table(settings: Settings) -> str:
    program = build_ours(["precisions"])["precisions"]
    torch.manual_seed(1)
    with tempfile.TemporaryDirectory() as folder:
        body = [row for name in MODELS for row in rows(name, program, Path(folder, name), settings.seconds)]
    return "\n".join(["| Model | Weights | Size | Time | Speed | Quality |", "|---|---|---|---|---|---|", *body])
