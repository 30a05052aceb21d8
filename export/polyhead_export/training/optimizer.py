"""AdamW, and Muon for the 1x1 convolutions, with a lower rate for what is already trained."""

from collections.abc import Collection
from functools import reduce
from typing import Any

import torch
from torch import Tensor, nn, optim

_MUON_STEP = 0.4  # root mean square, over the rate: about that of Adam's steps
_MOMENTUM = 0.9
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
_ITERATIONS = 5


def orthogonalized(matrix: Tensor) -> Tensor:
    """`matrix` with its singular values brought near 1.

    torch's Muon does this in bfloat16, which on a CPU that lacks it takes four fifths of a training
    step. Iterating on the small Gram matrix halves the cost again.
    """
    if len(matrix) > matrix.shape[1]:
        return orthogonalized(matrix.T).T
    matrix = matrix / matrix.norm().clamp(min=1e-7)
    gram, (first, third, fifth) = matrix @ matrix.T, _NEWTON_SCHULZ
    factors = []
    for remaining in reversed(range(_ITERATIONS)):
        factors.append(factor := torch.addmm(gram, gram, gram, beta=third, alpha=fifth))
        factor.diagonal().add_(first)
        gram = factor @ gram @ factor if remaining else gram
    return reduce(torch.matmul, [*reversed(factors), matrix])


class Optimizer:
    """The parameters in `slow` move at `slow_rate`, and the others at `rate`."""

    def __init__(
        self,
        module: nn.Module,
        rate: float,
        slow: Collection[Tensor],
        slow_rate: float,
        decay: float,
        muon: bool,
    ) -> None:
        self._decay = decay
        self._matrices: dict[Tensor, float] = {}
        groups: list[dict[str, Any]] = []
        for name, parameter in module.named_parameters():
            if not parameter.requires_grad:
                continue
            peak = slow_rate if parameter in slow else rate
            pointwise = parameter.shape[2:] == (1, 1) and parameter.shape[1] > 1
            if muon and pointwise and "classifier" not in name:
                self._matrices[parameter] = peak
            else:
                own_decay = decay * (parameter.ndim > 1)
                groups.append({"params": [parameter], "peak": peak, "weight_decay": own_decay})
        self._adam = optim.AdamW(groups, betas=(0.9, 0.99), fused=True)
        self._momenta: dict[Tensor, dict[str, Tensor]] = {matrix: {} for matrix in self._matrices}

    def state(self, parameter: Tensor) -> dict[str, Tensor]:
        states: Any = self._momenta if parameter in self._momenta else self._adam.state
        return states[parameter]  # type: ignore[no-any-return]

    @torch.no_grad()
    def step(self, rate_factor: float) -> None:
        for group in self._adam.param_groups:
            group["lr"] = group["peak"] * rate_factor
        self._adam.step()
        for parameter, peak in self._matrices.items():
            if parameter.grad is None:
                continue
            gradient, rate = parameter.grad.flatten(1), peak * rate_factor
            state = self._momenta[parameter]
            if not state:
                state["momentum_buffer"] = torch.zeros_like(gradient)
            momentum = state["momentum_buffer"].lerp_(gradient, 1 - _MOMENTUM)
            update = orthogonalized(gradient.lerp(momentum, _MOMENTUM))[..., None, None]
            size = rate * _MUON_STEP * max(gradient.shape) ** 0.5
            parameter.mul_(1 - rate * self._decay).sub_(update, alpha=size)
