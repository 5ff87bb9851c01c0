"""params.yaml → one small file for each stage, with its settings and a fingerprint of its code."""

from once.config.params import load_settings
from once.steps.planning import plan_files
from once.steps.run import start_run
from once.storage.disk import write_json
from once.workspace.paths import Workspace, output, plan_file


def main(workspace: Workspace) -> None:
    settings = load_settings()
    files = plan_files(settings)
    start_run(settings)
    with output("plan") as folder:
        for stage, content in files.items():
            write_json(folder / plan_file(stage).name, content)
