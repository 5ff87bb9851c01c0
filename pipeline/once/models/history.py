"""History encoders, which turn the items that a user chose into the user's vectors."""

from abc import ABC, abstractmethod
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu, normalize, pad

from once.models.bags import Bags
from once.models.query import Query
from once.models.sequences import (
    Convolution,
    Fastformer,
    Pooling,
    Recency,
    SelfAttention,
    Transformer,
    count_heads,
)


class HistoryEncoder(nn.Module, ABC):
    """Turns each user's history into `vectors` vectors of the model's width.

    A subclass's constructor may name any of these, beside its own settings: `width`, `dropout`, and the
    numbers of `users` and `categories`.
    """

    vectors = 1  # K
    sees_candidate = False  # whether its output differs from candidate to candidate
    sees_only_category = False  # whether it then depends on nothing but the candidate's category
    causal = False  # whether it has `at_slots`

    @abstractmethod
    def forward(self, query: Query) -> Tensor:
        """`[B, K, D]`, or `[S, K, D]` if it sees the candidate."""

    def at_slots(self, table: Tensor, history: Bags, slots: Tensor) -> Tensor:
        """`[T, D]`: for each of these slots of `history`, the output if the history ended there."""
        raise NotImplementedError

    def penalty(self, vectors: Tensor) -> Tensor | float:
        """What this encoder adds to the loss, given its output."""
        return 0.0


class AdditiveHistory(HistoryEncoder):
    """NAML's user encoder (Wu et al. 2019): additive attention over the history, after any `mixer`."""

    def __init__(self, *, width: int, mixer: nn.Module | None = None) -> None:
        super().__init__()
        self.pooling = Pooling(mixer=mixer, width=width)

    def forward(self, query: Query) -> Tensor:
        return self.pooling(query.table, query.history)[:, None]


class SelfAttentionHistory(AdditiveHistory):
    """NRMS's user encoder (Wu et al. 2019): multi-head self-attention, then additive attention."""

    def __init__(self, *, width: int, heads: int | None = None) -> None:
        super().__init__(width=width, mixer=SelfAttention(width=width, heads=heads))


class FastformerHistory(AdditiveHistory):
    """Fastformer's user encoder (Wu et al. 2021): one Fastformer layer, then additive attention."""

    def __init__(self, *, width: int, heads: int | None = None) -> None:
        super().__init__(width=width, mixer=Fastformer(width=width, heads=heads))


class TransformerHistory(AdditiveHistory):
    """One bidirectional transformer block over the history, then additive attention."""

    def __init__(self, *, width: int, heads: int | None = None) -> None:
        super().__init__(width=width, mixer=Transformer(width=width, heads=heads))


class ConvolutionHistory(AdditiveHistory):
    """A convolution over each three neighbouring items of the history, then additive attention."""

    def __init__(self, *, width: int) -> None:
        super().__init__(width=width, mixer=Convolution(width=width))


class LongAndShortTerm(HistoryEncoder):
    """LSTUR-ini (An et al. 2019): a GRU over the history starts from a learnt vector of the user's own.

    Training often drops that vector, so that a user whose vector is still zero is served too.
    """

    def __init__(self, *, users: int, width: int, long_term_dropout: float = 0.5) -> None:
        super().__init__()
        self.long_term_dropout = long_term_dropout
        self.long_term = nn.Parameter(torch.zeros(users, width))
        self.gru = nn.GRU(width, width, batch_first=True)

    def forward(self, query: Query) -> Tensor:
        start = self.long_term.index_select(0, query.users)
        if self.training:
            start = start * (torch.rand_like(start[:, :1]) >= self.long_term_dropout)
        states = query.history.unpad(self.gru(query.history.pad(query.table)[0], start[None])[0])
        return states.index_select(0, query.history.offsets[1:] - 1)[:, None]


class PolyAttention(HistoryEncoder):
    """MINER's interests (Li et al. 2022), which favour clicks whose category is like the candidate's."""

    sees_candidate = True
    sees_only_category = True

    def __init__(self, *, categories: int, interests: int, width: int, disagreement: float = 0.8) -> None:
        super().__init__()
        self.vectors = interests
        self.disagreement = disagreement  # the weight of the penalty
        self.codes = nn.Sequential(
            nn.Linear(width, width, bias=False), nn.Tanh(), nn.Linear(width, interests, bias=False)
        )
        self.categories = nn.Embedding(categories, 32, padding_idx=0)
        self.category_weight = nn.Parameter(torch.ones(()))

    def forward(self, query: Query) -> Tensor:
        kinds = normalize(self.categories(query.categories))
        history, real = query.history_rows(query.table)
        logits, _ = query.history_rows(self.codes(query.table))
        past, _ = query.history_rows(kinds)
        logits = logits + self.category_weight * (past @ query.candidate_rows(kinds)[..., None])
        return logits.masked_fill(~real[..., None], -torch.inf).softmax(dim=1).mT @ history

    def penalty(self, vectors: Tensor) -> Tensor:
        """The mean cosine between a user's interests, which is the squared norm of their mean direction."""
        return self.disagreement * normalize(vectors, dim=2).mean(dim=1).square().sum(dim=1).mean()


class LocalActivation(HistoryEncoder):
    """DIN (Zhou et al. 2018): each click weighs as much as it bears on the candidate, with no softmax."""

    sees_candidate = True

    def __init__(self, *, width: int, hidden: int = 36) -> None:
        super().__init__()
        self.unit = nn.Sequential(nn.Linear(3 * width, hidden), nn.PReLU(), nn.Linear(hidden, 1))

    def forward(self, query: Query) -> Tensor:
        history, _ = query.history_rows(query.table)  # its padding is zero, and adds nothing
        candidate = query.candidate_rows(query.table)[:, None].expand_as(history)
        return self.unit(torch.cat([history, history * candidate, candidate], dim=2)).mT @ history


class BehaviorSequence(HistoryEncoder):
    """BST (Chen et al. 2019): the candidate joins the history in one transformer block.

    It gives the mean of the history's outputs, and the candidate's own.
    """

    sees_candidate = True
    vectors = 2

    def __init__(self, *, width: int, dropout: float, heads: int | None = None) -> None:
        super().__init__()
        self.recency = Recency(width=width)
        self.block = nn.TransformerEncoderLayer(
            width, count_heads(width, heads), width, dropout, leaky_relu, batch_first=True
        )
        self.block.self_attn.dropout = 0.0  # BST drops the sublayers' outputs, not attention weights

    def forward(self, query: Query) -> Tensor:
        by_slot = replace(query, history=query.history.of_slots())
        history, real = by_slot.history_rows(self.recency(query.table, query.history))
        sequence = torch.cat([query.candidate_rows(query.table)[:, None], history], dim=1)
        output = self.block(sequence, src_key_padding_mask=pad(~real, (1, 0)))
        mean = (output[:, 1:] * real[..., None]).sum(dim=1) / real.sum(dim=1, keepdim=True)
        return torch.stack([mean, output[:, 0]], dim=1)
