"""Where the language model of a stage's plan is. A plan holds its revision, and params.yaml its location."""

from pathlib import Path

from once.config.params import load_settings
from once.errors import OnceError
from once.storage import hub
from once.storage.locations import locate_model
from once.workspace.paths import Workspace


def encoder_folder(workspace: Workspace, revision: str, files: list[str] = hub.ALL_FILES) -> Path:
    """The folder of the encoder with this revision. Its `files` are downloaded if need be."""
    encoder = load_settings(workspace.params).encoder
    name = encoder.model and locate_model(encoder.model)
    if not name or hub.pin(name, encoder.revision)[0] != revision:
        raise OnceError("The encoder in params.yaml has changed since the plan was made. Run `dvc repro`.")
    return hub.fetch(name, revision, files)
