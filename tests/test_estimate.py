import json
import re

from once.config.params import resolve
from once.dire.concator import load_tokenizer
from once.experiments.costs import estimate
from once.genre.estimate import TYPICAL_PROFILE
from once.genre.payloads import payload
from once.genre.tasks.jobs import make_job
from once.steps.ingest import read_dataset
from once.steps.planning import make_plans
from once.storage import hub


def test_the_estimated_cache_is_the_real_one(workspace, llama):
    workspace.set(encoder=llama).run("plan", "ingest", "summarize", "tokenize", "cache")
    printed = workspace.shell("once", "estimate")
    tokens = int(re.search(r"cache: ([\d,]+) tokens", printed)[1].replace(",", ""))
    assert tokens == sum(workspace.json("data/cache/manifest.json")["shard_nodes"])
    assert "GENRE: no requests" in printed and "an epoch" in printed


def test_a_long_local_run_is_announced(workspace, monkeypatch):
    monkeypatch.setattr("once.steps.durations.matmul_peak", lambda: 1e7)
    workspace.set(augment="all", llm="local")
    assert re.search(r"about [\d.]+ days with the local model", str(estimate()))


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
