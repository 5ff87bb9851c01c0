"""Build the modules that a plan describes."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import pyarrow.parquet as pq
import torch
from tokenizers import Tokenizer
from torch import nn

from once.config.plans import TrainPlan
from once.device import Compute
from once.dire.encoder import DireEncoder
from once.dire.states import States
from once.hashing import derive_seed
from once.machine import setting
from once.models.bags import AdditiveAttention
from once.models.recommender import DotInteraction, Interests, Recommender
from once.models.words import WordEncoder
from once.ragged import Array, Ragged
from once.training.impressions import Additions
from once.training.network import Network

# What a tuned layer keeps for the backward pass, for each token and each channel of the model's width.
ACTIVATION_BYTES = 80


@dataclass(frozen=True)
class Content:
    """Where the items' text is, in each form: the real items first, then the synthetic ones."""

    tokens: list[Path]
    caches: list[Path]
    model: Path | None  # needed only to tune layers


def build_network(
    plan: TrainPlan, content: Content, additions: Additions, *, items: int, trained: Array, seed: int
) -> Network:
    """`items` counts the real items, and `trained` lists those that training sees."""
    compute = Compute.choose(exact=plan.exact)
    torch.manual_seed(derive_seed(seed, "content"))
    encoder = _words(plan, content) if plan.revision is None else _dire(plan, content, trained, compute)
    torch.manual_seed(derive_seed(seed, "recommender"))
    recommender = build_recommender(plan, additions, items=items)
    return Network(content=encoder, recommender=recommender, compute=compute).to(compute.device)


def build_recommender(plan: TrainPlan, additions: Additions, *, items: int) -> Recommender:
    recipe = plan.recipe
    history_encoder, interests = AdditiveAttention(width=recipe.width), None
    if plan.profiles:
        interests = Interests(
            topics=additions.topics.values.max(initial=0) + 1,
            regions=additions.regions.values.max(initial=0) + 1,
            width=recipe.width,
            residual=recipe.residual_interests,
        )
    return Recommender(
        history_encoder=history_encoder,
        interaction=DotInteraction(temperature=recipe.temperature),
        interests=interests,
        identified=items if recipe.item_id_lr else 0,
        width=recipe.width,
    )


def build_optimizer(plan: TrainPlan, network: Network) -> torch.optim.Optimizer:
    """Adam, with learning rates of their own for the tuned layers and the item ids."""
    recipe = plan.recipe
    own = {
        "content.top.": recipe.lora_lr if plan.lora else recipe.full_lr,
        "recommender.identities": recipe.item_id_lr,
    }
    by_rate = defaultdict(list)
    for name, parameter in network.named_parameters():
        if parameter.requires_grad:
            rate = next((rate for prefix, rate in own.items() if name.startswith(prefix)), None)
            by_rate[rate or recipe.lr].append(parameter)
    groups = [{"params": parameters, "lr": rate} for rate, parameters in by_rate.items()]
    return torch.optim.Adam(groups, fused=True)


def _words(plan: TrainPlan, content: Content) -> nn.Module:
    tables = [pq.read_table(folder / "tokens.parquet") for folder in content.tokens]
    return WordEncoder(
        fields={
            name: Ragged.stack([Ragged.from_arrow(t[name]) for t in tables])
            for name in tables[0].column_names
        },
        vocabulary=Tokenizer.from_file(str(content.tokens[0] / "tokenizer.json")).get_vocab_size(),
        width=plan.recipe.width,
        dropout=plan.recipe.dropout,
    )


def _dire(plan: TrainPlan, content: Content, trained: Array, compute: Compute) -> nn.Module:
    states, top = States(content.caches), None
    if content.model is not None:
        # Imported here because transformers takes seconds to load, and a frozen encoder needs none of it.
        from once.dire.backbone import Backbone
        from once.dire.tuning import TopLayers

        top = TopLayers(Backbone(content.model, compute), frozen=states.frozen_layers)
        top = top.with_lora(**plan.recipe.lora.model_dump()) if plan.lora else top.in_full()
    memory = setting("ONCE_ACTIVATIONS_GB", 2.5 if compute.device.type == "cpu" else 12, least=0)
    encoder = DireEncoder(
        states=states,
        top=top,
        width=plan.recipe.width,
        chunk_tokens=compute.chunk_tokens,
        kept_tokens=int(memory * 1e9 / (states.width * (8 + ACTIVATION_BYTES * plan.tuned_layers))),
    ).to(compute.device)
    if plan.recipe.standardize:
        with compute.autocast():
            encoder.standardize(trained)
    return encoder
