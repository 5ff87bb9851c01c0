"""Build the modules that a model's configuration describes."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from once.arrays.ragged import Array
from once.config.learner import Recipe
from once.config.model import ModelConfig
from once.data.examples import Cases
from once.data.log import Log
from once.dire.hidden_states import HiddenStates
from once.dire.states import States
from once.encoders.base import ContentEncoder
from once.encoders.given import given_states
from once.encoders.words import WordEncoder
from once.errors import OnceError
from once.models.evidence.base import Evidence
from once.models.evidence.combiner import Combiner
from once.models.evidence.reranker import Reranker
from once.models.history import HistoryEncoder
from once.models.index import ItemVectors
from once.models.interaction import Interaction
from once.models.interests import Interests, TextInterests
from once.models.parts import build_part, part_class
from once.models.recommender import Recommender
from once.runtime.device import Compute
from once.storage.hashing import derive_seed
from once.training.network import Network
from once.training.objective import Objective
from once.training.optimizer import Muon

if TYPE_CHECKING:
    from once.dire.tuning import TopLayers

COMBINER = "combiner."  # starts the names of its weights
TOTALS = "evidence."  # and of what an export without users has in place of its log


@dataclass(frozen=True)
class Content:
    """Some items' text, in each form that a content encoder may read."""

    tokens: pa.Table
    states: States | None
    model: Path | None  # the language model's folder, needed only to tune layers
    word_vectors: Array | None = None


def start_network(
    config: ModelConfig, content: Content, *, categories: Array, trained: Array, seed: int
) -> Network:
    """A network before any training. `trained` lists the items that training will read."""
    compute = Compute.choose(exact=config.cache.exact)
    torch.manual_seed(derive_seed(seed, "content"))
    encoder = build_encoder(config, content, compute)
    encoder.prepare(trained)
    torch.manual_seed(derive_seed(seed, "recommender"))
    recommender = build_recommender(config)
    recommender.text_interests = None  # which are weighed only after training
    return Network(content=encoder, recommender=recommender.to(compute.device), categories=categories)


def build_encoder(config: ModelConfig, content: Content, compute: Compute) -> ContentEncoder:
    top = (
        untuned_layers(content.model, content.states, compute)
        if content.states and config.tuned_layers
        else None
    )
    if top:
        top = top.with_lora(**config.lora.model_dump()) if config.lora else top.in_full()
    return _build_encoder(config, content, compute, top)


def untuned_layers(model: Path | None, states: States, compute: Compute) -> "TopLayers | None":
    """The language model's layers above the cached ones."""
    if model is None:
        return None
    # Imported here because transformers takes seconds to load, and a frozen encoder needs none of it.
    from once.dire.backbone import Backbone
    from once.dire.tuning import TopLayers

    return TopLayers(Backbone(model, compute), frozen=states.frozen_layers)


def build_recommender(config: ModelConfig) -> Recommender:
    sizes = config.sizes
    shape = {"width": config.width, "dropout": config.dropout}
    history_encoder = build_part(
        config.history_encoder,
        HistoryEncoder,  # type: ignore[type-abstract]
        users=sizes.users + 1,  # the last stands for any that the data does not have
        categories=sizes.categories,
        **shape,
    )
    interaction = build_part(
        config.interaction,
        Interaction,  # type: ignore[type-abstract]
        vectors=history_encoder.vectors,
        **shape,
    )
    interests = None
    if config.profiles in ("replace", "residual"):
        residual = config.profiles == "residual"
        interests = Interests(
            topics=sizes.topics, regions=sizes.regions, width=config.width, residual=residual
        )
    recommender = build_part(
        config.scorer,
        Recommender,
        history_encoder=history_encoder,
        interaction=interaction,
        interests=interests,
        embedded_items=sizes.items if config.item_embedding else 0,
        **shape,
    )
    if config.profiles == "text":
        recommender.text_interests = TextInterests(users=sizes.users, width=config.width)
    return recommender


def build_objective(recipe: Recipe, cases: Cases, seed: int, *, new_share: float = 0.0) -> Objective:
    settings = recipe.model_dump(include={"batch_size", "negatives", "prefixes"}) | {"new_share": new_share}
    return build_part(recipe.objective, Objective, cases=cases, seed=seed, **settings)  # type: ignore[type-abstract]


def build_optimizer(recipe: Recipe, network: Network) -> torch.optim.Optimizer:
    """The recipe's optimizer at its `lr`, but for the parameters that a part gives another rate."""
    rates = recipe.model_dump()
    named = network.content.learning_rates() | network.recommender.learning_rates()
    own = {parameter: rates[key] for key, parameters in named.items() for parameter in parameters}
    by_rate = defaultdict(list)
    for parameter in network.parameters():
        if parameter.requires_grad:
            by_rate[own.get(parameter) or recipe.lr].append(parameter)
    groups = [{"params": parameters, "lr": rate} for rate, parameters in by_rate.items()]
    if recipe.optimizer == "adam":
        return torch.optim.Adam(groups, fused=True)
    network.recommender.sparse_gradients = True
    layers = [module for module in network.modules() if isinstance(module, torch.nn.Linear)]
    return Muon(groups, matrices=[layer.weight for layer in layers if layer.weight not in own])


