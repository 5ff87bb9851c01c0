"""The plans of the GENRE stages."""

from once.config.datasets import Dataset
from once.config.llm import TaskPlan
from once.config.settings import Settings
from once.config.task_files import STAGE_TASKS, SUMMARY, TaskFile, built_in_task
from once.data import release_files
from once.data.files.download import identify
from once.data.sets.own_tables.finding import ITEM_TABLES
from once.dire.architecture import Architecture
from once.errors import OnceError
from once.storage import hub
from once.storage.locations import locate_model


def task_plans(settings: Settings) -> dict[str, TaskPlan]:
    """For each GENRE stage, the plan of its built-in task, which holds those of the added ones."""
    augment = settings.augment
    on = [name for name in augment.tasks if augment.generated or augment.files[name].into != "history"]
    if settings.llm.backend == "release":  # whose chain already holds what its profiles added
        _require_released(settings, on)
    elif "up" not in on and any(augment.files[name].stage == "chain" for name in on):
        on.append("up")

    def plan(name: str, label: str, added: list[TaskPlan]) -> TaskPlan:
        file = augment.files[name]
        count = augment.generated if file.into == "history" else 1
        summarizes = name == "cs" and name in on
        return TaskPlan(
            task=label,
            file=file,
            llm=_identify_llm(settings, file.stage, count) if name in on else None,
            domain=settings.dataset.domain,
            other_nouns=_other_nouns(settings.dataset) if augment.guessed_noun else [],
            summary_field=augment.summary_column(settings.dataset) if summarizes else SUMMARY,
            new_users_only=file.about != "users" or name not in augment.tasks,
            count=count,
            attempts=augment.attempts,
            max_failed=augment.max_failed,
            added=added,
        )

    added = [plan(name, name, []) for name in augment.added if name in on]
    return {
        stage: plan(name, stage, [each for each in added if each.file.stage == stage])
        for stage, name in STAGE_TASKS.items()
    }


def _require_released(settings: Settings, on: list[str]) -> None:
    def asked(file: TaskFile) -> dict[str, object]:
        return file.model_dump(exclude={"field_tokens"})

    files = settings.augment.files
    added = settings.augment.added
    if own := [name for name in on if name in added or asked(files[name]) != asked(built_in_task(name))]:
        raise OnceError(
            f"params.yaml: llm: release has replies only to the paper's own prompts, and {own[0]} has one of "
            "yours. Choose llm: local or openai."
        )


def _other_nouns(dataset: Dataset) -> list[str]:
    """What `domain: auto` would be if the items file had another name."""
    return sorted(set(ITEM_TABLES.values()) - {dataset.domain}) if dataset.reader == "tables" else []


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
