"""Counts the arithmetic of a call, to set its time against the machine's ceiling."""

import torch
from torch import Tensor, nn

from .workloads import Tensors

Direct = nn.Linear | nn.Conv1d | nn.Conv2d | nn.Conv3d
Transposed = nn.ConvTranspose2d | nn.ConvTranspose3d


def operations(model: nn.Module, inputs: Tensors, is_training: bool) -> int:
    """Two for each multiply-add of a linear, convolutional or recurrent layer. Nothing else counts, not even attention.

    PyTorch's own counter misses the fused LSTM, and ignores the groups in a convolution's gradient.
    """
    total = 0

    def count(layer: nn.Module, arguments: Tensors, output: Tensor) -> None:
        nonlocal total
        if not isinstance(layer, Direct | Transposed | nn.LSTM):
            return
        x = arguments[0]
        if isinstance(layer, Direct):
            multiply_adds = output.numel() * layer.weight[0].numel()
        elif isinstance(layer, Transposed):
            multiply_adds = x.numel() * layer.weight[0].numel()
        else:
            multiply_adds = x.shape[:-1].numel() * (layer.weight_ih_l0.numel() + layer.weight_hh_l0.numel())
        # Training adds the gradient of a weight that is not frozen, and the input's unless that is the data.
        gradients = next(layer.parameters()).requires_grad + x.requires_grad
        total += 2 * multiply_adds * (1 + gradients * is_training)

    with nn.modules.module.register_module_forward_hook(count), torch.set_grad_enabled(is_training):
        model(*inputs)
    return total
