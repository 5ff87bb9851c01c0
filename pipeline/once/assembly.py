"""Build the modules that a plan describes."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from once.arrays.ragged import Array, Ragged
from once.config.training import Sizes, TrainPlan
from once.dire.encoder import AttentionFusion, DireEncoder, MeanFusion
from once.dire.reader import HiddenStates
from once.dire.states import States
from once.encoders.words import WordEncoder
from once.models import parts
from once.models.recommender import Interests, Recommender
from once.models.similarity import Similarity
from once.runtime.device import Compute
from once.storage.hashing import derive_seed
from once.training.network import Network

if TYPE_CHECKING:
    from once.dire.tuning import TopLayers


@dataclass(frozen=True)
class Content:
    """Some items' text, in each form that an encoder may read."""

    tokens: pa.Table
    states: States | None
    model: Path | None  # needed only to tune layers
    word_vectors: Array | None = None


def start_network(
    plan: TrainPlan, sizes: Sizes, content: Content, *, categories: Array, trained: Array, seed: int
) -> Network:
    """Before any training. `trained` lists the items that training will see."""
    compute = Compute.choose(exact=plan.cache.exact)
    torch.manual_seed(derive_seed(seed, "content"))
    encoder = build_encoder(plan, sizes, content, compute)
    if isinstance(encoder, DireEncoder) and plan.recipe.standardize:
        encoder.standardize(trained)
    if isinstance(encoder, WordEncoder) and content.word_vectors is not None:
        encoder.start_from(torch.tensor(content.word_vectors, device=compute.device))
    torch.manual_seed(derive_seed(seed, "recommender"))
    recommender = build_recommender(plan, sizes).to(compute.device)
    return Network(content=encoder, recommender=recommender, categories=categories)


def build_encoder(
    plan: TrainPlan, sizes: Sizes, content: Content, compute: Compute
) -> WordEncoder | DireEncoder:
    recipe = plan.recipe
    if content.states is None:
        assert plan.model.words
        return WordEncoder(
            fields={name: Ragged.from_arrow(content.tokens[name]) for name in content.tokens.column_names},
            text_view=partial(parts.pooling, plan.model.words, width=recipe.width, dropout=recipe.dropout),
            concatenate=plan.model.views == "concatenate",
            vocabulary=sizes.words,
            word_width=sizes.word_width,
            width=recipe.width,
            dropout=recipe.dropout,
            device=compute.device,
        ).to(compute.device)
    if top := untuned_layers(content.model if plan.tuned_layers else None, content.states, compute):
        top = top.with_lora(**recipe.lora.model_dump()) if plan.lora else top.in_full()
    openings = content.tokens["opening"].to_numpy()
    skipped = openings if recipe.standardize else np.zeros_like(openings)
    reader = HiddenStates(states=content.states, top=top, skipped=skipped, compute=compute)
    kind = MeanFusion if recipe.fusion == "mean" else AttentionFusion
    return kind(reader=reader, width=recipe.width, standardized=recipe.standardize).to(compute.device)


def untuned_layers(model: Path | None, states: States, compute: Compute) -> "TopLayers | None":
    """Those above the cached ones."""
    if model is None:
        return None
    # Imported here because transformers takes seconds to load, and a frozen encoder needs none of it.
    from once.dire.backbone import Backbone
    from once.dire.tuning import TopLayers

    return TopLayers(Backbone(model, compute), frozen=states.frozen_layers)


def build_recommender(plan: TrainPlan, sizes: Sizes) -> Recommender:
    recipe, model, width = plan.recipe, plan.model, plan.recipe.width
    return Recommender(
        history_encoder=parts.history_encoder(
            model.history_encoder,
            users=sizes.users + 1,  # the last stands for any that the data does not have
            categories=sizes.categories,
            vectors=model.user_vectors,
            width=width,
            dropout=recipe.dropout,
        ),
        interaction=parts.interaction_module(model.interaction, vectors=model.user_vectors, width=width),
        similarity=Similarity(width=width, temperature=recipe.temperature) if recipe.temperature else None,
        interests=Interests(
            topics=sizes.topics, regions=sizes.regions, width=width, residual=recipe.residual_interests
        )
        if plan.profiles
        else None,
        identified=sizes.items if recipe.item_id_lr else 0,
        width=width,
    )


def load_recommender(plan: TrainPlan, sizes: Sizes, weights: Mapping[str, Tensor]) -> Recommender:
    recommender = build_recommender(plan, sizes)
    recommender.load_state_dict(under("recommender.", weights))
    return recommender.eval().requires_grad_(False)


def under(prefix: str, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): tensor for name, tensor in weights.items() if name.startswith(prefix)}


def build_optimizer(plan: TrainPlan, network: Network) -> torch.optim.Optimizer:
    """Adam, with learning rates of their own for some parts."""
    recipe = plan.recipe
    own = {
        "content.reader.top.": recipe.lora_lr if plan.lora else recipe.full_lr,
        "content.embedding.": recipe.word_lr,
        "recommender.identities": recipe.item_id_lr,
        "recommender.similarity.": recipe.similarity_lr,
    }
    by_rate = defaultdict(list)
    for name, parameter in network.named_parameters():
        if parameter.requires_grad:
            rate = next((rate for prefix, rate in own.items() if name.startswith(prefix)), None)
            by_rate[rate or recipe.lr].append(parameter)
    groups = [{"params": parameters, "lr": rate} for rate, parameters in by_rate.items()]
    return torch.optim.Adam(groups, fused=True)
