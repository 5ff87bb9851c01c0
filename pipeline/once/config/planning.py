"""Check the settings against the files and models that they name, and split them by stage."""

from pathlib import Path
from typing import Any

from once import hub
from once.config import plans
from once.config.base import Section
from once.config.fingerprint import fingerprint
from once.config.settings import Settings
from once.data import release_files
from once.data.download import identify
from once.data.sources import raw_files
from once.dire.architecture import Architecture
from once.errors import OnceError
from once.hashing import digest, file_digest
from once.home import remembered_digest
from once.paths import locate, locate_model

PAGES = sorted(Path(__file__).parents[1].glob("report/pages/*"))


def make_plans(settings: Settings) -> dict[str, Section]:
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
    train = plans.TrainPlan(
        revision=revision,
        tuned_layers=tuned,
        lora=settings.tune.lora and tuned > 0,
        text=tokenize,
        cache=cache,
        profiles="up" in settings.augment.tasks,
        model=settings.model,
        recipe=settings.recipe,
        epochs=settings.train.epochs,
        seeds=settings.train.seeds,
    )
    shaping = _file_names(dataset.model_dump(exclude={"source", "release", "domain", "fields"}))
    shaping |= {"history": dataset.kept_clicks, "own_fields": dataset.own_fields}
    return {
        "ingest": plans.IngestPlan(dataset=shaping, files=identify(raw_files(dataset))),
        **_task_plans(settings),
        "replies": plans.RepliesPlan(),
        "tokenize": tokenize,
        "tokenize_synthetic": tokenize,
        "cache": cache,
        "cache_synthetic": cache,
        "train": train,
        "evaluate": plans.EvaluatePlan(protocol=dataset.protocol),
        "baselines": plans.BaselinesPlan(cache=cache, tuned_layers=tuned),
        "report": plans.ReportPlan(
            settings=_without_paths(settings), template=digest([file_digest(path) for path in PAGES])
        ),
    }


def plan_files(settings: Settings) -> dict[str, dict[str, Any]]:
    """Each stage's settings, and the fingerprint of its code."""
    return {
        stage: {"settings": plan.model_dump(mode="json"), "code": fingerprint(f"once_stages.{stage}")}
        for stage, plan in make_plans(settings).items()
    }


def _without_paths(settings: Settings) -> dict[str, Any]:
    hidden = {"dataset": {"source", "release"}, "llm": {"source", "batch", "price"}, "encoder": {"depth"}}
    tree = settings.model_dump(mode="json", exclude=hidden)
    tree["dataset"] = _file_names(tree["dataset"]) | {
        "history": settings.dataset.kept_clicks,
        "fields": settings.fields,
    }
    tree["encoder"]["glove"] = bool(settings.encoder.glove)
    for section in (tree["encoder"], tree["llm"]):
        if section.get("model") and section.get("backend") != "openai" and locate(section["model"]).is_dir():
            section["model"] = "a folder"
    return tree


def _file_names(dataset: dict[str, Any]) -> dict[str, Any]:
    return dataset | {key: Path(dataset[key]).name for key in ("items", "interactions") if dataset.get(key)}


def _task_plans(settings: Settings) -> dict[str, plans.TaskPlan]:
    augment, asked = settings.augment, settings.augment.tasks
    chained = "up_cg" in asked and augment.generated > 0
    on = {
        "summarize": "cs" in asked,
        # The released chain already holds what its profiles added.
        "profile": "up" in asked or (chained and settings.llm.backend != "release"),
        "generate": "cg" in asked and augment.generated > 0,
        "chain": chained,
    }
    counts = {task: augment.generated if task in ("generate", "chain") else 1 for task in on}
    return {
        task: plans.TaskPlan(
            task=task,
            llm=_identify_llm(settings, task, counts[task]) if on[task] else None,
            domain=settings.dataset.domain,
            new_users_only=task != "profile" or "up" not in asked,
            count=counts[task],
            attempts=augment.attempts,
            max_failed=augment.max_failed,
        )
        for task in on
    }


def _identify_llm(settings: Settings, task: str, count: int) -> dict[str, object]:
    """The settings that shape a task's replies, with content in place of any location."""
    llm, domain = settings.llm, settings.dataset.domain
    if llm.backend == "release":
        names = release_files.file_names(domain, task, count)
        return {"backend": llm.backend, "files": identify(release_files.find(llm.source, domain, names))}
    if llm.backend == "openai":
        return llm.model_dump(exclude={"batch", "price"})
    revision, architecture = _inspect(llm.model, llm.revision)
    if not architecture.family.causal:
        raise OnceError(f"params.yaml: llm.model {llm.model} cannot write text. Choose an instruct model.")
    return llm.model_dump(exclude={"model"}) | {"revision": revision}


def _identify_glove(name: str | None) -> str | None:
    if name and not locate(name).is_file():
        raise OnceError(f"params.yaml: overrides.encoder.glove: {name} is not a file.")
    return name and remembered_digest(locate(name))


def _split_encoder(settings: Settings) -> tuple[str | None, int, int]:
    """The encoder's revision, and how many of its layers are frozen and tuned."""
    if settings.encoder.model is None:
        return None, 0, 0
    revision, depth, layers = settings.encoder.revision, settings.encoder.depth, settings.tune.layers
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