def build_reranker(
    config: ModelConfig,
    recommender: Recommender,
    items: ItemVectors,
    log: Log,
    weights: Mapping[str, Tensor],
    evidence: Evidence | None = None,
) -> Reranker | None:
    """The second stage of a model that has evidence, which counts the positives of `log`.

    Its combiner is that of `weights`, if they have one yet. `evidence` is that log's, if it is built already.
    """
    if config.evidence is None:
        return None
    if evidence is None:
        totals = _under(TOTALS, weights)
        evidence = build_part(config.evidence, Evidence, log=log, items=config.sizes.items, totals=totals)  # type: ignore[type-abstract]
    state = _under(COMBINER, weights)
    return Reranker.of(
        recommender, items, config.sizes.items, evidence, Combiner.of(state) if state else None
    )


def check_parts(config: ModelConfig, recipe: Recipe) -> None:
    """Stop if a part cannot be imported or built, or does not fit the others."""
    part_class(config.content_encoder, ContentEncoder)  # type: ignore[type-abstract]
    if config.evidence:
        part_class(config.evidence, Evidence)  # type: ignore[type-abstract]
    objective = part_class(recipe.objective, Objective)  # type: ignore[type-abstract]
    try:
        recommender = build_recommender(config)
    except (TypeError, ValueError, RuntimeError, AssertionError) as error:
        raise OnceError(f"The parts of the model cannot be built with their settings: {error}") from error
    if objective.needs_user_vectors and not recommender.has_user_vectors:
        raise OnceError(
            f"The objective {objective.__name__} needs one vector for a user. Set a recipe.temperature, "
            "choose a model that scores by dot product, or set recipe.in_batch: false."
        )


def load_recommender(config: ModelConfig, weights: Mapping[str, Tensor]) -> Recommender:
    recommender = build_recommender(config)
    _load(recommender, recommender.state_dict(), weights, "recommender.")
    return recommender.eval().requires_grad_(False)


def load_encoder(
    config: ModelConfig, content: Content, compute: Compute, weights: Mapping[str, Tensor]
) -> ContentEncoder:
    encoder = build_encoder(config, content, compute)
    _load(encoder, encoder.learnt_state(), weights, "content.")
    return encoder.eval()


def reread(
    config: ModelConfig, encoder: ContentEncoder, content: Content, compute: Compute
) -> ContentEncoder:
    """A loaded encoder for other items. It shares the weights of `encoder`, which must not be used again."""
    if isinstance(encoder, WordEncoder):
        encoder.read(content.tokens)
        return encoder
    tops = (module.top for module in encoder.modules() if isinstance(module, HiddenStates))
    rebuilt = _build_encoder(config, content, compute, next(tops, None))
    rebuilt.load_state_dict(encoder.learnt_state(), strict=False, assign=True)
    return rebuilt.eval()


def _build_encoder(
    config: ModelConfig, content: Content, compute: Compute, top: "TopLayers | None"
) -> ContentEncoder:
    hidden_states = None
    if states := given_states(content.tokens) if config.vectors else content.states:
        openings = states.skipped(content.tokens)
        skipped = np.zeros_like(openings) if config.pools_opening else openings
        hidden_states = HiddenStates(states=states, top=top, skipped=skipped, compute=compute)
    return build_part(
        config.content_encoder,
        ContentEncoder,  # type: ignore[type-abstract]
        tokens=content.tokens,
        hidden_states=hidden_states,
        vocabulary=config.sizes.words,
        word_width=config.sizes.word_width,
        word_vectors=content.word_vectors,
        width=config.width,
        dropout=config.dropout,
        device=compute.device,
    ).to(compute.device)


def _under(prefix: str, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): tensor for name, tensor in weights.items() if name.startswith(prefix)}


def _load(
    module: torch.nn.Module, needed: Mapping[str, Tensor], weights: Mapping[str, Tensor], prefix: str
) -> None:
    """The stored weights must be exactly the `needed` ones: a missing one would stay random in silence."""
    stored = _under(prefix, weights)
    shapes = [{(name, tensor.shape) for name, tensor in state.items()} for state in (needed, stored)]
    if misfits := sorted({prefix + name for name, _ in shapes[0] ^ shapes[1]}):
        raise OnceError(
            f"The stored weights do not fit the model's code, at: {', '.join(misfits[:4])}. "
            "If a part was edited, train again; else copy or export the model again."
        )
    module.load_state_dict(stored, strict=False)
