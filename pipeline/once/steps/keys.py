"""Each stage's key: the content of its plan file, which DVC compares to decide what runs again."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from once.config.base import Section
from once.config.fingerprint import SourceCode, targets_in
from once.config.plans import CachePlan
from once.dire.version import STATES_VERSION


def stage_keys(plans: Mapping[str, Section], root: Path) -> dict[str, dict[str, Any]]:
    """Each stage's `settings`, and under `code` a fingerprint of its code and of the parts that they name.

    `root` is the workspace, which may hold plug-ins. Hidden states are too costly to key by code: they have
    a version instead.
    """
    source = SourceCode(root)
    keys = {}
    for stage, plan in plans.items():
        settings = plan.model_dump(mode="json", by_alias=True)
        if isinstance(plan, CachePlan):
            code = f"states version {STATES_VERSION}"
        else:
            code = source.fingerprint([f"once_stages.{stage}", *targets_in(settings)])
        keys[stage] = {"settings": settings, "code": code}
    return keys
