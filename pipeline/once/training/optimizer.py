"""An optimizer that needs few passes over a log, and whose step does not cost the whole catalogue."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

WEIGHT_DECAY = 0.1
MOMENTUM = 0.9
NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)


class Muon(torch.optim.AdamW):
    """Muon (Jordan et al. 2024) for `matrices`, row-wise Adagrad for sparse gradients, AdamW for the rest.

    torch's own Muon computes in bfloat16, which most CPUs can only emulate.
    """

    def __init__(self, groups: list[dict[str, Any]], *, matrices: Iterable[Tensor]) -> None:
        super().__init__(groups, betas=(MOMENTUM, 0.98), weight_decay=WEIGHT_DECAY, fused=True)
        self.matrices = set(matrices)

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for parameter in group["params"]:
                if (gradient := parameter.grad) is None:
                    continue
                if gradient.is_sparse:
                    self._step_rows(parameter, gradient.coalesce(), group["lr"])
                    parameter.grad = None
                elif parameter in self.matrices:
                    self._step_matrix(parameter, gradient, group["lr"])
                    parameter.grad = None
        super().step()

    def _step_rows(self, table: Tensor, gradient: Tensor, lr: float) -> None:
        rows = gradient.indices()[0]
        squares = self._memory(table, table.shape[:1])
        squares.index_add_(0, rows, gradient.values().square().mean(dim=1))
        table.index_add_(0, rows, gradient.values() * (-lr / (squares[rows].sqrt() + 1e-9))[:, None])

    def _step_matrix(self, matrix: Tensor, gradient: Tensor, lr: float) -> None:
        momentum = self._memory(matrix, matrix.shape).lerp_(gradient, 1 - MOMENTUM)
        update = orthogonalized(gradient.lerp(momentum, MOMENTUM))
        # This size makes the update as large as AdamW's at the same rate (Liu et al. 2025).
        matrix.mul_(1 - lr * WEIGHT_DECAY).add_(update, alpha=-lr * 0.2 * max(matrix.shape) ** 0.5)

    def _memory(self, parameter: Tensor, shape: torch.Size) -> Tensor:
        if not self.state[parameter]:  # AdamW loads no state that lacks a step
            self.state[parameter] = {"step": torch.zeros(()), "memory": parameter.new_zeros(shape)}
        memory: Tensor = self.state[parameter]["memory"]
        return memory


def orthogonalized(matrix: Tensor) -> Tensor:
    """The matrix with its singular values all moved near 1, by five Newton-Schulz iterations."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalized(matrix.T).T
    linear, cubic, quintic = NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(
            matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear
        )
    return matrix
