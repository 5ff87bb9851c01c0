"""Helpers for the tests of the `openai` back end."""

import json
from collections import Counter

import pytest

from once.genre.backends import batch, faults
from once.genre.ledger import run_ledger
from once.workspace.paths import Workspace

ITEMS = 96  # in the sample
both_modes = pytest.mark.parametrize("batched", [False, True], ids=["online", "batch"])


def summarizer(workspace, monkeypatch):
    """A function that starts a run up to `summarize`, as `dvc repro` would, and returns the audit."""
    monkeypatch.setattr(faults, "FIRST_WAIT", 0.005)
    monkeypatch.setattr(batch, "FIRST_POLL", 0.005)
    workspace.set(augment="cs").run("plan", "ingest")

    def run(batched=False, **llm):
        workspace.override(llm={"batch": batched, **llm})
        return workspace.run("plan", "summarize").json("data/summarize/audit.json")

    return run


def about(body, words="Late header"):
    return words in body["messages"][-1]["content"]


def first(times, fault, where=lambda body: True):
    """`fault` for the first few requests that match."""
    left = iter(range(times))
    return lambda body: fault if where(body) and next(left, None) is not None else None


def assert_paid_once(server, rows=ITEMS):
    assert Counter(Counter(map(json.dumps, server.billed)).values()) == {1: rows}


def on_the_ledger(workspace):
    return run_ledger(Workspace(workspace.root)).read()
