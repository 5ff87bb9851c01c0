"""A content encoder and a recommender, trained together."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from once.arrays.numbering import distinct, positions
from once.arrays.ragged import Array, Ragged
from once.models.bags import Bags
from once.models.recommender import Recommender
from once.runtime.device import to_device
from once.training.sampling import Batch

ITEMS_PER_CALL = 8192


class Network(nn.Module):
    def __init__(self, *, content: nn.Module, recommender: Recommender, categories: Array) -> None:
        """`content` maps item numbers to `[N, D]`. `categories` has a number for each item."""
        super().__init__()
        self.content, self.recommender, self.categories = content, recommender, categories

    @property
    def device(self) -> torch.device:
        return self.recommender.newcomer.device

    def item_table(self, items: Array, targets: Array | None = None) -> Tensor:
        return self.recommender.item_table(self.content(items, targets), to_device(items, self.device))

    @torch.no_grad()
    def encode(self, items: Array) -> Tensor:
        """The item table for scoring."""
        self.eval()
        runs = range(0, len(items), ITEMS_PER_CALL)
        return torch.cat([self.item_table(items[start : start + ITEMS_PER_CALL]) for start in runs])

    def forward(self, batch: Batch) -> Tensor:
        """The loss. Each distinct item is encoded once."""
        device, recommender = self.device, self.recommender
        targets = distinct(batch.candidates, *(contest.targets for contest in batch.contests))
        items = distinct(batch.readers.history.values, targets)
        table = self.item_table(items, targets)

        slots, counts = positions(batch.candidates, items), np.zeros(len(batch.readers.user), int)
        counts[: len(slots)] = slots.shape[1]
        candidates = Bags.of(Ragged.from_lengths(slots.ravel(), counts), device)
        categories = to_device(self.categories[items], device)
        scored = recommender(table, categories, batch.readers.on(device, items), candidates)
        logits = scored.scores.view(slots.shape)
        if recommender.interaction.pointwise and not recommender.similarity:
            clicked = (torch.arange(logits.shape[1], device=device) == 0).float().expand_as(logits)
            loss = binary_cross_entropy_with_logits(logits, clicked)
        else:
            loss = -logits.log_softmax(dim=1)[:, 0].mean()

        for contest in batch.contests:
            others = table.index_select(0, to_device(positions(contest.targets, items), device))
            logits = scored.vectors[contest.readers] @ recommender.keys(others).T
            logits = logits.masked_fill(to_device(contest.barred, device), -torch.inf)
            loss = loss + cross_entropy(logits, torch.arange(len(logits), device=device))
        return loss + scored.penalty

    def learnt(self) -> dict[str, Tensor]:
        """The state that training sets, without the pretrained weights that it leaves alone."""
        return {name: tensor for name, tensor in self.changing().items() if name != "content.memory"}

    def changing(self) -> dict[str, Tensor]:
        """That, and what the content encoder remembers of the items."""
        fixed = {name for name, parameter in self.named_parameters() if not parameter.requires_grad}
        return {name: tensor for name, tensor in self.state_dict().items() if name not in fixed}
