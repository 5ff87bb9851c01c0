"""The stages, their order and what each reads, as the template of dvc.yaml has them."""

from functools import cache
from pathlib import Path

import yaml

STAGES = Path(__file__).with_name("template") / "stages.yaml"


@cache
def parents() -> dict[str, set[str]]:
    """For each stage, in the order in which they run, the stages whose folders it reads, but for `plan`."""
    stages = yaml.load(STAGES.read_bytes(), yaml.CSafeLoader)["stages"]
    return {
        name: {part for dep in stage.get("deps", []) for part in Path(dep).parts[1:2]} - {"plan"}
        for name, stage in stages.items()
    }


def lineage(stage: str) -> list[str]:
    """Every stage that this one needs, but for `plan`, and then the stage itself, in an order to run them."""
    needed = {stage}.union(*map(lineage, parents()[stage]))
    return [name for name in parents() if name in needed]
