"""A GENRE task as one YAML file. docs/tasks.md explains every key."""

import re
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, JsonValue, ValidationError, WrapValidator, model_validator
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from once.config.base import Count, Natural, Section, Text
from once.data.schema import TEXT_FIELDS
from once.errors import OnceError

BUILT_IN = Path(__file__).with_name("presets") / "tasks"
# Each GENRE stage, and the name of its built-in task.
STAGE_TASKS = {"summarize": "cs", "profile": "up", "generate": "cg", "chain": "up_cg"}
SUBJECTS = {"fields": ("items",), "profile": ("users", "new_users"), "history": ("new_users",)}
NOUN = "{noun}"  # the only placeholder: the data never enters the prompt, but follows it as JSON
PLACEHOLDER = re.compile(r"\{\s*\w+\s*\}")
OWN_FIELDS = "own_fields"  # in `given`: every column of the items beyond TEXT_FIELDS
SUMMARY = "summary"


class OneOf(Section):
    """A reply's field that holds one of these options."""

    one_of: Annotated[list[Text], Field(min_length=2)]


class TermList(Section):
    """A reply's field that lists up to so many terms."""

    terms: Count
    at_least: Natural = 1

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.at_least > self.terms:
            raise ValueError("at_least is more than terms")
        return self


def _name_the_kinds(value: object, validate: Any) -> Any:
    try:
        return validate(value)
    except ValidationError:
        raise ValueError(
            f"{value!r} is not one of: text, sentence, history_category, {{one_of: [two or more texts]}}, "
            "{terms: 5}, {terms: 5, at_least: 0}"
        ) from None


ReplyField = Annotated[
    Literal["text", "sentence", "history_category"] | OneOf | TermList, WrapValidator(_name_the_kinds)
]


class Example(Section):
    """A row's data, and a good reply to it."""

    given: JsonValue
    reply: dict[str, JsonValue]


class TaskFile(Section):
    """A GENRE task: whom it is about, its prompt, its reply's schema, examples, and where the result goes."""

    about: Literal["items", "users", "new_users"]
    given: Text | Annotated[list[Text], Field(min_length=1)]
    prompt: Text
    reply: Annotated[dict[Text, ReplyField], Field(min_length=1)]
    examples: list[Example] = Field(default_factory=list)
    local_examples: list[Example] = Field(default_factory=list)  # that only `llm: local` is shown
    into: Literal["fields", "profile", "history"]
    rename: dict[Text, Text] = Field(default_factory=dict)  # from a reply's key to its column
    field_tokens: Count = 50  # how much of each new item field the content encoder reads
    max_tokens: Count = 200
    temperature: Annotated[float, Field(ge=0, le=2)] = 0.2
    most_alike: Annotated[float, Field(gt=0, le=1)] = 0.9  # the share of rows that may have one answer
    when: dict[Text, dict[str, JsonValue]] = Field(default_factory=dict)  # other values, for some nouns

    def for_noun(self, noun: str) -> "TaskFile":
        """The task as it is worded for this kind of item."""
        if noun not in self.when:
            return self
        return TaskFile.model_validate(self.model_dump(exclude={"when"}) | self.when[noun])

    @property
    def given_names(self) -> list[str]:
        return [self.given] if isinstance(self.given, str) else self.given

    @property
    def columns(self) -> dict[str, str]:
        """Where each of the reply's keys goes."""
        return {key: self.rename.get(key, key) for key in self.reply}

    @property
    def stage(self) -> str:
        """The stage that runs the task."""
        if self.into == "history":
            return "chain" if "interests" in self.given_names else "generate"
        return "summarize" if self.into == "fields" else "profile"

    @model_validator(mode="after")
    def _can_be_asked(self) -> Self:
        if found := next((name for name in PLACEHOLDER.findall(self.prompt) if name != NOUN), None):
            raise ValueError(
                f"the prompt holds {found}, but may hold no placeholder but {NOUN}. What `given` names is "
                "sent after the prompt, as JSON"
            )
        if self.into != "history" and "interests" in self.given_names:
            raise ValueError("given: interests is for a task with into: history")
        if self.about == "items" and "history_category" in self.reply.values():
            raise ValueError("history_category is for a task about users")
        for example in [*self.examples, *self.local_examples]:
            if unknown := example.reply.keys() - self.reply.keys():
                raise ValueError(f"an example replies with {min(unknown)}, which is not a key of reply")
        for noun, values in self.when.items():
            if fixed := values.keys() & {"about", "given", "into", "when"}:
                raise ValueError(f"when.{noun} cannot change {min(fixed)}")
            self.for_noun(noun)
        return self

    @model_validator(mode="after")
    def _reaches_the_model(self) -> Self:
        columns = set(self.columns.values())
        if self.about not in SUBJECTS[self.into]:
            raise ValueError(f"into: {self.into} needs about: {' or '.join(SUBJECTS[self.into])}")
        if len(columns) < len(self.reply):
            raise ValueError("rename gives two of the reply's keys one name")
        if self.into == "history" and not {"title"} <= columns <= set(TEXT_FIELDS):
            raise ValueError(
                f"a generated item has a title, and no field but {', '.join(TEXT_FIELDS)}. Use those as the "
                "reply's keys, or map yours to them, as in rename: {titre: title}"
            )
        return self


@cache
def built_in_task(name: str) -> TaskFile:
    """The task `cs`, `up`, `cg` or `up_cg`."""
    return read_task(BUILT_IN / f"{name}.yaml")


def read_task(path: Path) -> TaskFile:
    return _validated(_read(path), path)


def read_rewording(path: Path, name: str) -> TaskFile:
    """The built-in task `name`, with each key that the file gives in place of its own, for every noun."""
    task = built_in_task(name)
    own = _read(path)
    # The built-in examples answer the built-in prompt, and would pull a small model back to its language.
    replaced = {*own, "local_examples"} if own.keys() & {"prompt", "given", "reply", "examples"} else {*own}
    when = {
        noun: {key: value for key, value in values.items() if key not in replaced}
        for noun, values in task.when.items()
    }
    reworded = _validated(task.model_dump(exclude=replaced) | {"when": when} | own, path)
    if (reworded.about, reworded.stage) != (task.about, task.stage):
        raise OnceError(
            f"{path} cannot change whom {name} is about, where its result goes or whether it is given "
            "interests. Name it in overrides.augment.tasks, as a task of its own."
        )
    return reworded


def _read(path: Path) -> dict[str, Any]:
    try:
        # YAML 1.2, in which `no` is text. Unlike in params.yaml, so is `${this}`.
        content = YAML(typ="safe").load(path.read_bytes())
    except (OSError, YAMLError, ValueError, RecursionError) as error:
        raise OnceError(f"The task file {path} cannot be read: {error}") from error
    if not isinstance(content, dict):
        raise OnceError(f"{path} must be a mapping with keys among: {', '.join(TaskFile.model_fields)}.")
    return content


def _validated(content: dict[str, Any], path: Path) -> TaskFile:
    try:
        return TaskFile.model_validate(content)
    except ValidationError as error:
        detail = error.errors()[0]
        where = ".".join(map(str, detail["loc"]))
        if detail["type"] == "value_error":
            fault = f"{where}{where and ': '}{detail['ctx']['error']}"
        elif detail["type"] == "extra_forbidden" and len(detail["loc"]) == 1:
            fault = f"{where} is not one of: {', '.join(TaskFile.model_fields)}"
        else:
            fault = f"{where}: {detail['msg']}"
        raise OnceError(f"{path}: {fault}.") from error
