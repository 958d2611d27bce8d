"""The networks that only the GPU benchmark runs, in PyTorch. Field names are the keys of ours."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .models import DoubleConv, Gpt, elementwise_chain


class Chain(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.shift = nn.Parameter(torch.ones(1))

    def forward(self, x: Tensor) -> Tensor:
        return elementwise_chain(x[0], x[1], self.shift)


class Product(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.layer = nn.Linear(width, width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.layer(x)


class Launches(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.start = nn.Parameter(torch.ones(1))

    def forward(self, x: Tensor) -> Tensor:
        carry = self.start
        for step in x:
            carry = torch.add(step, carry, alpha=0.5)
        return carry


class Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.ones(1))

    def forward(self, x: Tensor) -> Tensor:
        return F.scaled_dot_product_attention(x[0], x[1], x[2], is_causal=True) * self.gain


class AttentionGradient(Attention):
    def forward(self, x: Tensor) -> Tensor:
        with torch.enable_grad():
            q, k, v = (part.detach().requires_grad_() for part in x[:3])
            y = F.scaled_dot_product_attention(q, k, v, dropout_p=0.1, is_causal=True)
            return torch.stack(torch.autograd.grad(y, (q, k, v), (x[3] * self.gain).detach().to(y.dtype))).float()


def convolution(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Module:
    return nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)


class ShallowUNet(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()

        def normed(inputs: int, outputs: int) -> nn.Module:
            return nn.Sequential(convolution(inputs, outputs), nn.BatchNorm2d(outputs), nn.ReLU())

        self.down = DoubleConv(3, width)
        self.bottom = nn.Sequential(
            nn.MaxPool2d(2), normed(width, 2 * width), nn.ConvTranspose2d(2 * width, width, 2, 2)
        )
        self.up = nn.Sequential(normed(2 * width, width), nn.Conv2d(width, 1, 1))

    def forward(self, x: Tensor) -> Tensor:
        skip = self.down(x)
        return self.up(torch.cat([skip, self.bottom(skip)], 1))


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = convolution(inputs, outputs, 3, outputs // inputs), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = convolution(outputs, outputs), nn.BatchNorm2d(outputs)
        projection = [] if inputs == outputs else [convolution(inputs, outputs, 1, 2), nn.BatchNorm2d(outputs)]
        self.downsample = nn.Sequential(*projection)

    def forward(self, x: Tensor) -> Tensor:
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.downsample(x)).relu()


class ResNet18(nn.Module):
    """The CPU's benchmark runs timm's own, which the GPU's machine need not have."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = convolution(3, width, 7, 2), nn.BatchNorm2d(width)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(Residual(inputs * width, outputs * width), Residual(outputs * width, outputs * width))
            for inputs, outputs in [(1, 1), (1, 2), (2, 4), (4, 8)]
        )
        self.fc = nn.Linear(8 * width, classes, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        x = F.max_pool2d(self.bn1(self.conv1(x)).relu(), 3, 2, 1)
        return self.fc(self.layer4(self.layer3(self.layer2(self.layer1(x)))).mean((2, 3)))


class Encoder(Gpt):
    def forward(self, ids: Tensor) -> Tensor:
        return self.ln_f(self.features(ids, is_causal=False)).mean(1)


class Decoder(Gpt):
    def __init__(self, vocab: int, context: int, width: int, heads: int, layers: int) -> None:
        super().__init__(vocab, context, width, heads, layers, tied=True)
        self.register_buffer("caches", torch.zeros(layers, 2, 1, heads, context, width // heads), persistent=False)

    def decode(self, ids: Tensor, first: int) -> Tensor:
        """Takes a whole prompt at position 0, or else one token."""
        end = first + len(ids)
        x = self.wte(ids[None]) + self.wpe.weight[first:end]

        def attend(cache: Tensor, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
            cache[0, ..., first:end, :], cache[1, ..., first:end, :] = k, v
            keys, values = cache[..., :end, :]
            return F.scaled_dot_product_attention(q, keys, values, is_causal=first == 0)

        for block, cache in zip(self.h, self.caches):
            x = block(x, partial(attend, cache))
        return self.logits(x[0, -1])
