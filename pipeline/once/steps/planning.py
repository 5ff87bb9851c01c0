"""Check the settings against the files and models that they name, and split them by stage."""

from pathlib import Path
from typing import Any

from once.config import plans
from once.config.base import Section
from once.config.settings import Settings
from once.steps.encoder_plans import encoder_plans
from once.steps.ingest_plan import ingest_plan, shown_dataset
from once.steps.keys import stage_keys
from once.steps.model_plans import model_plans
from once.steps.task_plans import task_plans
from once.storage.hashing import digest, file_digest
from once.storage.locations import locate

PAGES = sorted(Path(__file__).parents[1].glob("report/pages/*"))


def make_plans(settings: Settings) -> dict[str, Section]:
    """Each stage's typed plan: the settings that shape its output, with hashes in place of locations."""
    tokenize, cache, tuned = encoder_plans(settings)
    as_text = any(learner.recipe.text_evidence for learner in settings.learners.values())
    return {
        "ingest": ingest_plan(settings),
        **task_plans(settings),
        "replies": plans.RepliesPlan(),
        "tokenize": tokenize,
        "tokenize_synthetic": plans.SyntheticPlan(
            **dict(tokenize), terms=settings.augment.profiles and as_text
        ),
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
    tree["encoder"] |= {"glove": bool(settings.encoder.glove), "vectors": bool(settings.encoder.vectors)}
    for section in (tree["encoder"], tree["llm"]):
        if section.get("model") and section.get("backend") != "openai" and locate(section["model"]).is_dir():
            section["model"] = "a folder"
    return tree
