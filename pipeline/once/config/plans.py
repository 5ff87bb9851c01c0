"""What each stage needs to know. A plan holds no path, so it is the same in every folder."""

from typing import Any

from once.config.base import Section
from once.config.settings import Concator


class RepliesPlan(Section):
    pass


class TokenizePlan(Section):
    revision: str | None  # None: words
    domain: str
    fields: dict[str, int]
    concator: Concator
    glove: str | None  # the hash of that file


class CachePlan(Section):
    revision: str | None
    frozen_layers: int
    dtype: str

    @property
    def exact(self) -> bool:
        """Whether to compute in float32 whatever the hardware has."""
        return self.dtype == "float32"


class ReportPlan(Section):
    settings: dict[str, Any]  # all of them, with no path
    template: str  # the hash of the page's source
