"""Letting the weights that survive stand in for those that died."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from polyhead_export.networks.network import Network
from polyhead_export.networks.units import ConvUnit, pixel_rows, units_of

_ROWS_PER_FRAME = 256
_DAMPING = 0.02
_ITERATIONS = 40


def _pointwise(network: Network) -> list[ConvUnit]:
    return [unit for unit in units_of(network).values() if unit.conv.kernel_size == (1, 1)]


def _inputs(network: Network, images: Sequence[Tensor]) -> list[Tensor]:
    """For each pointwise layer, (pixels, channels) of what it reads."""
    seen: dict[ConvUnit, list[Tensor]] = {unit: [] for unit in _pointwise(network)}
    generator = torch.Generator().manual_seed(0)

    def record(unit: Any, inputs: tuple[Tensor]) -> None:
        rows = pixel_rows(inputs[0])
        seen[unit].append(rows[torch.randperm(len(rows), generator=generator)[:_ROWS_PER_FRAME]])

    hooks = [unit.register_forward_pre_hook(record) for unit in seen]
    for image in images:
        network(image)
    for hook in hooks:
        hook.remove()
    return [torch.cat(rows) for rows in seen.values()]


def refitted(weights: Tensor, living: Tensor, covariance: Tensor) -> Tensor:
    """Each row's least-squares imitation by its `living` places, by conjugate gradients."""
    fitted = weights * living
    direction = residual = (weights - fitted) @ covariance * living
    for _ in range(_ITERATIONS):
        response = direction @ covariance * living
        size = residual.square().sum(1, keepdim=True)
        step = size / (direction * response).sum(1, keepdim=True).clamp(min=1e-30)
        fitted, residual = fitted + step * direction, residual - step * response
        turn = residual.square().sum(1, keepdim=True) / size.clamp(min=1e-30)
        direction = residual + turn * direction
    return fitted


@torch.no_grad()
def compensate(child: Network, parent: Network, images: Sequence[Tensor]) -> None:
    """`child` is `parent` with some weights zeroed. They stay zero."""
    layers = zip(_pointwise(child), _pointwise(parent), _inputs(parent, images), strict=True)
    for unit, original, rows in layers:
        before, living = original.conv.weight.flatten(1), unit.conv.weight.flatten(1) != 0
        covariance = rows.T.cov(correction=0)
        covariance.diagonal().add_(_DAMPING * covariance.diagonal().mean())
        after = refitted(before, living, covariance)
        unit.conv.weight.copy_(after[..., None, None])
        lost = (before - after) @ rows.mean(0)
        if unit.conv.bias is None:
            unit.norm.get_buffer("running_mean").sub_(lost)
        else:
            unit.conv.bias.add_(lost)
