"""Kills, a full disk and runs at once, with real DVC.

KILLS sets the length of the drill, which sends SIGKILL and SIGINT by turns.
"""

import os
import random
import re
import resource
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import numpy as np
import pytest

import forkserver
from once.storage.home import home
from once.training import loop
from once.training.network import Network
from workspace import Workspace, kill, on_a_new_machine

KILLS = int(os.environ.get("KILLS", "2"))


def whole_pipeline(folder, llama):
    return Workspace.create(folder).set(
        encoder=llama, augment="all", recipe="paper", train={"epochs": 4, "seeds": [0, 1]}
    )


def limit_file_size():
    resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))


def results(workspace):
    return workspace.json("metrics.json"), (workspace.root / "data/train/seed-1.safetensors").read_bytes()


def resume(workspace, *stages):
    """The output of `dvc repro`, with the manual's remedy for a file that DVC was stopped in writing."""
    process = workspace.start("dvc", "repro", *stages)
    output = process.communicate(timeout=600)[0]
    assert "Traceback" not in output, output
    if not process.returncode:
        return output
    damaged = re.search(
        r"'(\S*lock)' (?:validation failed|is invalid)|[Uu]nable to read.*? '(\S*lock)'", output
    )
    assert damaged, output
    (workspace.root / (damaged[1] or damaged[2])).unlink()
    return resume(workspace, *stages)


def test_dvcs_files_that_were_cut_short_cost_no_work(workspace, server):
    workspace.set(augment="cs").dvc("repro", "summarize")
    lock = workspace.root / "dvc.lock"
    whole = lock.read_text()
    lock.write_text(whole.partition("  summarize:")[0] + "  summarize:")
    (workspace.root / ".dvc/tmp/rwlock").write_text("")
    assert re.findall(r"Running stage '(\w+)'", resume(workspace, "summarize")) == ["plan"]
    assert lock.read_text() == whole


def test_a_run_killed_at_any_moment_ends_as_an_unbroken_one(server, llama, tmp_path, monkeypatch):
    monkeypatch.setenv("ONCE_CONCURRENCY", "5")
    server.latency = 0.03
    unbroken = whole_pipeline(tmp_path / "unbroken", llama)
    forkserver.commands()
    start = time.monotonic()
    unbroken.shell("dvc", "repro")
    seconds = time.monotonic() - start
    requests = len(server.billed)
    rng = random.Random(0)
    trials = count()
    kills = 0
    while kills < KILLS:
        trial = next(trials)
        on_a_new_machine(monkeypatch, tmp_path / f"home {trial}")
        workspace = whole_pipeline(tmp_path / f"trial {trial}", llama)
        billed = len(server.billed)
        moment = seconds * (kills + rng.random()) / KILLS
        process = workspace.start("dvc", "repro", start_new_session=True)
        start = time.monotonic()
        with suppress(subprocess.TimeoutExpired):
            assert process.wait(moment) == 0
            seconds = time.monotonic() - start  # the machine is less busy than it was
            continue
        kills += 1
        how = signal.SIGKILL if kills % 2 else signal.SIGINT
        output = kill(process, how)
        print(f"{how.name} at {moment:.1f} s, in", *re.findall(r"Running stage '(\w+)'", output)[-1:])
        resume(workspace)
        assert results(workspace) == results(unbroken)
        assert len(server.billed) - billed <= requests + 5
        assert not any(home("resume").iterdir())


def test_a_full_disk_gets_one_message_and_leaves_no_output(server, llama, tmp_path, monkeypatch):
    """A limit on a file's size fails a write as a full disk does."""
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    workspace = whole_pipeline(tmp_path / "work", llama).set(train={"epochs": 1})
    monkeypatch.chdir(workspace.root)
    for stage in workspace.stages:
        output = workspace.shell("python", "-m", "once_stages", stage, fails=True, preexec_fn=limit_file_size)
        assert output.splitlines()[-1].startswith("once: "), (stage, output)
        assert (
            not any(workspace.root.glob(f"data/{stage}/*")) and not (workspace.root / "metrics.json").exists()
        ) or stage == "report"
        workspace.run(stage)


def test_two_runs_at_once_share_their_replies_and_agree(server, llama, tmp_path):
    both = [whole_pipeline(tmp_path / name, llama) for name in ("one", "other")]
    forkserver.commands()  # started before the threads, which share it
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda workspace: workspace.dvc("repro"), both))
    assert results(both[0]) == results(both[1])
    assert len(server.billed) == 96 + 3 * 12


def test_a_resume_point_from_other_inputs_is_not_used(workspace, monkeypatch):
    expected = workspace.set(recipe="paper").run().scores()
    steps = []
    forward = Network.forward

    def crash(*arguments):
        if len(steps) == 4:
            raise KeyboardInterrupt
        steps.append(1)
        return forward(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "CHECKPOINT_SECONDS", 0)
        patch.setattr(Network, "forward", crash)
        workspace.override(dataset={"history": 2}).run()
    assert any(home("resume").glob("*/.checkpoint-0.safetensors"))
    assert np.array_equal(workspace.override(dataset={"history": None}).run().scores(), expected)
