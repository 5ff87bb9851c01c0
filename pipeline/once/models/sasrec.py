"""SASRec (Kang and McAuley 2018): a causal transformer over a user's history."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from once.arrays.ragged import Ragged
from once.models.bags import Bags
from once.models.dropout import Dropout
from once.models.history import HistoryEncoder
from once.models.query import Query
from once.models.sequences import POSITIONS, count_heads
from once.runtime.device import to_device

BIAS_SCALE = 5.0  # lets the distance biases learn faster than the other weights
MASKED = -1e4


@dataclass(frozen=True)
class PackedRows:
    """Sequences laid side by side in R rows as long as the longest, so that attention pads little."""

    cell: Tensor  # [S] each slot's place in a flattened [R, L]
    slot: Tensor  # [R * L] the slot in each place; any slot for the padding
    mask: Tensor  # [R, 1, L, L], 0 where a place may attend to another
    distance: Tensor  # [L, L]

    @staticmethod
    def of(bags: Bags) -> "PackedRows":
        device = bags.index.device
        length = bags.longest
        sequences = Ragged.from_lengths(np.arange(len(bags.index)), bags.lengths)
        sizes = sequences.lengths.tolist()
        starts = np.zeros(len(sizes), np.int64)
        used = 0
        for sequence in np.argsort(-sequences.lengths, kind="stable").tolist():
            if used % length + sizes[sequence] > length:
                used += -used % length
            starts[sequence] = used
            used += sizes[sequence]
        cell = starts[sequences.rows] + sequences.columns
        slot = np.zeros(used + -used % length, np.int64)
        slot[cell] = sequences.values
        owners = np.full(len(slot), -1)
        owners[cell] = sequences.rows
        owner = to_device(owners, device).view(-1, 1, length)
        distance = torch.arange(length, device=device)[:, None] - torch.arange(length, device=device)
        mask = torch.where((owner[..., None] == owner[:, None]) & (distance >= 0), 0.0, MASKED)
        return PackedRows(
            to_device(cell, device), to_device(slot, device), mask, distance.clamp(0, POSITIONS - 1)
        )


class CausalBlock(nn.Module):
    """A pre-norm transformer block whose attention has a learnt bias for each head and distance."""

    def __init__(self, *, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.projections = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width, bias=False))
        self.output = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, 2 * width),
            nn.ReLU(inplace=True),
            nn.Linear(2 * width, width),
        )
        self.dropout = Dropout(dropout)
        # Each head starts with its own preference for recent items.
        slopes = torch.linspace(1.5, 0.5, heads)[:, None]
        self.distance_bias = nn.Parameter(-slopes * torch.arange(POSITIONS).log1p() / BIAS_SCALE)

    def forward(self, states: Tensor, rows: PackedRows, wanted: Tensor | None = None) -> Tensor:
        """From `[S, D]` to `[S, D]`, or to the rows of only the `wanted` slots."""
        count, _, length, _ = rows.mask.shape
        packed = self.projections(states).index_select(0, rows.slot).view(count, length, 3, self.heads, -1)
        query, key, value = packed.permute(2, 0, 3, 1, 4).contiguous()
        bias = BIAS_SCALE * self.distance_bias.index_select(1, rows.distance.flatten())
        logits = (query * query.shape[3] ** -0.5) @ key.mT
        mixed = logits.add_(rows.mask).add_(bias.view(-1, length, length)).softmax(dim=3) @ value
        cells = rows.cell
        if wanted is not None:
            cells = cells.index_select(0, wanted)
            states = states.index_select(0, wanted)
        attended = mixed.transpose(1, 2).reshape(count * length, -1).index_select(0, cells)
        states = states + self.dropout(self.output(attended))
        return states + self.dropout(self.mlp(states))


class CausalTransformer(HistoryEncoder):
    """SASRec's history encoder: each item attends to those before it, and the newest one's state is the user.

    One pass gives the user after every item of the history, so every position of a log can be learnt from.
    """

    causal = True

    def __init__(self, *, width: int, dropout: float, depth: int = 2, heads: int | None = None) -> None:
        super().__init__()
        self.dropout = Dropout(dropout)
        self.blocks = nn.ModuleList(
            CausalBlock(width=width, heads=count_heads(width, heads), dropout=dropout) for _ in range(depth)
        )
        self.norm = nn.LayerNorm(width)
        self.output = nn.Linear(width, width, bias=False)
        nn.init.eye_(self.output.weight)

    def forward(self, query: Query) -> Tensor:
        return self.at_slots(query.table, query.history, query.history.offsets[1:] - 1)[:, None]

    def at_slots(self, table: Tensor, history: Bags, slots: Tensor) -> Tensor:
        rows = PackedRows.of(history)
        states = self.dropout(table.index_select(0, history.index))
        for block in self.blocks:
            # In training nearly every slot is wanted. To rank, the top block need finish only the newest.
            if block is self.blocks[-1] and not self.training:
                return self.output(self.norm(block(states, rows, slots)))
            states = block(states, rows)
        return self.output(self.norm(states.index_select(0, slots)))
