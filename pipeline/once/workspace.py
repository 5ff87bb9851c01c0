"""A workspace: a git and DVC repository with dvc.yaml and params.yaml, run by the installed package."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from once.errors import OnceError

TEMPLATE = Path(__file__).with_name("template")
# Each file of the template, and its place in a workspace. Under its own name, DVC would act on it here.
FILES = {
    "stages.yaml": "dvc.yaml",
    "params.yaml": "params.yaml",
    "dvcignore": ".dvcignore",
    "dvc-config": ".dvc/config",
    "dvc-gitignore": ".dvc/.gitignore",
    "data-gitignore": "data/.gitignore",
}


def create(folder: Path) -> None:
    """Other files in `folder` are neither changed nor committed."""
    if not shutil.which("git"):
        raise OnceError("DVC needs git, which is not on the PATH. Install git and run this again.")
    if taken := [name for name in FILES.values() if (folder / name).exists()]:
        raise OnceError(f"{folder} already has {', '.join(taken)}. Choose another folder.")
    for source, name in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(TEMPLATE / source, folder / name)

    def git(*arguments: str, check: bool = True) -> bool:
        result = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, text=True, check=False)
        if check and result.returncode:
            raise OnceError(f"git failed in {folder}: {result.stderr.strip()}")
        return result.returncode == 0

    git("init")
    git("add", "--force", *FILES.values())
    known = git("var", "GIT_COMMITTER_IDENT", check=False)
    author = [] if known else ["-c", "user.name=once", "-c", "user.email=once@localhost"]
    git(*author, "commit", "--message", "Start a once workspace", "--", *FILES.values())


def run_module(*arguments: str, quiet: bool = False) -> None:
    """Run a module of this environment in the workspace, whether or not the environment is active."""
    if not (Path("dvc.yaml").is_file() and Path("params.yaml").is_file()):
        raise OnceError("This folder has no dvc.yaml and params.yaml. Go to a workspace, or `once init DIR`.")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    command, output = [sys.executable, "-m", *arguments], subprocess.DEVNULL if quiet else None
    if code := subprocess.run(
        command, env=os.environ | {"PATH": path}, stdout=output, check=False
    ).returncode:
        sys.exit(code)
