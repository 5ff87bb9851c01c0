"""Check the settings against the files and models that they name, and split them by stage."""

from pathlib import Path
from typing import Any

from once.config import plans
from once.config.base import Section
from once.config.settings import Settings
from once.dire.architecture import Architecture
from once.errors import OnceError
from once.steps.ingest_plan import ingest_plan, shown_dataset
from once.steps.keys import stage_keys
from once.steps.model_plans import model_plans
from once.steps.task_plans import task_plans
from once.storage import hub
from once.storage.hashing import digest, file_digest
from once.storage.home import remembered_digest
from once.storage.locations import locate, locate_model

PAGES = sorted(Path(__file__).parents[1].glob("report/pages/*"))


def make_plans(settings: Settings) -> dict[str, Section]:
    """Each stage's typed plan: the settings that shape its output, with hashes in place of locations."""
    dataset = settings.dataset
    revision, frozen, tuned = _split_encoder(settings)
    tokenize = plans.TokenizePlan(
        revision=revision,
        domain=dataset.domain,
        fields=settings.fields,
        concator=settings.concator,
        glove=_identify_glove(settings.encoder.glove),
    )
    cache = plans.CachePlan(revision=revision, frozen_layers=frozen, dtype=settings.encoder.cache_dtype)
    return {
        "ingest": ingest_plan(settings),
        **task_plans(settings),
        "replies": plans.RepliesPlan(),
        "tokenize": tokenize,
        "tokenize_synthetic": tokenize,
        "cache": cache,
        "cache_synthetic": cache,
        **model_plans(settings, tokenize, cache, tuned),
        "report": plans.ReportPlan(
            settings=_without_paths(settings), template=digest([file_digest(path) for path in PAGES])
        ),
    }


def plan_files(settings: Settings, root: Path = Path()) -> dict[str, dict[str, Any]]:
    """Each stage's settings, and the fingerprint of its code. `root` is the workspace, with any plug-ins."""
    return stage_keys(make_plans(settings), root)


def _without_paths(settings: Settings) -> dict[str, Any]:
    hidden = {"llm": {"source", "batch", "price", "budget_usd"}, "encoder": {"depth"}}
    tree = settings.model_dump(mode="json", exclude=hidden)
    tree["dataset"] = shown_dataset(settings)
    tree["encoder"]["glove"] = bool(settings.encoder.glove)
    for section in (tree["encoder"], tree["llm"]):
        if section.get("model") and section.get("backend") != "openai" and locate(section["model"]).is_dir():
            section["model"] = "a folder"
    return tree


def _identify_glove(name: str | None) -> str | None:
    if name and not locate(name).is_file():
        raise OnceError(f"params.yaml: overrides.encoder.glove: {name} is not a file.")
    return name and remembered_digest(locate(name))


def _split_encoder(settings: Settings) -> tuple[str | None, int, int]:
    """The encoder's revision, and how many of its layers are frozen and tuned."""
    if settings.encoder.model is None:
        return None, 0, 0
    revision = settings.encoder.revision
    depth = settings.encoder.depth
    layers = settings.tune.layers
    if revision is None or depth is None:
        revision, architecture = _inspect(settings.encoder.model, revision)
        depth = architecture.depth
    tuned = depth if layers == "all" else layers
    if tuned > depth:
        raise OnceError(
            f"params.yaml: tune.layers is {tuned}, but {settings.encoder.model} has {depth}. "
            f"Choose from 0 to {depth}, or all."
        )
    return revision, depth - tuned, tuned


def _inspect(model: str, revision: str | None) -> tuple[str, Architecture]:
    pinned, folder = hub.pin(locate_model(model), revision)
    return pinned, Architecture.read(folder)
