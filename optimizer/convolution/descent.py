"""Gradient descent: Muon (Jordan et al. 2024) for the filters, and Adam for gains, biases and heads."""

import torch
from torch import Tensor

from sparsight.optimizer.convolution.network import Network, per_block
from sparsight.optimizer.convolution.pruning import Worths

MOMENTUM = 0.9
FILTER_RATE = 0.03  # radians a step: filters keep their length, which batch norm makes irrelevant
ADAM_RATE = 0.012
WORTH_MEMORY = 0.98


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Newton-Schulz steps that bring all singular values near 1."""
    wide = matrix if len(matrix) <= matrix.shape[1] else matrix.T
    wide = wide / (wide.norm() + 1e-12)
    for _ in range(4):
        gram = wide @ wide.T
        wide = torch.addmm(wide, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), wide, beta=3.4445)
    return wide if len(matrix) <= matrix.shape[1] else wide.T


def _rows(weights: Tensor) -> Tensor:
    """A view of filters that are stored channels last."""
    return weights.permute(0, 2, 3, 1).flatten(1)


class Descent:
    def __init__(self, network: Network, dtype: torch.dtype) -> None:
        self._dtype = dtype
        self._layers = network.convolutions
        self._plain = [
            parameter for one in self._layers for parameter in (one.weight if one.is_head else one.gain, one.bias)
        ]
        self._adam = torch.optim.Adam(self._plain, betas=(0.9, 0.98), fused=True)
        for parameter in self._plain:
            moments = {name: torch.zeros_like(parameter) for name in ("exp_avg", "exp_avg_sq")}
            self._adam.state[parameter] = {"step": parameter.new_zeros(()), **moments}
        self._momenta = [torch.zeros_like(one.weight) for one in self._layers]
        self._squares = [torch.zeros_like(one.weight) for one in self._layers]  # of the gradient

    def state(self) -> list[Tensor]:
        adam = (value for parameter in self._plain for value in self._adam.state[parameter].values())
        return [*self._momenta, *self._squares, *adam]

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """`rate` is a share of the full rates."""
        self._adam.param_groups[0]["lr"] = rate * ADAM_RATE
        self._adam.step()
        for layer, momentum, square in zip(self._layers, self._momenta, self._squares, strict=True):
            gradient = layer.weight.grad
            assert gradient is not None
            square.mul_(WORTH_MEMORY).addcmul_(gradient, gradient, value=1 - WORTH_MEMORY)
            momentum.lerp_(gradient, 1 - MOMENTUM)
            layer.weight.grad = None
            if layer.is_head:
                layer.weight.mul_(layer.mask)
                continue
            mask = 1 if layer.is_stem else _rows(layer.mask)
            ahead = _rows(gradient.lerp_(momentum, MOMENTUM)) * mask
            update = _orthogonalised(ahead.to(self._dtype)).float() * mask
            weights = _rows(layer.weight)
            length = weights.norm()
            weights -= update * (rate * FILTER_RATE * length / (update.norm() + 1e-12))
            weights *= length / (weights.norm() + 1e-12)
        self._adam.zero_grad()

    def worths(self) -> Worths:
        """For each block, about how much the loss would rise without it: optimal brain damage, by Fisher's diagonal."""
        pairs = zip(self._layers, self._squares, strict=True)
        return [per_block(layer.weight.detach() ** 2 * square).cpu().numpy() for layer, square in pairs]

    def promises(self) -> Worths:
        """For each block, how steadily the gradient pulls at it."""
        pairs = zip(self._layers, self._momenta, strict=True)
        return [per_block((momentum * layer.weight.detach().std()) ** 2).cpu().numpy() for layer, momentum in pairs]
