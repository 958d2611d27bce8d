"""Counts the arithmetic of a call, to set its time against the machine's ceiling."""

import torch
from torch import Tensor, nn

from .workloads import Tensors


def operations(model: nn.Module, inputs: Tensors, is_training: bool) -> int:
    """Two for each multiply-add of a linear, convolutional or recurrent layer. Nothing else counts, not even attention.

    PyTorch's own counter misses the fused LSTM, and ignores the groups in a convolution's gradient.
    """
    total = 0

    def count(layer: nn.Module, arguments: Tensors, output: Tensor) -> None:
        nonlocal total
        if not isinstance(layer, nn.Linear | nn.Conv2d | nn.ConvTranspose2d | nn.LSTM):
            return
        x = arguments[0]
        if isinstance(layer, nn.Linear | nn.Conv2d):
            multiply_adds = output.numel() * layer.weight[0].numel()
        elif isinstance(layer, nn.ConvTranspose2d):
            multiply_adds = x.numel() * layer.weight[0].numel()
        else:
            multiply_adds = x.shape[:-1].numel() * (layer.weight_ih_l0.numel() + layer.weight_hh_l0.numel())
        # Training adds the weight's gradient, and the input's unless that is the data.
        total += 2 * multiply_adds * (2 + x.requires_grad if is_training else 1)

    with nn.modules.module.register_module_forward_hook(count), torch.set_grad_enabled(is_training):
        model(*inputs)
    return total
