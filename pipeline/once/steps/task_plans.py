"""The plans of the GENRE stages."""

from once.config.llm import TaskPlan
from once.config.settings import Settings
from once.data import release_files
from once.data.files.download import identify
from once.dire.architecture import Architecture
from once.errors import OnceError
from once.storage import hub
from once.storage.locations import locate_model


def task_plans(settings: Settings) -> dict[str, TaskPlan]:
    augment = settings.augment
    asked = augment.tasks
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
        task: TaskPlan(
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
    llm = settings.llm
    domain = settings.dataset.domain
    if llm.backend == "release":
        names = release_files.file_names(domain, task, count)
        return {"backend": llm.backend, "files": identify(release_files.find(llm.source, domain, names))}
    if llm.backend == "openai":
        return llm.model_dump(exclude={"batch", "price", "budget_usd"})
    revision, folder = hub.pin(locate_model(llm.model), llm.revision)
    if not Architecture.read(folder).family.rotary:
        raise OnceError(f"params.yaml: llm.model {llm.model} cannot write text. Choose an instruct model.")
    return llm.model_dump(exclude={"model"}) | {"revision": revision}
