"""History encoders. Each gives `[B, K, D]`, or `[S, K, D]` if it looks at the candidate; K is mostly 1."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu, normalize, pad

from once.models.bags import Bags
from once.models.sequences import Recency, count_heads

LONG_TERM_DROPOUT = 0.5  # LSTUR's
DISAGREEMENT = 0.8  # MINER's weight on that loss


@dataclass(frozen=True)
class Query:
    """What is to be scored."""

    table: Tensor  # [N, D] item vectors
    categories: Tensor  # [N], 0 for none
    users: Tensor  # [B] their numbers
    history: Bags  # rows of `table`, oldest first, never empty
    candidates: Bags

    def candidate_rows(self, table: Tensor) -> Tensor:
        return table.index_select(0, self.candidates.index)

    def history_rows(self, table: Tensor) -> tuple[Tensor, Tensor]:
        """For each candidate, its user's rows as `[S, L, ...]`; and `[S, L]`, False on the padding."""
        padded, real = self.history.pad(table)
        return padded.index_select(0, self.candidates.bag), real.index_select(0, self.candidates.bag)


class HistoryEncoder(nn.Module):
    sees_candidate = False

    def penalty(self, vectors: Tensor) -> Tensor | float:
        """What this encoder adds to the loss, given its output."""
        return 0.0


class Pooled(HistoryEncoder):
    def __init__(self, *, pooling: nn.Module) -> None:
        super().__init__()
        self.pooling = pooling

    def forward(self, query: Query) -> Tensor:
        return self.pooling(query.table, query.history)[:, None]


class LongAndShortTerm(HistoryEncoder):
    """LSTUR-ini (An et al. 2019): a GRU over the history starts from a learnt vector of the user's own.

    Training often drops that vector, so that a user whose vector is still zero is served too.
    """

    def __init__(self, *, users: int, width: int) -> None:
        super().__init__()
        self.long_term = nn.Parameter(torch.zeros(users, width))
        self.gru = nn.GRU(width, width, batch_first=True)

    def forward(self, query: Query) -> Tensor:
        start = self.long_term.index_select(0, query.users)
        if self.training:
            start = start * (torch.rand_like(start[:, :1]) >= LONG_TERM_DROPOUT)
        states = query.history.unpad(self.gru(query.history.pad(query.table)[0], start[None])[0])
        return states.index_select(0, query.history.offsets[1:] - 1)[:, None]


class PolyAttention(HistoryEncoder):
    """MINER's interests (Li et al. 2022), which favour clicks whose category is like the candidate's."""

    sees_candidate = True

    def __init__(self, *, categories: int, interests: int, width: int) -> None:
        super().__init__()
        self.codes = nn.Sequential(
            nn.Linear(width, width, bias=False), nn.Tanh(), nn.Linear(width, interests, bias=False)
        )
        self.categories = nn.Embedding(categories, 32, padding_idx=0)
        self.category_weight = nn.Parameter(torch.ones(()))

    def forward(self, query: Query) -> Tensor:
        kinds = normalize(self.categories(query.categories))
        (history, real), (logits, _), (past, _) = map(
            query.history_rows, (query.table, self.codes(query.table), kinds)
        )
        logits = logits + self.category_weight * (past @ query.candidate_rows(kinds)[..., None])
        return logits.masked_fill(~real[..., None], -torch.inf).softmax(dim=1).mT @ history

    def penalty(self, vectors: Tensor) -> Tensor:
        """The mean cosine between a user's interests, which is the squared norm of their mean direction."""
        return DISAGREEMENT * normalize(vectors, dim=2).mean(dim=1).square().sum(dim=1).mean()


class LocalActivation(HistoryEncoder):
    """DIN (Zhou et al. 2018): each click weighs as much as it bears on the candidate, with no softmax."""

    sees_candidate = True

    def __init__(self, *, width: int) -> None:
        super().__init__()
        self.unit = nn.Sequential(nn.Linear(3 * width, 36), nn.PReLU(), nn.Linear(36, 1))

    def forward(self, query: Query) -> Tensor:
        history, _ = query.history_rows(query.table)  # its padding is zero, and adds nothing
        candidate = query.candidate_rows(query.table)[:, None].expand_as(history)
        return self.unit(torch.cat([history, history * candidate, candidate], dim=2)).mT @ history


class BehaviorSequence(HistoryEncoder):
    """BST (Chen et al. 2019): the candidate joins the history in one transformer block.

    It gives the mean of the history's outputs, and the candidate's own.
    """

    sees_candidate = True

    def __init__(self, *, width: int, dropout: float) -> None:
        super().__init__()
        self.recency = Recency(width=width)
        self.block = nn.TransformerEncoderLayer(
            width, count_heads(width), width, dropout, leaky_relu, batch_first=True
        )
        self.block.self_attn.dropout = 0.0  # BST drops the sublayers' outputs, not attention weights

    def forward(self, query: Query) -> Tensor:
        by_slot = replace(query, history=query.history.of_slots())
        history, real = by_slot.history_rows(self.recency(query.table, query.history))
        sequence = torch.cat([query.candidate_rows(query.table)[:, None], history], dim=1)
        output = self.block(sequence, src_key_padding_mask=pad(~real, (1, 0)))
        mean = (output[:, 1:] * real[..., None]).sum(dim=1) / real.sum(dim=1, keepdim=True)
        return torch.stack([mean, output[:, 0]], dim=1)
