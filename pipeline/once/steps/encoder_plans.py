"""The plans of the stages that turn items into tokens and hidden states."""

from pathlib import Path
from typing import Literal

from once.config.plans import CachePlan, TokenizePlan
from once.config.settings import Settings
from once.dire.architecture import Shape, why_not_split
from once.errors import OnceError
from once.storage import hub
from once.storage.home import remembered_digest
from once.storage.locations import locate, locate_model

ATTENTION_FUSION = "once.encoders.dire.AttentionFusion"


def encoder_plans(settings: Settings) -> tuple[TokenizePlan, CachePlan, int]:
    """The plans of `tokenize` and `cache`, and how many layers are tuned."""
    encoder = settings.encoder
    revision, frozen, tuned = _split(settings)
    tokenize = TokenizePlan(
        revision=revision,
        domain=settings.dataset.domain,
        fields=settings.fields,
        concator=settings.concator,
        glove=_identify("glove", encoder.glove),
        vectors=_identify("vectors", encoder.vectors),
    )
    pooling = _pooling(settings, tuned)
    folder = locate(encoder.model or "")
    own_files = pooling == "own" and (folder / hub.MODULES).is_file()
    cache = CachePlan(
        revision=revision,
        frozen_layers=frozen,
        dtype=encoder.cache_dtype,
        pooling=pooling,
        pooling_files=hub.files_digest(folder, hub.POOLING_FILES) if own_files else None,
    )
    return tokenize, cache, tuned


def planned_file(key: str, name: str | None, planned: str) -> Path:
    """The file that `overrides.encoder.KEY` names, which must still have the hash that a plan holds."""
    if not name or _identify(key, name) != planned:
        raise OnceError(f"overrides.encoder.{key} has changed since the plan was made. Run `dvc repro`.")
    return locate(name)


def _identify(key: str, name: str | None) -> str | None:
    if name and not locate(name).is_file():
        raise OnceError(f"params.yaml: overrides.encoder.{key}: {name} is not a file.")
    return name and remembered_digest(locate(name))


def _split(settings: Settings) -> tuple[str | None, int, int]:
    """The encoder's revision, and how many of its layers are frozen and tuned."""
    encoder = settings.encoder
    if encoder.model is None:
        return None, 0, 0
    revision = encoder.revision
    depth = encoder.depth
    layers = settings.tune.layers
    if revision is None or depth is None:
        revision, folder = hub.pin(locate_model(encoder.model), revision)
        depth = Shape.read(folder).depth
        if layers and (obstacle := why_not_split(folder)):
            raise OnceError(
                f"params.yaml: set tune.layers to 0. {encoder.model} works only frozen, since {obstacle}."
            )
    tuned = depth if layers == "all" else layers
    if tuned > depth:
        raise OnceError(
            f"params.yaml: tune.layers is {tuned}, but {encoder.model} has {depth}. "
            f"Choose from 0 to {depth}, or all."
        )
    return revision, depth - tuned, tuned


def _pooling(settings: Settings, tuned: int) -> Literal["own", "mean", "tokens"]:
    """By default a frozen model is pooled, unless a content encoder may want its tokens."""
    asked = settings.encoder.pooling
    if settings.encoder.model is None:
        return "tokens"
    if asked == "auto":
        targets = [learner.model.content_encoder["_target_"] for learner in settings.learners.values()]
        averaged = all(name.startswith("once.encoders.") and name != ATTENTION_FUSION for name in targets)
        return "own" if averaged and not tuned else "tokens"
    if tuned and asked != "tokens":
        raise OnceError(
            f"params.yaml: overrides.encoder.pooling: {asked} is for a frozen encoder. Set tune.layers to 0."
        )
    return asked
