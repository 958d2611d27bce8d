"""The networks in PyTorch: what the peers run, and the reference for our results. Field names are checkpoint keys."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

RESNET18, MINILM, GPT2 = "timm/resnet18.a1_in1k", "sentence-transformers/all-MiniLM-L6-v2", "openai-community/gpt2"
RESNET50, BERT = "timm/resnet50.a1_in1k", "google-bert/bert-base-uncased"

# It takes queries, keys and values, each split into heads.
Attend = Callable[[Tensor, Tensor, Tensor], Tensor]


class Policy(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.fc1, self.fc2, self.fc3 = nn.Linear(32, 64), nn.Linear(64, 64), nn.Linear(64, 8)

    def forward(self, x: Tensor) -> Tensor:
        return self.fc3(self.fc2(self.fc1(x).tanh()).tanh()).softmax(-1)


class Mlp(nn.Module):
    def __init__(self, inputs: int = 784, width: int = 128) -> None:
        super().__init__()
        self.fc1, self.fc2, self.fc3 = nn.Linear(inputs, 2 * width), nn.Linear(2 * width, width), nn.Linear(width, 10)

    def forward(self, x: Tensor) -> Tensor:
        return self.fc3(self.fc2(self.fc1(x).relu()).relu())


class Cnn(nn.Module):
    def __init__(self, side: int = 28, width: int = 32) -> None:
        super().__init__()
        self.conv1, self.conv2 = nn.Conv2d(1, width, 3, padding=1), nn.Conv2d(width, 2 * width, 3, padding=1)
        self.fc1, self.fc2 = nn.Linear(2 * width * (side // 4) ** 2, 4 * width), nn.Linear(4 * width, 10)

    def forward(self, x: Tensor) -> Tensor:
        x = F.max_pool2d(self.conv1(x).relu(), 2)
        x = F.max_pool2d(self.conv2(x).relu(), 2)
        return self.fc2(self.fc1(x.flatten(1)).relu())


class DoubleConv(nn.Module):
    def __init__(self, i: int, o: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(i, o, 3, padding=1, bias=False), nn.BatchNorm2d(o)
        self.conv2, self.bn2 = nn.Conv2d(o, o, 3, padding=1, bias=False), nn.BatchNorm2d(o)

    def forward(self, x: Tensor) -> Tensor:
        return self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())).relu()


class Up(nn.Module):
    def __init__(self, o: int) -> None:
        super().__init__()
        self.up, self.conv = nn.ConvTranspose2d(2 * o, o, 2, stride=2), DoubleConv(2 * o, o)

    def forward(self, x: Tensor, skip: Tensor) -> Tensor:
        return self.conv(torch.cat([skip, self.up(x)], 1))


class UNet(nn.Module):
    def __init__(self, c: int = 16) -> None:
        super().__init__()
        self.enc1, self.enc2 = DoubleConv(3, c), DoubleConv(c, 2 * c)
        self.enc3, self.enc4 = DoubleConv(2 * c, 4 * c), DoubleConv(4 * c, 8 * c)
        self.middle = DoubleConv(8 * c, 16 * c)
        self.dec4, self.dec3, self.dec2, self.dec1 = Up(8 * c), Up(4 * c), Up(2 * c), Up(c)
        self.head = nn.Conv2d(c, 1, 1)

    def forward(self, x: Tensor) -> Tensor:
        s1 = self.enc1(x)
        s2 = self.enc2(F.max_pool2d(s1, 2))
        s3 = self.enc3(F.max_pool2d(s2, 2))
        s4 = self.enc4(F.max_pool2d(s3, 2))
        x = self.middle(F.max_pool2d(s4, 2))
        return self.head(self.dec1(self.dec2(self.dec3(self.dec4(x, s4), s3), s2), s1))


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.ln_1 = nn.LayerNorm(width)
        self.attn = nn.ModuleDict({"c_attn": nn.Linear(width, 3 * width), "c_proj": nn.Linear(width, width)})
        self.ln_2 = nn.LayerNorm(width)
        self.mlp = nn.ModuleDict({"c_fc": nn.Linear(width, 4 * width), "c_proj": nn.Linear(4 * width, width)})

    def forward(self, x: Tensor, attend: Attend) -> Tensor:
        qkv = self.attn.c_attn(self.ln_1(x)).chunk(3, -1)
        q, k, v = (t.unflatten(-1, (self.heads, -1)).transpose(1, 2) for t in qkv)
        x = x + self.attn.c_proj(attend(q, k, v).transpose(1, 2).flatten(2))
        return x + self.mlp.c_proj(F.gelu(self.mlp.c_fc(self.ln_2(x))))


class Vit(nn.Module):
    """ViT-B/16."""

    def __init__(self, width: int = 768) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, width, 16, stride=16)
        self.class_token = nn.Parameter(0.02 * torch.randn(1, 1, width))
        self.positions = nn.Parameter(0.02 * torch.randn(197, width))
        self.blocks = nn.ModuleList(Block(width, 12) for _ in range(12))
        self.norm = nn.LayerNorm(width)
        self.head = nn.Linear(width, 1000)

    def forward(self, x: Tensor) -> Tensor:
        patches = self.patches(x).flatten(2).transpose(1, 2)
        x = torch.cat([self.class_token.expand(len(x), -1, -1), patches], 1) + self.positions
        for block in self.blocks:
            x = block(x, F.scaled_dot_product_attention)
        return self.head(self.norm(x)[:, 0])


class Gpt(nn.Module):
    """GPT-2 with linear layers and the exact GELU."""

    def __init__(
        self,
        vocab: int = 256,
        context: int = 128,
        width: int = 128,
        heads: int = 4,
        layers: int = 4,
        *,
        tied: bool = False,
    ) -> None:
        super().__init__()
        self.wte, self.wpe = nn.Embedding(vocab, width), nn.Embedding(context, width)
        self.h = nn.ModuleList(Block(width, heads) for _ in range(layers))
        self.ln_f = nn.LayerNorm(width)
        self.lm_head = None if tied else nn.Linear(width, vocab, bias=False)
        if tied:
            # A head that starts as an embedding does would saturate the softmax.
            for table in (self.wte, self.wpe):
                nn.init.normal_(table.weight, std=0.02)

    def features(self, ids: Tensor, is_causal: bool = True) -> Tensor:
        x = self.wte(ids) + self.wpe(torch.arange(ids.shape[1], device=ids.device))
        for block in self.h:
            x = block(x, partial(F.scaled_dot_product_attention, is_causal=is_causal))
        return x

    def logits(self, features: Tensor) -> Tensor:
        x = self.ln_f(features)
        return F.linear(x, self.wte.weight) if self.lm_head is None else self.lm_head(x)

    def forward(self, ids: Tensor) -> Tensor:
        return self.logits(self.features(ids))


class Unit(nn.Module):
    def __init__(self, i: int, o: int, kernel: int, stride: int = 1, groups: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv2d(i, o, kernel, stride, kernel // 2, groups=groups, bias=False)
        self.bn = nn.BatchNorm2d(o)
        # At the defaults, a check would not notice a missing scale or shift.
        nn.init.uniform_(self.bn.weight, 0.5, 1.5)
        nn.init.normal_(self.bn.bias, std=0.5)

    def forward(self, x: Tensor) -> Tensor:
        return self.bn(self.conv(x))


class Inverted(nn.Module):
    """MobileNetV2's inverted residual block."""

    def __init__(self, i: int, o: int, stride: int = 1, growth: int = 6) -> None:
        super().__init__()
        self.widen = Unit(i, growth * i, 1) if growth != 1 else None
        self.depthwise = Unit(growth * i, growth * i, 3, stride, groups=growth * i)
        self.project = Unit(growth * i, o, 1)
        self.is_residual = stride == 1 and i == o

    def forward(self, x: Tensor) -> Tensor:
        wide = x if self.widen is None else F.relu6(self.widen(x))
        y = self.project(F.relu6(self.depthwise(wide)))
        return x + y if self.is_residual else y


class MobileNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = Unit(3, 32, 3, stride=2)
        later = [(16, 24, 2), (24, 24, 1), (24, 32, 2), (32, 32, 1), (32, 64, 2), (64, 64, 1), (64, 160, 2)]
        self.blocks = nn.Sequential(Inverted(32, 16, growth=1), *(Inverted(*sizes) for sizes in later))
        self.last, self.head = Unit(160, 640, 1), nn.Linear(640, 100)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(F.relu6(self.last(self.blocks(F.relu6(self.stem(x))))).mean((2, 3)))


def calibrated_mobilenet() -> nn.Module:
    """With the statistics of a batch. Under those of a new batch norm, the image would hardly reach the output."""
    model = MobileNet()
    torch.optim.swa_utils.update_bn([torch.randn(2, 3, 224, 224)], model)
    return model


class Smoothing(TorchFunctionMode):
    """Calls a smooth function in place of each that has kinks."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func.__name__ in ("relu", "relu6"):
            return F.silu(args[0])
        if "max_pool" in func.__name__:
            return (F.avg_pool3d if "3d" in func.__name__ else F.avg_pool2d)(*args[:2])
        return func(*args, **(kwargs or {}))


def smooth_twin(network: Any) -> Callable[[], nn.Module]:
    """The class `network`, with SiLU and average pooling."""

    class Twin(network):
        def forward(self, x: Tensor) -> Tensor:
            with Smoothing():
                return super().forward(x)

    return Twin


class Lstm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens, self.head = nn.Embedding(256, 128), nn.Linear(256, 256)
        self.lstm = nn.LSTM(128, 256, batch_first=True)

    def forward(self, ids: Tensor) -> Tensor:
        return self.head(self.lstm(self.tokens(ids))[0])


def elementwise_chain(x: Tensor, y: Tensor, shift: Tensor | float) -> Tensor:
    return F.leaky_relu(x * 0.5 + y, 0.2) * (x - 1.0).sigmoid() + shift


class Chain(nn.Module):
    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return elementwise_chain(x, y, 3.0)


class MiniLm(nn.Module):
    """Mean-pooled, normalised sentence embeddings. Token 0 is padding."""

    def __init__(self) -> None:
        from transformers import AutoModel

        super().__init__()
        self.bert = AutoModel.from_pretrained(MINILM, add_pooling_layer=False)

    def forward(self, ids: Tensor) -> Tensor:
        weight = (ids != 0).unsqueeze(-1)
        return F.normalize((self.bert(ids, attention_mask=ids != 0).last_hidden_state * weight).sum(1) / weight.sum(1))


class Bert(nn.Module):
    """Each token's features, for pairs of texts. Token 0 is padding."""

    def __init__(self) -> None:
        from transformers import AutoModel

        super().__init__()
        self.bert = AutoModel.from_pretrained(BERT, add_pooling_layer=False)

    def forward(self, ids: Tensor, token_types: Tensor) -> Tensor:
        return self.bert(ids, attention_mask=ids != 0, token_type_ids=token_types).last_hidden_state


class Gpt2(nn.Module):
    """The logits after a prompt of half the tokens, and after each later one."""

    def __init__(self) -> None:
        from transformers import AutoModelForCausalLM

        super().__init__()
        self.lm = AutoModelForCausalLM.from_pretrained(GPT2)

    def forward(self, ids: Tensor) -> Tensor:
        return self.lm(ids).logits[0, ids.shape[1] // 2 - 1 :]


def rounded_gpt2() -> nn.Module:
    model = Gpt2()
    for weight in model.parameters():
        if weight.dim() >= 2:
            weight.data = weight.data.bfloat16().float()
    return model


def resnet(checkpoint: str) -> nn.Module:
    import timm

    return timm.create_model(f"hf-hub:{checkpoint}", pretrained=True)
