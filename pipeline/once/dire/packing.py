"""Run a transformer's own layers on a trie's distinct nodes, with no padding.

Linear layers see one `[1, nodes, width]` matrix. Only attention needs whole sequences: it gathers them
into a few buckets of similar length and reads each node's output back.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from once.arrays.ragged import Array, Ragged
from once.runtime.device import to_device

BUCKET_WIDTH = 8  # lengths that round up to the same multiple of this share a bucket


@dataclass(frozen=True)
class Bucket:
    """Sequences of similar length, which attention takes as one padded batch."""

    index: Tensor  # [sequences, length] of packed rows; padding is on the right
    mask: Tensor | None  # [sequences, 1, 1, length], True on real tokens; None where attention is causal


@dataclass(frozen=True)
class Packing:
    """The distinct trie nodes of some sequences as rows of one matrix, and attention over those rows."""

    nodes: Array  # the distinct nodes, ascending; packed row i holds nodes[i]
    paths: Ragged  # each sequence as packed rows
    positions: Tensor  # [1, nodes], each node's depth
    buckets: list[Bucket]
    # Each node reads its output from one slot of the flattened buckets. Writing it from every slot
    # would give the same output, and gradients multiplied by the number of sequences that share it.
    owners: Tensor

    @staticmethod
    def build(paths: Ragged, *, causal: bool, device: torch.device) -> "Packing":
        nodes, first, inverse = np.unique(paths.values, return_index=True, return_inverse=True)
        paths = paths.with_values(inverse)
        size = -(-paths.lengths // BUCKET_WIDTH)
        owners = np.empty(len(nodes), np.int64)
        buckets = []
        slots = 0
        for group in np.unique(size):
            index = paths.take(np.flatnonzero(size == group)).padded(-1)
            real = index >= 0
            owners[index[real]] = slots + np.flatnonzero(real)
            slots += index.size
            mask = None if causal else to_device(real[:, None, None], device)
            buckets.append(Bucket(to_device(index.clip(0), device), mask))
        positions = to_device(paths.columns[first][None], device)
        return Packing(nodes, paths, positions, buckets, to_device(owners, device))

    def attend(self, module: nn.Module, query: Tensor, key: Tensor, value: Tensor, **options: Any) -> Tensor:
        """From three `[1, heads, nodes, head width]` to `[1, nodes, heads, head width]`."""
        # On a CPU, short sequences are quicker in float32: threefold, with the backward pass.
        dtype = torch.float32 if value.device.type == "cpu" else value.dtype
        packed = [part[0].transpose(0, 1).to(dtype).contiguous() for part in (query, key, value)]
        outputs = []
        for bucket in self.buckets:
            q, k, v = (
                part.index_select(0, bucket.index.flatten()).unflatten(0, bucket.index.shape).transpose(1, 2)
                for part in packed
            )
            with torch.autocast("cpu", enabled=False):
                output = scaled_dot_product_attention(
                    q,
                    k,
                    v,
                    attn_mask=bucket.mask,
                    is_causal=bucket.mask is None,
                    dropout_p=options["dropout"],
                    scale=options["scaling"],
                    enable_gqa=q.shape[1] != k.shape[1],
                )
            outputs.append(output.transpose(1, 2).flatten(0, 1).to(value.dtype))
        return torch.cat(outputs).index_select(0, self.owners)[None]
