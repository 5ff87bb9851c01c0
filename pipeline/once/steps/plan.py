"""The `plan` stage: check the workspace and its params, and write one plan file for each stage."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path

from once.config.params import read_params, resolve
from once.config.settings import Settings
from once.errors import OnceError
from once.genre.ledger import start_run
from once.steps.kept_states import keep_states
from once.steps.planning import plan_files
from once.storage import hub
from once.storage.disk import write_json
from once.storage.locations import locate_model
from once.workspace.paths import Workspace
from once.workspace.repository import keep_out_of_git, would_be_added
from once.workspace.upgrade import check_layout

logger = logging.getLogger(__name__)

# user@host, user:password@host, or a query such as ?token=
URL_WITH_SECRET = re.compile(r"\w://([^/\s]*@|[^/\s]*:\S*@|\S*\?)")


def plan(workspace: Workspace) -> None:
    """Plan a `dvc repro`. The user's hub models are pinned, and their raw files kept out of git."""
    settings = checked_settings(workspace)
    write_plans(workspace, settings)
    start_run(workspace)
    keep_states(workspace)
    _protect_raw_files(workspace, settings)


def checked_settings(workspace: Workspace) -> Settings:
    """The settings of a workspace that is fit to run, whose hub models are then pinned."""
    check_layout(workspace)
    settings = read_settings(workspace)
    for name, revision in hub_models(settings):
        hub.lock(locate_model(name), revision)
    return settings


def write_plans(workspace: Workspace, settings: Settings) -> None:
    """Write each stage's plan file."""
    files = plan_files(settings, workspace.root)
    with workspace.output("plan") as folder:
        for stage, content in files.items():
            write_json(folder / workspace.plan_file(stage).name, content)


def read_settings(workspace: Workspace) -> Settings:
    """The workspace's settings. A secret is refused, since DVC copies all of params.yaml into dvc.lock."""
    params = read_params(workspace.params)
    if URL_WITH_SECRET.search(str(params)):
        raise OnceError(
            "params.yaml has a URL with a login or a query, whose secret would reach git and dvc.lock. "
            "Take it out of the URL. A login goes in ~/.netrc: machine HOST login USER password PASSWORD"
        )
    return resolve(params, workspace.root)


def hub_models(settings: Settings) -> Iterator[tuple[str, str | None]]:
    """The name and the requested revision of each pretrained model that a run uses."""
    if settings.encoder.model:
        yield settings.encoder.model, settings.encoder.revision
    if settings.llm.backend == "local" and settings.augment.tasks:
        yield settings.llm.model, settings.llm.revision


def _protect_raw_files(workspace: Workspace, settings: Settings) -> None:
    root = workspace.root.resolve()
    for path in settings.dataset.files().values():
        if isinstance(path, Path) and path.resolve().is_relative_to(root) and would_be_added(path):
            keep_out_of_git(path)
            logger.info("git now ignores the raw file %s. To share it: dvc add, or git add --force.", path)
