"""The networks in PyTorch that need more than matrices and images: volumes, graphs, speech, large tables and adapters."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

NODES, ROWS = 10_000, 1_000_000


def level(inputs: int, outputs: int) -> nn.Module:
    halves = (
        (nn.Conv3d(width, outputs, 3, padding=1, bias=False), nn.InstanceNorm3d(outputs, affine=True), nn.SiLU())
        for width in (inputs, outputs)
    )
    return nn.Sequential(*(nn.Sequential(*half) for half in halves))


class UNet3d(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.down, self.bottom = nn.ModuleList([level(1, 16), level(16, 32)]), level(32, 64)
        self.widen = nn.ModuleList(nn.ConvTranspose3d(2 * width, width, 2, 2) for width in (16, 32))
        self.up, self.head = nn.ModuleList([level(32, 16), level(64, 32)]), nn.Conv3d(16, 1, 1)

    def level(self, depth: int, x: Tensor) -> Tensor:
        if depth == 2:
            return self.bottom(x)
        skip = self.down[depth](x)
        return self.up[depth](torch.cat([skip, self.widen[depth](self.level(depth + 1, F.max_pool3d(skip, 2)))], 1))

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.level(0, x))


class GraphAttention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.project = nn.Linear(64, 64, bias=False)
        self.source, self.target = (nn.Parameter(torch.randn(4, 16) / 4) for _ in range(2))

    def forward(self, x: Tensor, sources: Tensor, targets: Tensor) -> Tensor:
        h = self.project(x).unflatten(1, (4, -1))
        own, other = (h * self.source).sum(2), (h * self.target).sum(2)
        scores = F.leaky_relu(own.index_select(0, sources) + other.index_select(0, targets), 0.2)
        empty, index = torch.zeros_like(own), targets[:, None].expand_as(scores)
        largest = empty.scatter_reduce(0, index, scores.detach(), "amax", include_self=False)
        weights = (scores - largest.index_select(0, targets)).exp()
        shares = weights / empty.index_add(0, targets, weights).index_select(0, targets)
        messages = (h.index_select(0, sources) * shares[..., None]).flatten(1)
        return F.elu(torch.zeros_like(x).index_add(0, targets, messages))


class Gat(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("features", torch.randn(NODES, 64))
        self.layers = nn.ModuleList(GraphAttention() for _ in range(2))

    def forward(self, edges: Tensor) -> Tensor:
        h, (sources, targets) = self.features, edges.t().contiguous()
        for layer in self.layers:
            h = layer(h, sources, targets)
        return (h.index_select(0, sources) * h.index_select(0, targets)).sum(1)


class Speech(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.front, self.head = nn.Conv1d(80, 128, 5, 2, 2), nn.Linear(128, 32)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Conv1d(128, 128, 5, padding=2), nn.GroupNorm(8, 128), nn.GELU()) for _ in range(4)
        )

    def forward(self, x: Tensor) -> Tensor:
        x = F.gelu(self.front(x))
        for block in self.blocks:
            x = x + block(x)
        return self.head(x.transpose(1, 2)).log_softmax(2).transpose(0, 1)


def transcription_loss(scores: Tensor, texts: Tensor) -> Tensor:
    return F.ctc_loss(scores, texts, torch.full((len(texts),), len(scores)), (texts > 0).sum(1))


def padded(batch: int, longest: int, vocabulary: int) -> Tensor:
    """Tokens above zero, and then zeros in up to half of each row."""
    lengths = torch.randint(longest // 2, longest + 1, (batch, 1))
    return torch.randint(1, vocabulary, (batch, longest)) * (torch.arange(longest) < lengths)


class Recommender(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.table = nn.EmbeddingBag(ROWS, 32, sparse=True)
        # A step of a row must not be lost in the rounding of its values.
        nn.init.normal_(self.table.weight, std=0.01)
        self.top = nn.Sequential(nn.Linear(8 * 32, 128), nn.SiLU(), nn.Linear(128, 64), nn.SiLU(), nn.Linear(64, 1))

    def forward(self, ids: Tensor) -> Tensor:
        return self.top(self.table(ids.flatten(0, 1)).reshape(len(ids), -1))


class LoraLinear(nn.Linear):
    def __init__(self, width: int, rank: int) -> None:
        super().__init__(width, width)
        self.requires_grad_(False)
        # The second does not start at zero, so that the first has a gradient to check.
        self.lora_A, self.lora_B = nn.Linear(width, rank, bias=False), nn.Linear(rank, width, bias=False)
        nn.init.normal_(self.lora_B.weight, std=0.02)

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x) + self.lora_B(2 * self.lora_A(x))


class Lora(nn.Module):
    """The transformers library's DistilBERT. As ours does, its last layer computes only the first token."""

    def __init__(self) -> None:
        from transformers import DistilBertConfig, DistilBertModel

        super().__init__()
        self.distilbert = DistilBertModel(DistilBertConfig(dropout=0.0, attention_dropout=0.0)).requires_grad_(False)
        for layer in self.distilbert.transformer.layer:
            layer.attention.q_lin, layer.attention.v_lin = LoraLinear(768, 8), LoraLinear(768, 8)
        self.pre_classifier, self.classifier = nn.Linear(768, 768), nn.Linear(768, 4)

    def forward(self, ids: Tensor) -> Tensor:
        x, mask, layers = self.distilbert.embeddings(ids), (ids != 0)[:, None, None], self.distilbert.transformer.layer
        for layer in layers:
            context, x, own = x, x[:, :1] if layer is layers[-1] else x, layer.attention
            parts = (own.q_lin(x), own.k_lin(context), own.v_lin(context))
            q, k, v = (part.unflatten(2, (12, -1)).transpose(1, 2) for part in parts)
            heads = F.scaled_dot_product_attention(q, k, v, mask).transpose(1, 2).flatten(2)
            x = layer.sa_layer_norm(own.out_lin(heads) + x)
            x = layer.output_layer_norm(layer.ffn(x) + x)
        return self.classifier(self.pre_classifier(x[:, 0]).relu())
