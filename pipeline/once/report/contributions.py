"""What each part adds: the trained model is measured again on test cases, with one part taken away.

A part that the network never learns from, such as the counts, can be taken away exactly. For any other, this
shows how much the model relies on it. A model that was trained without it would make up for some of that.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from once.arrays.ragged import Array, Ragged
from once.data.examples import Cases
from once.evaluation.intervals import paired_difference
from once.models.evidence.base import Directions, Table
from once.models.index import ItemIndex
from once.report.evaluated import EvaluatedModel
from once.report.outcomes import Figures, Outcomes

# As many cases as these pairs of a case and an item allow, within these bounds.
PAIRS = 100_000_000
CASES = (500, 2000)


def contributions(model: EvaluatedModel, test: Cases, outcomes: Outcomes) -> dict[str, Figures]:
    """By part: the metric with it and without it, on a sample of the cases that the part bears on."""
    most = int(np.clip(PAIRS // len(model.data.items), *CASES)) if model.ranks_catalogue else CASES[1]

    def gain(lesser: EvaluatedModel, cases: Cases, bearing: Array) -> Figures:
        rows = np.flatnonzero(bearing)
        if model.ranks_catalogue:  # hits are rare, so the sample is stratified by the model's own result
            rows = rows[np.argsort(outcomes.seeds[0, rows], kind="stable")]
        rows = np.sort(rows[test.take(rows).sample(most)])
        whole = outcomes.seeds[0, rows] if model.ranks_catalogue else model.metric(test.take(rows))
        return _figures(test.take(rows), whole, lesser.metric(cases.take(rows)))

    parts = {name: gain(lesser, test, np.ones(len(test), bool)) for name, lesser in _lesser(model)}
    for name, informed, plain in (*_without_augmentations(test), *_without_written_text(model, test)):
        if informed.any():
            parts[name] = gain(model, plain, informed)
    return {name: figures for name, figures in parts.items() if figures}


def _lesser(model: EvaluatedModel) -> Iterator[tuple[str, EvaluatedModel]]:
    """The model without its text, and without what it knows of who chose what."""
    table = model.items.table
    content = model.recommender.content_vectors(table)
    mean = content[: len(model.data.items)].mean(dim=0)
    if not torch.allclose(content, mean, atol=1e-4):
        yield "text", _without_text(model, table - content + mean)
    if model.reranker:
        yield "counts", replace(model, reranker=None)
    elif model.recommender.item_embedding is not None:
        yield "item_ids", replace(model, items=replace(model.items, table=content))


def _without_text(model: EvaluatedModel, table: Tensor) -> EvaluatedModel:
    items = replace(model.items, table=table)
    if model.reranker is None:
        return replace(model, items=items)
    directions = Directions(Table(torch.zeros_like(table)), Table(normalize(table)))
    reranker = replace(model.reranker, index=ItemIndex(model.recommender, items), directions=directions)
    return replace(model, items=items, reranker=reranker)


def _without_augmentations(test: Cases) -> Iterator[tuple[str, Array, Cases]]:
    """For profiles and for generated items: which cases have any, and all the cases without them."""
    builder = test.builder
    added = builder.augmentations
    nothing = Ragged.empty(len(added.generated))
    informed = builder.after_snapshot(test.at)
    profiled = informed & (added.topics.lengths + added.regions.lengths > 0)[test.at.user]
    extended = informed & test.new & (added.generated.lengths > 0)[test.at.user]
    for name, having, lesser in (
        ("profiles", profiled, replace(added, topics=nothing, regions=nothing)),
        ("generated", extended, replace(added, generated=nothing)),
    ):
        yield name, having, replace(test, builder=replace(builder, augmentations=lesser))


def _without_written_text(model: EvaluatedModel, test: Cases) -> Iterator[tuple[str, Array, Cases]]:
    """The same for a model that reads both as text, which it does only after a user's snapshot."""
    if (interests := model.recommender.text_interests) is not None:
        builder = test.builder
        having = interests.vectors.any(dim=1).numpy()[test.at.user] & builder.after_snapshot(test.at)
        never = np.full(len(builder.augmentations.snapshot_lengths), np.iinfo(np.int64).max)
        lesser = replace(builder.augmentations, snapshot_lengths=never)
        yield "written", having, replace(test, builder=replace(builder, augmentations=lesser))


def _figures(cases: Cases, whole: Array, lesser: Array) -> Figures:
    measured = ~np.isnan(whole)
    if not measured.any():
        return {}
    gain = paired_difference((whole - lesser)[measured], cases.at.user[measured])
    return {
        "cases": int(measured.sum()),
        "with": float(whole[measured].mean()),
        "without": float(lesser[measured].mean()),
        "gain": gain.mean,
        "margin": gain.margin,
    }
