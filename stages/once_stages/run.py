"""What the stages of one `dvc repro` share on this machine, outside DVC's outputs. `plan` starts a run."""

import json
from pathlib import Path

from once.config.planning import make_plans
from once.config.settings import Settings
from once.disk import atomic
from once.errors import OnceError
from once.hashing import digest
from once.home import home
from once_stages.files import plan_file


def start_run(settings: Settings) -> None:
    ledger().unlink(missing_ok=True)
    with atomic(_file("settings")) as scratch:
        scratch.write_bytes(settings.model_dump_json().encode())


def ledger() -> Path:
    """What the run has spent."""
    return _file("spent")


def planned_settings(stage: str) -> Settings:
    """The settings as `plan` read them, so that params.yaml may be edited during a run.

    Plans leave out what differs between teammates, such as paths. It is here, and must fit the stage's plan.
    """
    if _file("settings").exists():
        settings = Settings.model_validate_json(_file("settings").read_bytes())
        planned = json.loads(plan_file(stage).read_bytes())["settings"]
        if make_plans(settings)[stage].model_dump(mode="json") == planned:
            return settings
    raise OnceError(f"The plan of {stage} is out of date, or was not made here. Run `dvc repro {stage}`.")


def _file(name: str) -> Path:
    return home("runs") / f"{digest(str(Path.cwd()))}.{name}"
