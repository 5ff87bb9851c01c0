"""A history encoder of your own: a stacked GRU, whose last state is the user's vector."""

from torch import Tensor, nn

from once.models.history import HistoryEncoder
from once.models.query import Query


class Gru(HistoryEncoder):
    """Reads the history oldest first. once gives `width`; `depth` is this part's own setting."""

    def __init__(self, *, width: int, depth: int = 1) -> None:
        super().__init__()
        self.gru = nn.GRU(width, width, num_layers=depth, batch_first=True)

    def forward(self, query: Query) -> Tensor:
        padded, _ = query.history.pad(query.table)  # [users, longest history, width]
        states = query.history.unpad(self.gru(padded)[0])  # a row for each item of each history
        return states[query.history.offsets[1:] - 1, None]  # [users, 1, width]
