import json
import re

import pytest
import torch

from once.config.params import resolve
from once.dire.concator import load_tokenizer
from once.dire.tuning import TopLayers
from once.experiments import costs, current_tables
from once.experiments.costs import estimate
from once.genre.estimate import TYPICAL_PROFILE
from once.genre.payloads import payload
from once.genre.tasks.jobs import make_job
from once.steps.ingest import read_dataset
from once.steps.planning import make_plans
from once.storage import hub
from once.workspace.paths import Workspace


def estimated(workspace):
    return str(estimate(Workspace(workspace.root)))


def files(workspace):
    return {path: path.read_bytes() for path in workspace.root.rglob("*") if path.is_file()}


def test_an_estimate_changes_nothing_and_ingests_only_other_data(workspace, monkeypatch):
    ingested = []
    write_tables = current_tables.write_tables
    monkeypatch.setattr(
        current_tables, "write_tables", lambda *given: ingested.append(1) or write_tables(*given)
    )

    def check(*, ingests):
        before = files(workspace)
        ingested.clear()
        assert re.search(r"Device: the CPU.*summarize +96 +96", estimated(workspace), re.DOTALL)
        assert files(workspace) == before and len(ingested) == ingests

    workspace.set(augment="cs")
    check(ingests=1)
    workspace.dvc("repro", "ingest")
    check(ingests=0)
    workspace.override(dataset={"history": 3})
    check(ingests=1)
    workspace.run("plan")  # now the plan is current, but the tables are not
    check(ingests=1)


def test_the_cap_in_params_is_the_one_shown(workspace):
    workspace.set(augment="cs").override(llm={"budget_usd": 0.0001})
    assert "above the cap of $0.0001" in estimated(workspace)


def test_the_estimated_cache_is_the_real_one(workspace, llama):
    workspace.set(encoder=llama).run("plan", "ingest", "summarize", "tokenize", "cache")
    printed = workspace.shell("python", "-m", "once", "estimate")
    tokens = int(re.search(r"cache: ([\d,]+) tokens", printed)[1].replace(",", ""))
    assert tokens == sum(workspace.json("data/cache/manifest.json")["shard_nodes"])
    assert "GENRE: no requests" in printed and "an epoch" in printed


@pytest.mark.parametrize("epochs", [1, 5])
def test_tuning_on_a_log_is_priced_by_the_tokens_that_it_reads(workspace, llama, monkeypatch, epochs):
    """Both sides count tokens in place of seconds. One that is only read counts less."""
    tokens = []
    forward = TopLayers.forward

    def counted(layers, states, packing):
        tokens.append(len(states) * (1 if torch.is_grad_enabled() else costs.READING))
        return forward(layers, states, packing)

    monkeypatch.setattr(TopLayers, "forward", counted)
    for sample in ("MEASURED_ITEMS", "MEASURED_TOKENS_OF"):  # a small share, as of a real catalogue
        monkeypatch.setattr(f"once.encoders.dire.{sample}", 3)
    monkeypatch.setattr(costs, "tuning_seconds", lambda nodes, *_, **__: nodes)
    workspace.with_own_tables().set(encoder=llama, train={"epochs": epochs, "seeds": [0]})
    workspace.run(*workspace.stages_before("baselines"))
    assert estimate(workspace.paths).training_seconds == pytest.approx(sum(tokens), rel=0.2)


def test_a_long_local_run_is_announced(workspace, monkeypatch):
    monkeypatch.setattr("once.steps.durations.matmul_peak", lambda: 1e7)
    workspace.set(augment="all", llm="local")
    assert re.search(r"about [\d.]+ days with the local model", estimated(workspace))


def test_prompts_take_at_most_half_of_the_authors_tokens(real_data):
    """Ours count their schema and chat overhead. Theirs count only their instruction and the bare text."""
    settings = resolve({"dataset": "mind", "source": str(real_data / "mind"), "llm": "openai"})
    tokenizer = load_tokenizer(hub.fetch(settings.encoder.model, settings.encoder.revision, hub.TEXT_FILES))
    tables, plans = read_dataset(settings.dataset)[0], make_plans(settings)

    def count(texts):
        return sum(map(len, tokenizer.encode_batch_fast(list(texts))))

    def bare(value):
        parts = value.values() if isinstance(value, dict) else value
        return value if isinstance(value, str) else " ".join(map(bare, parts))

    ours, theirs, profiles = 0, 0, None
    for task, instruction in (("summarize", 196), ("profile", 328), ("chain", 324)):
        job = make_job(plans[task], tables.items, tables.users, profiles)
        profiles = job.table([TYPICAL_PROFILE] * len(job.questions)) if task == "profile" else None
        bodies = [payload(settings.llm, question) for question in job.questions]
        schemas = (
            json.dumps(body["response_format"]["json_schema"]["schema"], separators=(",", ":"))
            for body in bodies
        )
        ours += (
            count(m["content"] for body in bodies for m in body["messages"])
            + count(schemas)
            + 10 * len(bodies)
        )
        theirs += instruction * len(bodies) + count(
            bare(json.loads(question.data)) for question in job.questions
        )
    print(f"{ours:,} input tokens against {theirs:,}")
    assert ours <= theirs / 2
