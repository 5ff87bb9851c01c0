"""Installing outside the checkout, and what a new user may lack."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from test_local import SMALL
from workspace import Workspace

ROOT = Path(__file__).parents[1]
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation"]


def install(folder, requirement):
    """A new environment with `requirement` alone, which borrows this one's libraries. Returns a shell."""
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/*/site-packages")
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    subprocess.run(
        [folder / "bin/python", *PIP[1:], "install", "--ignore-installed", *OFFLINE, requirement], check=True
    )
    assert (packages / "once_stages/plan.py").exists()

    def shell(command):
        script = f". '{folder}/bin/activate'; {command}"
        result = subprocess.run(["bash", "-ec", script], cwd=folder.parent, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    assert shell("python -c 'import once; print(once.__file__)'").startswith(str(packages))
    return shell


def shortened(folder):
    """The default, with 24 replies of a smaller model in place of 132. test_local.py runs the rest."""
    workspace = Workspace(folder).set(augment="up_cg", train={"epochs": 2, "seeds": [0]})
    return workspace.override(llm=SMALL, augment={"generated": 1})


def test_a_wheel_and_a_git_url_run_the_pipeline_with_real_models(tmp_path, monkeypatch):
    monkeypatch.delenv("ONCE_DTYPE")
    source = Workspace(tmp_path / "source")
    for name in ("pipeline", "stages"):
        shutil.copytree(ROOT / name, source.root / name)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, source.root)
    source.shell("git", "init")
    source.commit()
    subprocess.run([*PIP, "wheel", *OFFLINE, "--wheel-dir", tmp_path, source.root], check=True)

    from_wheel = install(tmp_path / "wheel", next(tmp_path.glob("*.whl")))
    from_wheel("once init first")
    first = shortened(tmp_path / "first")
    from_wheel("cd first; python -m dvc repro")
    assert first.json("metrics.json")["test"]["auc"] > 0.6

    # The local model's replies are in the journal by now.
    from_git = install(tmp_path / "git", f"git+{source.root.as_uri()}")
    from_git("python -m once init second")
    second = shortened(tmp_path / "second")
    from_git("cd second; python -m dvc repro chain")
    assert len(first.table("chain/items")) and second.table("chain/items").equals(first.table("chain/items"))


def test_a_missing_git_has_a_remedy(tmp_path):
    command, bare = (
        [sys.executable, "-m", "once", "init", tmp_path / "new"],
        os.environ | {"PATH": str(tmp_path)},
    )
    result = subprocess.run(command, env=bare, capture_output=True, text=True)
    assert result.stderr == "once: DVC needs git, which is not on the PATH. Install git and run this again.\n"
    assert not (tmp_path / "new").exists()


def test_an_environment_that_is_not_active_has_a_remedy(workspace, tmp_path):
    venv.create(tmp_path / "other", symlinks=True)
    inactive = os.environ | {"PATH": f"{tmp_path}/other/bin:{os.defpath}"}
    result = subprocess.run(
        [sys.executable, "-m", "dvc", "repro"], env=inactive, capture_output=True, text=True
    )
    assert "Activate the virtual environment" in result.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("encoder", "gated", "remedy"),
    [
        ("smollm2-135m", False, "Check the name and the network"),
        ("smollm2-135m", True, "hf auth login"),
        ("owner/model", True, "hf auth login"),
    ],
)
def test_an_unreachable_hub_and_a_gated_model_have_remedies(
    workspace, site, tmp_path, monkeypatch, encoder, gated, remedy
):
    workspace.run("plan", "ingest", "summarize")
    site.refusal = (401, {"X-Error-Code": "GatedRepo"})
    monkeypatch.setenv("HF_ENDPOINT", site.url if gated else "http://127.0.0.1:9")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    # The hub's client would wait for 23 s between its retries.
    (tmp_path / "sitecustomize.py").write_text("import time; time.sleep = lambda seconds: None")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    workspace.set(encoder=encoder)
    output = workspace.shell(
        "sh", "-ec", "python -m once_stages plan; python -m once_stages tokenize", fails=True
    )
    assert remedy in next(line for line in output.splitlines() if line.startswith("once: "))
