"""params.yaml → one small file for each stage, with its settings and a fingerprint of its code."""

from once.config.params import load_settings
from once.config.planning import plan_files
from once.layout import output, plan_file, write_json
from once_stages.run import start_run


def main() -> None:
    settings = load_settings()
    files = plan_files(settings)
    start_run(settings)
    with output("plan") as folder:
        for stage, content in files.items():
            write_json(folder / plan_file(stage).name, content)
