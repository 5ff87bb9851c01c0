"""The largest few of very many scores."""

import torch
from torch import Tensor

GROUP = 16


def largest(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """`scores.topk(k)` for `[B, N]`, with at most N places, and several times as quick on a CPU.

    The best k scores lie in the k groups whose own best are highest, and a maximum is quicker than a sort.
    """
    count, width = scores.shape
    groups = width // GROUP
    if groups <= 4 * k:
        return scores.topk(min(k, width))
    peaks = scores[:, : groups * GROUP].view(count, GROUP, groups).amax(dim=1)
    members = largest(peaks, k)[1][:, None] + groups * torch.arange(GROUP)[:, None]
    columns = torch.cat([members.flatten(1), torch.arange(groups * GROUP, width).expand(count, -1)], dim=1)
    values, places = scores.gather(1, columns).topk(k)
    return values, columns.gather(1, places)
