"""Two gloo processes on loopback, against one."""

import os
import shutil
import signal
import sys

import numpy as np
import psutil
import pytest
import torch
from safetensors.torch import load_file

from once.storage.home import home
from workspace import wait_for

TORCHRUN = (
    "torchrun --nproc-per-node 2 --rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0 --local-addr 127.0.0.1"
)
# Each rank runs this in place of the stages: with small shards, and Adam's input left in a file.
RANK = """
import sys, torch
from pathlib import Path
from once.workspace.paths import Workspace
from safetensors.torch import save_file
from once.runtime import distributed
from once.dire import caching
from once.models import index
from once_stages import cache
from once_stages import evaluate
from once_stages import train

caching.fill_cache.__kwdefaults__["shard_nodes"] = 300
index.VALUES_PER_CALL = 20000
step, gradients = torch.optim.Adam.step, []

def recording(adam):
    learning = [parameter for group in adam.param_groups for parameter in group["params"]]
    gradients.append(torch.cat([p.grad.flatten() for p in learning if p.grad is not None]))
    step(adam)

torch.optim.Adam.step = recording
with distributed.joined():
    for stage in (cache, train, evaluate):
        stage.main(Workspace(Path()))
        distributed.wait()
    save_file({"first": gradients[0], "third": gradients[2]}, f"gradients-{distributed.rank()}.safetensors")
"""


@pytest.fixture(autouse=True)
def loopback(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")


@pytest.mark.parametrize(("recipe", "encoder"), [("paper", "llama"), ("best", "llama"), ("paper", "words")])
def test_two_processes_give_ones_cache_gradients_and_metrics(workspace, llama, recipe, encoder):
    workspace.set(encoder=llama if encoder == "llama" else encoder, recipe=recipe)
    workspace.override(recipe={"dropout": 0.0, "lora": {"dropout": 0.0}, "batch_size": 100})
    workspace.run(*workspace.stages_before("train"), "baselines")
    (workspace.root / "rank.py").write_text(RANK)

    def run(processes):
        shutil.rmtree(home("states"), ignore_errors=True)
        workspace.shell(*TORCHRUN.replace("node 2", f"node {processes}").split(), "-m", "rank")
        cache = {path.name: path.read_bytes() for path in workspace.root.glob("data/cache/*")}
        gradients = [load_file(f"gradients-{rank}.safetensors") for rank in range(processes)]
        return (
            cache,
            [{name: each.clone() for name, each in part.items()} for part in gradients],
            workspace.scores(),
            workspace.json("metrics.json"),
        )

    one, two = run(1), run(2)
    assert two[0] == one[0] and (len(one[0]) > 5 or encoder == "words")
    torch.testing.assert_close(two[1], one[1] * 2, atol=2e-5, rtol=1e-3)
    np.testing.assert_allclose(two[2], one[2], atol=2e-3)
    assert two[3]["test"] == pytest.approx(one[3]["test"], abs=1e-3)


def test_a_killed_rank_ends_the_run_and_the_run_resumes(workspace, monkeypatch):
    workspace.set(train={"epochs": 25}).override(recipe={"patience": 25})
    workspace.run(*workspace.stages_before("train"))
    monkeypatch.setenv("ONCE_LAUNCHER", TORCHRUN)
    command = ("python", "-m", "once_stages", "train")
    workspace.shell(*command)
    unbroken = (workspace.root / "data/train/seed-0.safetensors").read_bytes()

    process = workspace.start(*command, forked=False)  # so that the ranks are its children
    wait_for(lambda: any(home("resume").glob("*/.checkpoint-0.safetensors")))
    second = [
        child
        for child in psutil.Process(process.pid).children(recursive=True)
        if child.environ().get("RANK") == "1"
    ]
    os.kill(second[0].pid, signal.SIGKILL)
    output = process.communicate(timeout=120)[0]
    assert process.returncode and "once: A process of train failed or was killed" in output.splitlines()[-1]

    assert any(home("resume").iterdir())
    workspace.shell(*command)
    assert (workspace.root / "data/train/seed-0.safetensors").read_bytes() == unbroken
    assert not any(home("resume").iterdir())


@pytest.mark.parametrize("encoder", ["llama", "words"])
def test_two_processes_that_share_a_logs_batches_learn_what_one_does(workspace, llama, monkeypatch, encoder):
    workspace.with_own_tables().set(encoder=llama if encoder == "llama" else encoder)
    workspace.override(recipe={"width": 16, "dropout": 0.0, "lora": {"dropout": 0.0}, "batch_size": 64})
    one = load_file(
        workspace.run(*workspace.stages_before("baselines")).root / "data/train/final-0.safetensors"
    )
    items = one["items"].clone()
    monkeypatch.setenv("ONCE_LAUNCHER", TORCHRUN)
    workspace.shell("python", "-m", "once_stages", "train")
    torch.testing.assert_close(load_file("data/train/final-0.safetensors")["items"], items, atol=0.02, rtol=0)
