"""The user's own item vectors, which the content encoder reads as it would a pooled language model's."""

import pyarrow as pa
import torch

from once.arrays.ragged import Ragged
from once.dire.states import HeldStates, States, one_node_each


def given_states(tokens: pa.Table) -> States:
    """`tokens` has the column `vector`."""
    vectors = torch.tensor(Ragged.from_arrow(tokens["vector"]).values).view(len(tokens), -1)
    return HeldStates(vectors, one_node_each(len(tokens)), pooled=True)
