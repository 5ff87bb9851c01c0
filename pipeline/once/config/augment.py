"""The settings under `augment`: which tasks run, and which item fields they write."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from once.config.base import Count, Natural, Section, Text
from once.config.datasets import RESERVED_FIELDS, Dataset
from once.config.task_files import STAGE_TASKS, SUMMARY, TaskFile, built_in_task, read_rewording, read_task
from once.data.schema import TEXT_FIELDS
from once.errors import OnceError
from once.storage.locations import locate

TASKS = tuple(STAGE_TASKS.values())
ALIASES = {"none": [], "all": ["cs", "up_cg"]}
SPARE_SUMMARY = "llm_summary"  # for users who have a column called summary


class Augment(Section):
    """Which GENRE tasks run, and how many bad replies they bear."""

    tasks: list[str]  # the names of the built-in ones, then of the workspace's
    prompts: dict[str, str]  # for each reworded task, its file's name
    summary_field: Text
    generated: Natural
    attempts: Count
    max_failed: Annotated[float, Field(ge=0, le=1)]
    files: dict[str, TaskFile] = Field(exclude=True)  # of the four built-in tasks, and of the added ones
    paper_recipe: bool = Field(exclude=True)
    guessed_noun: bool = Field(exclude=True)  # whether params.yaml has `domain: auto`

    @property
    def added(self) -> list[str]:
        return [name for name in self.tasks if name not in TASKS]

    @property
    def profiles(self) -> bool:
        """Whether the model reads profiles."""
        return any(self.files[name].into == "profile" for name in self.tasks)

    def summary_column(self, dataset: Dataset) -> str:
        """Where `cs` writes. Only the paper's recipe replaces anything: a news item's title."""
        if self.summary_field != "auto":
            return self.summary_field
        if dataset.domain == "news" and self.paper_recipe:
            return "title"
        if dataset.domain != "news" and dataset.has_paper_protocol():
            return "description"  # of which the paper's books have none
        return SPARE_SUMMARY if SUMMARY in dataset.own_fields else SUMMARY

    def written_fields(self, dataset: Dataset) -> dict[str, int]:
        """The item fields that tasks write, each with its token limit."""
        own = {*RESERVED_FIELDS, *TEXT_FIELDS, *dataset.default_fields(), *dataset.own_fields}
        written: dict[str, int] = {}
        for name in self.tasks:
            task = self.files[name].for_noun(dataset.domain)
            for key, column in task.columns.items() if task.into == "fields" else ():
                is_summary = (name, column) == ("cs", SUMMARY)
                field = self.summary_column(dataset) if is_summary else column
                if field in written or field in (RESERVED_FIELDS if is_summary else own):
                    raise ValueError(
                        f"the task {name} would overwrite each item's {field}. Give that field another name "
                        f"in the task's file, as in rename: {{{key}: llm_{field}}}"
                    )
                written[field] = dataset.token_limits([field])[field] if field in own else task.field_tokens
        return written


def augment_tree(words: str, section: Mapping[str, Any], root: Path) -> dict[str, Any]:
    """The content of `Augment` that names tasks, from `augment` and its section of `overrides`."""
    listed = section["tasks"] if isinstance(section["tasks"], list) else [section["tasks"]]
    entries = [str(entry) for entry in listed if entry is not None]
    asked = _built_in_names([*words.split("+"), *(entry for entry in entries if not Path(entry).suffix)])
    prompts = {name: _find(str(file), root) for name, file in section["prompts"].items() if file is not None}
    files = {
        name: read_rewording(prompts[name], name) if name in prompts else built_in_task(name)
        for name in TASKS
    }
    for path in (_find(entry, root) for entry in entries if Path(entry).suffix):
        if path.stem in (*files, *STAGE_TASKS, *ALIASES, "total"):
            raise OnceError(
                f"params.yaml: overrides.augment.tasks: a task is named after its file, and the name of "
                f"{path} is taken. Rename it. To reword a built-in task, use overrides.augment.prompts."
            )
        files[path.stem] = read_task(path)
        asked.append(path.stem)
    return {"tasks": asked, "prompts": {name: path.name for name, path in prompts.items()}, "files": files}


def _built_in_names(words: list[str]) -> list[str]:
    words = [word.strip() for word in words]
    if unknown := [word for word in words if word not in (*TASKS, *ALIASES)]:
        raise OnceError(
            f"params.yaml: augment: {unknown[0]!r} is not one of: {', '.join((*TASKS, *ALIASES))}, "
            "or several joined with +. For a task of your own, name its .yaml file in "
            "overrides.augment.tasks."
        )
    asked = {task for word in words for task in ALIASES.get(word, [word])}
    return [task for task in TASKS if task in asked]


def _find(name: str, root: Path) -> Path:
    """An experiment reads its own copy of a file that git tracks, and the workspace's of any other."""
    return root / name if (root / name).exists() else locate(name)
