"""Everything about the run → one HTML page, and the same facts as JSON for a grid's report."""

from once.steps.report import report
from once.workspace.paths import Workspace


def main(workspace: Workspace) -> None:
    report(workspace)
