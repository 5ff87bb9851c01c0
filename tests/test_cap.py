"""The cap is hard: whatever the server bills, however the run ends, and for a whole grid or queue."""

import shutil

import pytest

from fake_openai import error
from once.errors import OnceError
from once.genre.ledger import grid_ledger
from paid import ITEMS, assert_paid_once, both_modes, on_the_ledger, summarizer
from workspace import Workspace, kill, wait_for

PRICE = {"input": 0.1, "output": 0.5}  # the server's


@pytest.fixture
def summarize(workspace, server, monkeypatch):
    return summarizer(workspace, monkeypatch)


@both_modes
def test_reasoning_that_only_the_total_counts_is_priced_and_capped(summarize, server, monkeypatch, batched):
    server.hidden_tokens = 400
    server.latency = 0.01
    monkeypatch.setenv("ONCE_BUDGET_USD", "0.001")
    with pytest.raises(OnceError, match="cap"):
        summarize(batched, model="grok", price=PRICE)
    billed = server.usd
    assert 0 < billed <= 0.001
    with pytest.raises(OnceError, match="cap"):  # the journal shows what this server bills
        summarize(batched, model="grok", price=PRICE)
    assert server.usd == billed
    monkeypatch.setenv("ONCE_BUDGET_USD", "1")
    assert summarize(batched, model="grok", price=PRICE)["usd"] == pytest.approx(server.usd, abs=1e-8)


@both_modes
def test_the_ledger_is_never_below_the_bill(summarize, workspace, server, batched):
    margins = []
    server.edit = lambda *_: margins.append(on_the_ledger(workspace) - server.usd)
    summarize(batched)
    assert len(margins) == ITEMS and min(margins) > 0
    assert on_the_ledger(workspace) == pytest.approx(server.usd)


def test_a_stage_that_is_killed_in_a_grid_leaves_its_spending(summarize, workspace, server, monkeypatch):
    server.latency = 0.05
    monkeypatch.setenv("ONCE_CONCURRENCY", "5")
    monkeypatch.setenv("ONCE_BUDGET_USD", "0.0015")
    with grid_ledger() as variables:
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        process = workspace.start("python", "-m", "once_stages", "summarize", start_new_session=True)
        wait_for(lambda: len(server.billed) >= 30)
        kill(process)
        with pytest.raises(OnceError, match="cap"):
            summarize(temperature=0.5)
    assert server.usd <= 0.0015


@both_modes
@pytest.mark.parametrize(
    "fault", [error(504), (200, {"error": {"code": 502, "message": "upstream"}}, None)], ids=["504", "200"]
)
def test_a_failure_that_may_have_been_billed_counts(summarize, server, monkeypatch, batched, fault):
    server.fault = lambda body: server._complete(body, 0.5 if batched else 1) and fault
    monkeypatch.setenv("ONCE_BUDGET_USD", "0.0003")
    with pytest.raises(OnceError, match="cap"):
        summarize(batched)
    assert 0 < server.usd <= 0.0003


def test_a_request_that_was_turned_away_costs_nothing(summarize, workspace, server):
    server.fault = lambda body: len(server.arrivals) % 10 == 0 and error(503)
    summarize()
    assert on_the_ledger(workspace) == pytest.approx(server.usd)


@pytest.mark.parametrize(("variable", "param"), [("1", 0.0005), ("0.0005", 1), ("", 0.0005)])
def test_the_lower_of_the_two_caps_holds(summarize, server, monkeypatch, variable, param):
    monkeypatch.setenv("ONCE_BUDGET_USD", variable)
    with pytest.raises(OnceError, match=r"cap of \$0.0005"):
        summarize(budget_usd=param)
    assert 0 < server.usd <= 0.0005


def test_a_queue_has_one_cap_and_next_to_none_by_default(summarize, workspace, server, monkeypatch):
    """In the folders that DVC uses. test_never_pay_twice.py runs a real queue."""
    experiments = workspace.root / ".dvc/tmp/exps"
    (experiments / "celery").mkdir(parents=True)

    def run(folder, temperature):
        copy = Workspace(experiments / folder)
        shutil.copytree(workspace.root, copy.root, ignore=shutil.ignore_patterns(".*"))
        monkeypatch.chdir(copy.root)
        copy.override(llm={"price": {"input": 10, "output": 50}, "temperature": temperature})
        copy.run("plan", "summarize")  # about $0.20

    with pytest.raises(OnceError, match=r"Nothing was sent.*budget_usd=.*dvc queue start"):
        run("tmp1", 0.1)
    assert not server.arrivals
    run("standalone/tmp1", 0.1)  # `dvc exp run --temp` sees the user's variables, so it has the usual default

    monkeypatch.setenv("ONCE_BUDGET_USD", "0.3")
    run("tmp2", 0.2)
    with pytest.raises(OnceError, match="This queue has spent"):
        run("tmp3", 0.3)
    (experiments / "celery/dvc-exp-worker-1.pid").write_text("123")  # the queue is started again
    run("tmp4", 0.3)
    assert_paid_once(server, 3 * ITEMS)


def test_a_tight_cap_makes_few_batches_and_names_one_that_is_enough(summarize, server, monkeypatch, caplog):
    monkeypatch.setenv("ONCE_BUDGET_USD", "0.001")
    with pytest.raises(OnceError, match=r"ONCE_BUDGET_USD=0\.01 dvc repro"):
        summarize(True)
    assert len(server.batches) == 3 and "The cap has room for" in caplog.text
    monkeypatch.setenv("ONCE_BUDGET_USD", "0.01")
    summarize(True)
    assert len(server.batches) == 4
    assert_paid_once(server)


def test_another_models_price_is_not_used_for_the_planned_one(summarize, workspace, server):
    workspace.override(llm={"provider": "ollama"})
    with pytest.raises(OnceError, match="has changed since it was planned"):
        workspace.run("summarize")
    assert not server.arrivals
