"""The training workloads in JAX, each step compiled whole by XLA, from the PyTorch model's own weights."""

import itertools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import torch
from jax import Array, lax, nn

from . import models
from .cases import TIMED_BATCHES
from .programs import Failure
from .timing import Call
from .workloads import Training

Weights = dict[str, Array]
# A weight and its two moments.
Slot = tuple[Array, Array, Array]
State = tuple[dict[str, Slot], Array]


def training(workload: Training) -> Call:
    model, batches = workload.model(), [workload.inputs() for _ in range(TIMED_BATCHES)]
    loss_of, update = LOSSES[type(model)], updater(workload.optimizer(model.parameters()))
    weights = {key: relaid(key, jnp.array(weight.detach().numpy())) for key, weight in model.named_parameters()}
    state = {key: (w, jnp.zeros_like(w), jnp.zeros_like(w)) for key, w in weights.items()}, jnp.float32(0)
    stream = itertools.cycle([[jnp.array(t.numpy()) for t in batch] for batch in batches])

    def pure(state: State, x: Array, y: Array) -> tuple[State, Array]:
        slots, steps = state
        loss, gradients = jax.value_and_grad(loss_of)({key: slot[0] for key, slot in slots.items()}, x, y)
        return ({key: update(slot, gradients[key], steps + 1) for key, slot in slots.items()}, steps + 1), loss

    compiled = jax.jit(pure, donate_argnums=0)

    def step() -> float:
        nonlocal state
        state, loss = compiled(state, *next(stream))
        return float(loss)

    x, y = batches[0]
    first, expected = step(), workload.loss(model(x), y).item()
    if not math.isclose(first, expected, rel_tol=1e-4):
        raise Failure(f"the first loss is {first}, and PyTorch's {expected}")
    return step


def relaid(key: str, weight: Array) -> Array:
    if weight.ndim == 4:
        return weight.transpose(2, 3, 1, 0)
    return weight if key.startswith(("tokens", "wte", "wpe")) else weight.T


def updater(optimizer: torch.optim.Optimizer) -> Callable[[Slot, Array, Array], Slot]:
    rate, decay = optimizer.defaults["lr"], optimizer.defaults["weight_decay"]

    def sgd(slot: Slot, g: Array, _: Array) -> Slot:
        w, m, unused = slot
        m = optimizer.defaults["momentum"] * m + g + decay * w
        return w - rate * m, m, unused

    def adamw(slot: Slot, g: Array, t: Array) -> Slot:
        (w, m, v), (b1, b2), eps = slot, optimizer.defaults["betas"], optimizer.defaults["eps"]
        m, v = b1 * m + (1 - b1) * g, b2 * v + (1 - b2) * g * g
        return w * (1 - rate * decay) - rate * m / (1 - b1**t) / (jnp.sqrt(v / (1 - b2**t)) + eps), m, v

    return sgd if isinstance(optimizer, torch.optim.SGD) else adamw


def linear(p: Weights, name: str, x: Array) -> Array:
    return x @ p[f"{name}.weight"] + p.get(f"{name}.bias", 0.0)


