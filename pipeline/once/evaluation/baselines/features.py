"""What the baselines compare items by: their text, and who chose them."""

from functools import reduce
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import torch
from scipy import sparse

from once.arrays.ragged import Array, Ragged
from once.dire.hidden_states import HiddenStates
from once.encoders.dire import mean_state, measure_channels

Features: TypeAlias = Array | sparse.csr_array  # a row for each item


def count_matrix(rows: Ragged, columns: int, weights: Array | None = None) -> sparse.csr_array:
    """`[rows, columns]`: how often each row holds each value, or the sum of those slots' weights."""
    weights = np.ones(len(rows.values)) if weights is None else weights
    entries = (weights.astype(np.float32), (rows.rows, rows.values))
    return sparse.coo_array(entries, shape=(len(rows), columns)).tocsr()


def unit_rows(features: Features) -> Features:
    return sparse.diags_array(1 / np.sqrt((features * features).sum(axis=1)).clip(min=1e-12)) @ features


def word_features(tokens: pa.Table) -> Features:
    """The TF-IDF of each item's words."""
    fields = [Ragged.from_arrow(column) for column in tokens.columns]
    vocabulary = 1 + max(field.values.max(initial=0) for field in fields)
    counts = count_matrix(reduce(Ragged.extend, fields), vocabulary)
    rarity = np.log((1 + len(tokens)) / (1 + (counts > 0).sum(axis=0))) + 1
    return counts @ sparse.diags_array(rarity.astype(np.float32))


@torch.no_grad()
def state_features(hidden_states: HiddenStates, items: Array) -> Features:
    """The mean of each of these items' last states, centred and scaled. The other items' rows are zero."""
    everything = np.arange(len(hidden_states.skipped))
    sample, scale = measure_channels(hidden_states, everything)
    vectors = np.zeros((len(everything), hidden_states.states.width), np.float32)
    vectors[items] = ((hidden_states(items, mean_state) - sample.mean(dim=0)) * scale).cpu().numpy()
    return vectors
