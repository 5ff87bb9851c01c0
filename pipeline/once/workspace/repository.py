"""A workspace: a git and DVC repository with dvc.yaml and params.yaml, run by the installed package."""

import logging
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from once.errors import OnceError

logger = logging.getLogger(__name__)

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
    """Lay out a workspace and commit it. Other files in `folder` are neither changed nor committed."""
    git("--version")
    if taken := [name for name in FILES.values() if (folder / name).exists()]:
        raise OnceError(f"{folder} already has {', '.join(taken)}. Choose another folder.")
    for source, name in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(TEMPLATE / source, folder / name)
    git("init", folder=folder)
    git("add", "--force", *FILES.values(), folder=folder)
    author = [part for key, value in identity(folder).items() for part in ("-c", f"{key}={value}")]
    git(*author, "commit", "--message", "Start a once workspace", "--", *FILES.values(), folder=folder)


def require_workspace() -> None:
    git("--version")
    if not (Path("dvc.yaml").is_file() and Path("params.yaml").is_file()):
        raise OnceError("This folder has no dvc.yaml and params.yaml. Go to a workspace, or `once init DIR`.")


def git(*arguments: str, folder: Path = Path(), text: bytes = b"", check: bool = True) -> bytes:
    if not shutil.which("git"):
        raise OnceError("DVC needs git, which is not on the PATH. Install git and run this again.")
    result = subprocess.run(["git", *arguments], cwd=folder, input=text, capture_output=True, check=False)
    if check and result.returncode:
        raise OnceError(f"git failed in {folder.resolve()}: {result.stderr.decode(errors='replace').strip()}")
    return result.stdout


def keep_out_of_git(path: Path) -> None:
    """Exclude a file of personal data from the git repository that it lies in, if there is one.

    The rule goes in .git/info/exclude, so no tracked file changes.
    """
    folder = path.absolute().parent
    folder.mkdir(parents=True, exist_ok=True)

    def ask(*arguments: str) -> bytes:
        return git("--literal-pathspecs", *arguments, folder=folder, check=False).removesuffix(b"\n")

    if not shutil.which("git") or ask("rev-parse", "--is-inside-work-tree") != b"true":
        return
    if ask("ls-files", "--", path.name):
        logger.warning("git tracks %s, which names users. To stop that: git rm --cached %s", path, path)
    parent, name = (
        re.sub(rb"[][*?\\ ]", rb"\\\g<0>", part)
        for part in (ask("rev-parse", "--show-prefix"), os.fsencode(path.name))
    )
    # The second rule is for the scratch file that a killed `atomic` leaves.
    rules = b"/%s%s\n/%s.[0-9]*.%s\n" % (parent, name, parent, name)
    exclude = folder / os.fsdecode(ask("rev-parse", "--git-path", "info/exclude"))
    exclude.parent.mkdir(exist_ok=True)
    if not exclude.exists() or b"\n" + rules not in exclude.read_bytes():
        with exclude.open("ab") as file:
            file.write(b"\n" + rules)


def would_be_added(path: Path) -> bool:
    """Whether `git add --all` would start to track this file."""
    arguments = ["--literal-pathspecs", "ls-files", "--others", "--exclude-standard", "--", path.name]
    return bool(git(*arguments, folder=path.parent, check=False))


def identity(folder: Path = Path()) -> dict[str, str]:
    """The git settings that a commit needs: the user's, or stand-ins."""
    defaults = {"user.name": "once", "user.email": "once@localhost"}
    return {
        key: git("config", key, folder=folder, check=False).decode().strip() or value
        for key, value in defaults.items()
    }


def dvc(*arguments: str, folder: Path = Path(), **environment: str) -> "subprocess.CompletedProcess[bytes]":
    """Run this environment's DVC, whether or not the environment is active. Only its errors are shown."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    command = [sys.executable, "-m", "dvc", *arguments]
    variables = os.environ | environment | {"PATH": path}
    return subprocess.run(command, cwd=folder, env=variables, stdout=subprocess.PIPE, check=False)
