"""What the stages of one `dvc repro` share on this machine, outside DVC's outputs. `plan` starts a run."""

import os
from pathlib import Path

from once.config.settings import Settings
from once.errors import OnceError
from once.steps.planning import make_plans
from once.storage import hub
from once.storage.disk import atomic, read_json
from once.storage.hashing import digest
from once.storage.home import home
from once.storage.locations import locate_model
from once.workspace.paths import LEDGER, plan_file


def keep_settings(settings: Settings) -> None:
    _file("spent").unlink(missing_ok=True)
    with atomic(_file("settings")) as scratch:
        scratch.write_bytes(settings.model_dump_json().encode())


def is_first_rank() -> bool:
    return os.environ.get("RANK", "0") == "0"


def ledger() -> Path:
    """What the run has spent. The cells of a grid have one between them."""
    return Path(os.environ.get(LEDGER) or _file("spent"))


def planned_settings(stage: str) -> Settings:
    """The settings as `plan` read them, so that params.yaml may be edited during a run.

    Plans leave out what differs between teammates, such as paths. It is here, and must fit the stage's plan.
    """
    if _file("settings").exists():
        settings = Settings.model_validate_json(_file("settings").read_bytes())
        planned = read_json(plan_file(stage))["settings"]
        if make_plans(settings)[stage].model_dump(mode="json") == planned:
            return settings
    raise OnceError(f"The plan of {stage} is out of date, or was not made here. Run `dvc repro {stage}`.")


def encoder_folder(stage: str, revision: str | None) -> Path:
    """Where the planned language model is. It is downloaded if need be."""
    return hub.fetch(locate_model(str(planned_settings(stage).encoder.model)), revision)


def _file(name: str) -> Path:
    return home("runs") / f"{digest(str(Path.cwd()))}.{name}"
