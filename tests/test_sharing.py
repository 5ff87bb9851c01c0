"""Teammates with a DVC remote. It is a folder, unless REMOTE names another, such as a bucket on loopback."""

import os
import shutil

import pytest
import yaml

from once.errors import OnceError
from once.steps.launch import launch
from workspace import Workspace, on_a_new_machine


def hashes(workspace):
    stages = yaml.safe_load((workspace.root / "dvc.lock").read_text())["stages"]
    del stages["report"]  # its page shows how long this machine took
    found = {out["path"]: out["md5"] for stage in stages.values() for out in stage["outs"]}
    return found, workspace.json("data/report/summary.json")


def test_a_teammate_pulls_reruns_only_training_and_pays_nothing(
    workspace, server, llama, tmp_path, monkeypatch
):
    workspace.shell(
        "dvc", "remote", "add", "--default", "team", os.environ.get("REMOTE", str(tmp_path / "remote"))
    )
    workspace.set(encoder=llama, augment="all").dvc("repro")
    workspace.commit()
    workspace.dvc("push")
    requests = len(server.arrivals)

    on_a_new_machine(monkeypatch, tmp_path / "their home")
    theirs = workspace.clone("theirs")
    theirs.dvc("pull")
    assert theirs.dvc("repro") == set() and not theirs.shell("git", "status", "--short")
    assert theirs.override(recipe={"lr": 1e-2}).dvc("repro") == {"train", "evaluate", "report"}
    assert len(server.arrivals) == requests


def test_the_same_inputs_give_the_same_hashes_elsewhere(workspace, server, llama, tmp_path, monkeypatch):
    workspace.set(encoder=llama, augment="all+up+cg").dvc("repro")
    on_a_new_machine(monkeypatch, tmp_path / "their home")
    other = Workspace.create(tmp_path / "else/where")
    other.set(encoder=shutil.copytree(llama, tmp_path / "their model"), augment="all+up+cg")
    monkeypatch.chdir(other.root)
    for stage in other.stages:  # in this process, whose seed for Python's hashes is not the forks'
        launch(stage, as_rank=False)
    other.shell("dvc", "commit", "--force")
    assert hashes(other) == hashes(workspace)
    for path in filter(os.path.isfile, workspace.root.glob("data/**/*")):
        assert not any(
            secret.encode() in path.read_bytes() for secret in (str(tmp_path.parent), server.key, server.url)
        ), path


def added(workspace):
    """What `git add --all` takes besides params.yaml."""
    workspace.shell("git", "add", "--all")
    return set(workspace.shell("git", "diff", "--cached", "--name-only").splitlines()) - {"params.yaml"}


@pytest.mark.parametrize("targets", [["data/raw"], ["data/raw/clicks.csv", "data/raw/items.csv"]])
def test_dvc_add_tracks_raw_files_and_git_takes_only_their_pointers(workspace, targets):
    workspace.with_own_tables().set(source="data/raw")
    (workspace.root / "data/raw").mkdir()
    for name in ("clicks.csv", "items.csv"):
        (workspace.root / name).rename(workspace.root / "data/raw" / name)
    (workspace.root / "data/notes.txt").touch()
    workspace.run("plan", "ingest")
    assert added(workspace) == set()
    workspace.shell("dvc", "add", *targets)
    assert added(workspace) - {"data/.gitignore"} == {f"{target}.dvc" for target in targets}


def test_dvc_has_no_stage_to_add_to_the_ignore_file(workspace):
    rules = (workspace.root / "data/.gitignore").read_text().splitlines()
    assert [stage for stage in workspace.stages if f"/{stage}" not in rules] == []


def test_raw_files_elsewhere_in_the_workspace_stay_out_of_git(workspace):
    assert added(workspace.with_own_tables().run("plan")) == set()


@pytest.mark.parametrize(
    "url", ["hunter2@127.0.0.1:9", "me:a/hunter2@127.0.0.1:9", "127.0.0.1:9?key=hunter2"]
)
def test_a_secret_in_any_url_is_refused(workspace, url):
    with pytest.raises(OnceError, match="netrc") as refusal:
        workspace.set(llm="release").override(llm={"source": f"http://{url}"}).run("plan")
    assert "hunter2" not in str(refusal.value)


def test_a_password_is_neither_printed_nor_locked(workspace):
    workspace.set(dataset="mind", source="http://reader:hunter2@127.0.0.1:9/mind")
    output = workspace.shell("dvc", "repro", "plan", fails=True)
    assert ".netrc" in output and "hunter2" not in output
    assert not (workspace.root / "dvc.lock").exists()
