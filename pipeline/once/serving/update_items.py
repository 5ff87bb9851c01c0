"""Adding items to a trained model. Each has the vector of its text until it has events."""

from dataclasses import replace

import numpy as np
import polars as pl
import pyarrow as pa
import torch
from torch import Tensor

from once.arrays.ragged import Ragged
from once.models.index import ItemVectors
from once.serving.bundle import Bundle
from once.serving.item_encoder import BATCH, ItemEncoder

ITEM_EMBEDDING = "recommender.item_embedding"
ROUNDING = 0.01  # of a content vector's length, by which another device may compute it differently


def changed_items(bundle: Bundle, items: pl.DataFrame, encoder: ItemEncoder) -> pl.DataFrame:
    """Those that are new or have another title, category or given vector, each with its `row`."""
    known = pl.DataFrame(bundle.items.select(["item_id", "title", "category"])).with_row_index("row")
    items = items.join(known, on="item_id", how="left", suffix=" before", maintain_order="left")
    new = pl.col("row").is_null()
    differs = [
        (pl.col(name) != "") & (pl.col(name) != pl.col(f"{name} before")) for name in ("title", "category")
    ]
    if not encoder.reads_text and "vector" in items:
        differs.append(pl.col("row").is_in(_moved(bundle, items.drop_nulls(["row", "vector"]), encoder)))
    return items.filter(pl.any_horizontal(new, *differs)).select(
        pl.exclude("row", "title", "category", "^.* before$"),
        *(
            pl.coalesce(pl.col(name).replace("", None), f"{name} before", pl.lit(""))
            for name in ("title", "category")
        ),
        row=pl.coalesce("row", known.height - 1 + new.cum_sum()).cast(pl.Int64),
    )


def with_items(bundle: Bundle, items: pl.DataFrame, content: Tensor) -> Bundle:
    """The model with the rows of `changed_items`, whose text has these `content` vectors.

    A known item keeps what training learnt beyond its text.
    """
    rows = items["row"].to_numpy(writable=True)
    bundle = _with_room(bundle, int((rows >= len(bundle.items)).sum()))
    own = bundle.weights.get(ITEM_EMBEDDING)
    numbers = dict(
        zip(bundle.items["category"].to_pylist(), bundle.vectors.categories.tolist(), strict=False)
    )
    categories = torch.tensor([numbers.get(name, 0) for name in items["category"]])
    index = torch.from_numpy(rows)
    vectors = ItemVectors(
        bundle.vectors.table.index_copy(0, index, content if own is None else content + own[index]),
        bundle.vectors.categories.index_copy(0, index, categories.to(bundle.vectors.categories.dtype)),
    )
    table = pl.DataFrame(bundle.items).with_row_index("row").cast({"row": pl.Int64})
    table = table.update(items.select("row", "item_id", "title", "category"), on="row")
    table = table.drop("row").with_columns(pl.col("popularity").fill_null(0))
    return replace(bundle, items=table.to_arrow().cast(bundle.items.schema), vectors=vectors)


def _moved(bundle: Bundle, items: pl.DataFrame, encoder: ItemEncoder) -> list[int]:
    """The rows of the known `items` whose vector is not the one that the model read. It keeps no copy."""
    own = bundle.weights.get(ITEM_EMBEDDING)
    moved = []
    for part in items.iter_slices(BATCH):
        rows = torch.tensor(part["row"].to_list())
        before = bundle.vectors.table[rows] - (0 if own is None else own[rows])
        distances = (encoder.encode(part.to_dicts()) - before).norm(dim=1)
        moved += rows[distances > ROUNDING * before.norm(dim=1)].tolist()
    return moved


def _with_room(bundle: Bundle, count: int) -> Bundle:
    """The model with `count` blank items after its real ones, and so before the generated ones."""
    real = len(bundle.items)

    def widened(tensor: Tensor) -> Tensor:
        return torch.cat([tensor[:real], tensor.new_zeros(count, *tensor.shape[1:]), tensor[real:]])

    def renumbered(rows: Ragged) -> Ragged:
        return rows.with_values(np.where(rows.values >= real, rows.values + count, rows.values))

    builder = bundle.users.builder
    builder = replace(
        builder,
        log=replace(builder.log, events=renumbered(builder.log.events)),
        augmentations=replace(builder.augmentations, generated=renumbered(builder.augmentations.generated)),
    )
    blanks = pa.table(
        [pa.nulls(count, field.type) for field in bundle.items.schema], schema=bundle.items.schema
    )
    return replace(
        bundle.resized(items=real + count),
        weights={name: widened(w) if name == ITEM_EMBEDDING else w for name, w in bundle.weights.items()},
        items=pa.concat_tables([bundle.items, blanks]),
        vectors=ItemVectors(widened(bundle.vectors.table), widened(bundle.vectors.categories)),
        users=replace(bundle.users, builder=builder),
    )
