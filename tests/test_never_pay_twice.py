"""Real DVC and git, a folder remote, and a server that keeps the bill."""

import pytest
import yaml

from once.genre.journal.exports import read_replies, reply_files
from workspace import kill, on_a_new_machine, wait_for

# In the sample.
ITEMS = 96
NEW_USERS = 12


@pytest.fixture
def ours(workspace, server, tmp_path):
    """A committed workspace whose DAG ends at `replies`."""
    dag = yaml.safe_load((workspace.root / "dvc.yaml").read_text())["stages"]
    kept = workspace.stages_before("tokenize")
    (workspace.root / "dvc.yaml").write_text(
        yaml.safe_dump({"stages": {name: dag[name] for name in kept}}, sort_keys=False)
    )
    workspace.shell("dvc", "remote", "add", "--default", "team", str(tmp_path / "remote"))
    workspace.set(augment="cs").commit()
    return workspace


def test_a_kill_repeats_only_what_was_in_flight_and_cleaning_repeats_nothing(ours, server, monkeypatch):
    monkeypatch.setenv("ONCE_CONCURRENCY", "5")
    server.latency = 0.05
    process = ours.start("dvc", "repro", start_new_session=True)
    wait_for(lambda: len(server.billed) >= 40)
    kill(process)
    assert len(server.billed) < ITEMS
    ours.dvc("repro")
    billed = len(server.billed)
    assert ITEMS <= billed <= ITEMS + 5

    assert "summarize" in ours.dvc("repro", "-f", "summarize")
    ours.shell("git", "clean", "-ffdx", "--exclude", ".dvc")
    ours.shell("dvc", "gc", "--workspace", "--force")
    assert "summarize" in ours.dvc("repro")
    assert len(server.billed) == billed
    assert len(read_replies(ours.root / "data/replies")) == ITEMS


def test_a_kill_while_a_batch_runs_submits_nothing_again(ours, server):
    server.paused = True
    process = ours.override(llm={"batch": True}).start("dvc", "repro", "summarize", start_new_session=True)
    wait_for(lambda: server.batches)
    kill(process)
    server.paused = False
    ours.dvc("repro", "summarize")
    assert (len(server.batches), len(server.billed)) == (1, ITEMS)


def test_parallel_queued_experiments_share_their_replies_and_their_cap(ours, server, monkeypatch):
    monkeypatch.setenv("ONCE_CONCURRENCY", "1")
    server.latency = 0.05
    # Two spellings of one temperature, then another. A temperature costs $0.002.
    sweep = ["-S", "+overrides.llm.temperature=auto,0.2,0.3", "-S", "+overrides.llm.budget_usd=0.0025"]
    ours.shell("dvc", "exp", "run", "--queue", *sweep)
    ours.start("dvc", "exp", "run", "--run-all", "--jobs", "2", forked=False).communicate(timeout=600)
    status = ours.shell("dvc", "queue", "status")
    assert (status.count("Success"), status.count("Failed")) == (2, 1)
    assert [body["temperature"] for body in server.billed].count(0.2) == ITEMS
    assert len(server.billed) > ITEMS and server.usd <= 0.0025
    assert (ours.root / ".dvc/tmp/exps/celery/dvc-exp-worker-1.pid").exists()  # it tells queues apart


def test_a_grid_keeps_its_replies_under_a_relative_home(workspace, server, monkeypatch):
    monkeypatch.setenv("ONCE_HOME", ".once")
    monkeypatch.setenv("ONCE_BUDGET_USD", "0.001")
    workspace.set(augment="cs")
    assert "Every reply is kept" in workspace.shell("once", "ablate", "llm.temperature=0.2", fails=True)
    assert 0 < len(server.billed) < ITEMS
    monkeypatch.delenv("ONCE_BUDGET_USD")
    workspace.run("plan", "ingest", "summarize")
    assert len(server.billed) == ITEMS


def test_teammates_pay_for_nothing_twice_and_their_replies_merge(ours, server, monkeypatch, tmp_path):
    ours.dvc("repro")
    ours.commit()
    ours.dvc("push")

    # One pulls, and has no journal.
    on_a_new_machine(monkeypatch, tmp_path / "second home")
    second = ours.clone("second")
    second.dvc("pull")
    assert second.dvc("repro") == set()
    assert "summarize" in second.dvc("repro", "-f", "-s", "summarize")
    second.set(augment="cs+cg").dvc("repro")
    second.commit()
    second.dvc("push")

    # One pulls nothing. The team's replies are found on the remote, and not exported over.
    on_a_new_machine(monkeypatch, tmp_path / "third home")
    third = ours.clone("third")
    assert "summarize" in third.set(augment="cs+up_cg").dvc("repro")
    assert len(read_replies(third.root / "data/replies")) == ITEMS + 3 * NEW_USERS
    third.commit()

    # A merge keeps one side's dvc.lock, and both sides' replies.
    third.shell("git", "pull", "--no-rebase", "--no-edit", "--strategy", "ours", "../second")
    assert "generate" in third.set(augment="all+cg").dvc("repro")
    assert len(server.billed) == len(read_replies(third.root / "data/replies")) == ITEMS + 5 * NEW_USERS


def test_replies_that_were_pushed_but_never_exported_are_found(ours, server, monkeypatch, tmp_path):
    ours.dvc("repro", "summarize")
    ours.commit()
    ours.dvc("push")
    on_a_new_machine(monkeypatch, tmp_path / "second home")
    assert "summarize" in ours.clone("second").dvc("repro", "-f", "summarize")
    assert len(server.billed) == ITEMS


def test_an_experiments_replies_are_found(ours, server, monkeypatch, tmp_path):
    ours.dvc("exp", "run", "--temp")
    on_a_new_machine(monkeypatch, tmp_path / "second home")
    assert "summarize" in ours.dvc("repro", "--no-run-cache", "summarize")
    assert len(server.billed) == ITEMS


def test_a_damaged_export_is_named(ours):
    ours.run(*ours.stages)
    (path,) = reply_files(ours.root / "data/replies")
    path.write_bytes(path.read_bytes()[:-20])
    assert f"{path.name} is damaged" in ours.shell("python", "-m", "once_stages", "summarize", fails=True)


def test_the_estimate_spends_nothing_and_counts_only_what_is_left(ours, server):
    def estimate():
        lines = [line.replace(",", "").split() for line in ours.shell("once", "estimate").splitlines()]
        return {
            line[0]: list(map(float, line[1:]))
            for line in lines
            if line[0] in ("summarize", "chain", "total")
        }

    ours.set(augment="all")
    before = estimate()
    assert not server.arrivals
    assert before["total"][1] == ITEMS + 3 * NEW_USERS
    ours.run("plan", "ingest", "summarize")
    assert before["summarize"][4] == pytest.approx(server.usd, rel=0.7)
    after = estimate()
    assert (after["summarize"], after["chain"]) == ([ITEMS, 0, 0, 0, 0], before["chain"])
