"""Dropout that does not take longer than the matrix products around it."""

import torch
from torch import Tensor, nn

LEVELS = 1 << 16


class Dropout(nn.Dropout):
    """On a CPU, torch draws one random number for each entry. Here each draw serves four."""

    def forward(self, values: Tensor) -> Tensor:
        if not (self.training and self.p and values.device.type == "cpu"):
            return super().forward(values)
        draws = torch.empty(-(-values.numel() // 4), dtype=torch.int64).random_(-(1 << 63), None)
        uniform = draws.view(torch.int16)[: values.numel()].view(values.shape)
        kept = uniform >= round(self.p * LEVELS) - LEVELS // 2
        return values * kept.view(torch.uint8).to(values.dtype).div_(1 - self.p)
