"""Brevitas quantizers with fixed scales, and the search for those scales."""

from typing import Any

import torch
from brevitas import nn as brevitas_nn
from brevitas.inject.enum import ScalingImplType
from brevitas.quant import Int8ActPerTensorFloat, Int8WeightPerChannelFloat, Uint8ActPerTensorFloat
from torch import Tensor, nn

_SMALLEST_LIMIT = 1e-6
_LONE_ERROR = 0.1  # about the share of a pixel's power that its neighbours lack


def weight_range(bits: int) -> tuple[int, int]:
    """The narrow range, which packs best into a DSP."""
    return 1 - (1 << bits - 1), (1 << bits - 1) - 1


def _try_limits(rows: Tensor, low: int, high: int) -> tuple[Tensor, Tensor]:
    """(tries, rows): clipping limits, and the mean square error of rounding to `low`..`high`."""
    greatest = rows.abs().amax(1, keepdim=True).clamp(min=_SMALLEST_LIMIT)
    limits = greatest * torch.logspace(0, -0.8, 25)[:, None, None]
    errors = [
        ((rows / scale).round().clamp(low, high) * scale - rows).square().mean(1)
        for scale in limits / max(high, -low)
    ]
    return limits[..., 0], torch.stack(errors)


def best_limits(rows: Tensor, low: int, high: int) -> Tensor:
    limits, errors = _try_limits(rows, low, high)
    return limits.gather(0, errors.argmin(0, keepdim=True))[0]


def least_errors(rows: Tensor, low: int, high: int) -> Tensor:
    return _try_limits(rows, low, high)[1].amin(0)


def depthwise_limits(rows: Tensor, high: int) -> Tensor:
    """Neighbouring pixels are alike, so what counts most is the error of the taps' sum.

    Large taps that cancel make it matter even at 8 bits, and a lucky scale all but removes it.
    """
    greatest = rows.abs().amax(1, keepdim=True).clamp(min=_SMALLEST_LIMIT)
    scales = greatest * torch.linspace(1 - 0.4 / high, 1.5, 400)[:, None, None] / high
    errors = (rows / scales).round() * scales - rows
    harms = errors.sum(2).square() + _LONE_ERROR * errors.square().sum(2)
    return scales[..., 0].gather(0, harms.argmin(0, keepdim=True))[0] * high


def activation_steps(samples: Tensor, bits: int, signed: bool) -> tuple[float, int, int]:
    """The scale that suits `samples`, and the least and greatest integer."""
    low = -(1 << bits - 1) if signed else 0
    high = low + (1 << bits) - 1
    return best_limits(samples[None], low, high).item() / max(high, -low), low, high


def _fix_scales(module: Any) -> Any:
    # Learning a scale doubles the cost of a step, and gains nothing in a short run.
    for name, parameter in module.named_parameters():
        if "scaling_impl" in name:
            parameter.requires_grad_(False)
    return module


def activation_quantizer(bits: int, signed: bool, limit: float) -> nn.Module:
    """Maps `limit` to the greatest magnitude that `bits` can hold."""
    quantizer: nn.Module = brevitas_nn.QuantIdentity(
        Int8ActPerTensorFloat if signed else Uint8ActPerTensorFloat,
        bit_width=bits,
        scaling_impl_type=ScalingImplType.PARAMETER,
        scaling_init=limit,
    )
    return _fix_scales(quantizer)  # type: ignore[no-any-return]


def quantized_conv(conv: nn.Conv2d, bits: int) -> Any:
    """`conv` with integer weights and a scale per channel."""
    rows, (low, high) = conv.weight.flatten(1), weight_range(bits)
    limits = depthwise_limits(rows, high) if conv.groups > 1 else best_limits(rows, low, high)
    quantized = brevitas_nn.QuantConv2d(
        conv.in_channels,
        conv.out_channels,
        conv.kernel_size,
        conv.stride,
        conv.padding,
        conv.dilation,
        conv.groups,
        bias=True,
        weight_quant=Int8WeightPerChannelFloat,
        weight_bit_width=bits,
        weight_scaling_impl_type=ScalingImplType.PARAMETER,
        weight_scaling_init=limits.view(-1, 1, 1, 1),
    )
    quantized.weight.copy_(conv.weight)
    quantized.bias.copy_(conv.bias)
    return _fix_scales(quantized)