def conv(p: Weights, name: str, x: Array, stride: int = 1) -> Array:
    w, layouts = p[f"{name}.weight"], ("NHWC", "HWIO", "NHWC")
    padding, groups = [(len(w) // 2, len(w) // 2)] * 2, x.shape[-1] // w.shape[2]
    y = lax.conv_general_dilated(x, w, (stride, stride), padding, dimension_numbers=layouts, feature_group_count=groups)
    return y + p.get(f"{name}.bias", 0.0)


def norm(p: Weights, name: str, x: Array, axes: int | tuple[int, ...]) -> Array:
    return nn.standardize(x, axes, epsilon=1e-5) * p[f"{name}.weight"] + p[f"{name}.bias"]


def pool(x: Array) -> Array:
    return lax.reduce_window(x, -jnp.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")


def cross_entropy(logits: Array, y: Array) -> Array:
    return -jnp.take_along_axis(nn.log_softmax(logits), y[..., None], -1).mean()


def mlp(p: Weights, x: Array, y: Array) -> Array:
    return cross_entropy(linear(p, "fc3", nn.relu(linear(p, "fc2", nn.relu(linear(p, "fc1", x))))), y)


def cnn(p: Weights, x: Array, y: Array) -> Array:
    x = pool(nn.relu(conv(p, "conv2", pool(nn.relu(conv(p, "conv1", x.transpose(0, 2, 3, 1)))))))
    return cross_entropy(linear(p, "fc2", nn.relu(linear(p, "fc1", x.transpose(0, 3, 1, 2).reshape(len(x), -1)))), y)


def unet(p: Weights, x: Array, y: Array) -> Array:
    def double(name: str, x: Array) -> Array:
        for i in "12":
            x = nn.relu(norm(p, f"{name}.bn{i}", conv(p, f"{name}.conv{i}", x), (0, 1, 2)))
        return x

    x, skips = x.transpose(0, 2, 3, 1), []
    for i in "1234":
        skips.append(double(f"enc{i}", x))
        x = pool(skips[-1])
    x = double("middle", x)
    for i in "4321":
        skip = skips.pop()
        up = jnp.einsum("bhwi,yxoi->bhywxo", x, p[f"dec{i}.up.weight"]).reshape(skip.shape) + p[f"dec{i}.up.bias"]
        x = double(f"dec{i}.conv", jnp.concatenate([skip, up], -1))
    z = conv(p, "head", x)[..., 0]
    return (nn.softplus(z) - z * y[:, 0]).mean()


def gpt(p: Weights, ids: Array, y: Array) -> Array:
    x = p["wte.weight"][ids] + p["wpe.weight"]
    for b in (f"h.{i}" for i in range(4)):
        qkv = jnp.split(linear(p, f"{b}.attn.c_attn", norm(p, f"{b}.ln_1", x, -1)), 3, -1)
        heads = nn.dot_product_attention(*(t.reshape(*ids.shape, 4, -1) for t in qkv), is_causal=True)
        x += linear(p, f"{b}.attn.c_proj", heads.reshape(x.shape))
        wide = linear(p, f"{b}.mlp.c_fc", norm(p, f"{b}.ln_2", x, -1))
        x += linear(p, f"{b}.mlp.c_proj", nn.gelu(wide, approximate=False))
    return cross_entropy(linear(p, "lm_head", norm(p, "ln_f", x, -1)), y)


def mobilenet(p: Weights, x: Array, y: Array) -> Array:
    def unit(name: str, x: Array, stride: int = 1) -> Array:
        return norm(p, f"{name}.bn", conv(p, f"{name}.conv", x, stride), (0, 1, 2))

    x = nn.relu6(unit("stem", x.transpose(0, 2, 3, 1), 2))
    for i, stride in enumerate([1, 2] * 4):
        wide = nn.relu6(unit(f"blocks.{i}.widen", x)) if i else x
        out = unit(f"blocks.{i}.project", nn.relu6(unit(f"blocks.{i}.depthwise", wide, stride)))
        x = x + out if out.shape == x.shape else out
    return cross_entropy(linear(p, "head", nn.relu6(unit("last", x)).mean((1, 2))), y)


def lstm(p: Weights, ids: Array, y: Array) -> Array:
    def turn(state: tuple[Array, Array], from_input: Array) -> tuple[tuple[Array, Array], Array]:
        h, c = state
        admit, keep, candidate, reveal = jnp.split(from_input + h @ p["lstm.weight_hh_l0"], 4, -1)
        c = nn.sigmoid(keep) * c + nn.sigmoid(admit) * jnp.tanh(candidate)
        h = nn.sigmoid(reveal) * jnp.tanh(c)
        return (h, c), h

    inputs = p["tokens.weight"][ids.T] @ p["lstm.weight_ih_l0"] + p["lstm.bias_ih_l0"] + p["lstm.bias_hh_l0"]
    start = jnp.zeros((len(ids), len(p["lstm.weight_hh_l0"])))
    return cross_entropy(linear(p, "head", lax.scan(turn, (start, start), inputs)[1]), y.T)


LOSSES: dict[type, Callable[[Weights, Array, Array], Array]] = {
    models.Mlp: mlp,
    models.Cnn: cnn,
    models.UNet: unet,
    models.Gpt: gpt,
    models.MobileNet: mobilenet,
    models.Lstm: lstm,
}
