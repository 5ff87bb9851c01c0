"""params.yaml → one small file for each stage, with its settings and a fingerprint of its code."""

from once.config.fingerprint import fingerprint
from once.config.params import load_settings
from once.config.planning import make_plans
from once_stages.files import output, plan_file, write_json
from once_stages.run import start_run


def main() -> None:
    settings = load_settings()
    plans = make_plans(settings)
    start_run(settings)
    output("plan")
    for stage, plan in plans.items():
        content = {"settings": plan.model_dump(mode="json"), "code": fingerprint(f"once_stages.{stage}")}
        write_json(plan_file(stage), content)
