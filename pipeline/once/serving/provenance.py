"""What an export records of its training, so that it can be updated without the workspace."""

from typing import Any

from once.config.base import Section


class Learning(Section):
    """The recipe's settings with which an update takes its gradient steps."""

    lr: float
    negatives: int


class Provenance(Section):
    """How a model's data was read and learnt from, and what updates have changed since."""

    rules: dict[str, Any] | None = None  # by which a user's own tables were read
    learning: Learning | None = None  # None if the objective needs more than the log
    written_fields: list[str] | None = None  # of the items, by an LLM; None if that was not recorded
    summarizer: dict[str, Any] | None = None  # how to ask for those fields again
    added_events: int = 0
    added_items: int = 0
    erased_users: int = 0
