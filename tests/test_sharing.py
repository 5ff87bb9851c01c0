"""Teammates with a DVC remote. It is a folder, unless REMOTE names another, such as a bucket on loopback."""

import os
import shutil

import yaml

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
    other.set(encoder=shutil.copytree(llama, tmp_path / "their model"), augment="all+up+cg").dvc("repro")
    assert hashes(other) == hashes(workspace)
    for path in filter(os.path.isfile, workspace.root.glob("data/**/*")):
        assert not any(
            secret.encode() in path.read_bytes() for secret in (str(tmp_path.parent), server.key, server.url)
        ), path
