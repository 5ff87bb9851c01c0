"""A content encoder and a recommender, trained together."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from once.device import Compute
from once.models.bags import Bags
from once.models.recommender import Recommender
from once.ragged import Array, Ragged
from once.training.impressions import Impressions
from once.training.sampling import Batch

ITEMS_PER_CALL = 4096


class Network(nn.Module):
    def __init__(self, *, content: nn.Module, recommender: Recommender, compute: Compute) -> None:
        """`content` maps an array of item numbers to `[N, D]`."""
        super().__init__()
        self.content, self.recommender, self.compute = content, recommender, compute

    def item_table(self, items: Array) -> Tensor:
        with self.compute.autocast():
            content = self.content(items)
        return self.recommender.item_table(content, torch.as_tensor(items, device=self.compute.device))

    @torch.no_grad()
    def encode(self, items: Array) -> Tensor:
        """The item table for scoring."""
        self.eval()
        runs = range(0, len(items), ITEMS_PER_CALL)
        return torch.cat([self.item_table(items[start : start + ITEMS_PER_CALL]) for start in runs])

    def loss(self, impressions: Impressions, batch: Batch, *, in_batch: bool) -> Tensor:
        """Cross-entropy of each click against its negatives. Each distinct item is encoded once."""
        device = self.compute.device
        items = np.union1d(impressions.history.take(batch.rows).values, batch.candidates)
        table = self.item_table(items)
        users = self.recommender.user_vectors(table, impressions.users(batch.rows, items, device))
        slots = np.searchsorted(items, batch.candidates)
        own = Bags.of(Ragged.from_lengths(slots.ravel(), np.full(len(slots), slots.shape[1])), device)
        logits = self.recommender.interaction(users, table, own).view(slots.shape)
        if in_batch:
            others = table.index_select(0, torch.as_tensor(slots[:, 0], device=device))
            liked = torch.as_tensor(_liked(impressions, batch), device=device)
            shared = self.recommender.interaction.all_pairs(users, others).masked_fill(liked, -torch.inf)
            logits = torch.cat([logits, shared], dim=1)
        return cross_entropy(logits, logits.new_zeros(len(logits), dtype=torch.long))

    def learnt(self) -> dict[str, Tensor]:
        """The state that training sets, without the pretrained weights that it leaves alone."""
        fixed = {name for name, parameter in self.named_parameters() if not parameter.requires_grad}
        return {name: tensor for name, tensor in self.state_dict().items() if name not in fixed}


def _liked(impressions: Impressions, batch: Batch) -> Array:
    """`[B, B]`, True where example j's click is no negative for example i, whose user chose it too."""
    clicks = impressions.candidates.take(batch.rows).where(impressions.labels.take(batch.rows).values == 1)
    chosen = clicks.extend(impressions.history.take(batch.rows))
    distinct, column = np.unique(batch.candidates[:, 0], return_inverse=True)
    chosen = chosen.where(np.isin(chosen.values, distinct))
    liked = np.zeros((len(batch.rows), len(distinct)), bool)
    liked[chosen.rows, np.searchsorted(distinct, chosen.values)] = True
    return liked[:, column]
