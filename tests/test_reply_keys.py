"""The keys of the real prompts on the sample, as the first release computed them.

A different value means that users would pay again for replies that they hold. Never update the pinned file.
"""

import json
from pathlib import Path

import pytest

from once.config.llm import TaskPlan
from once.config.params import resolve
from once.genre.asking import Asker
from once.genre.journal.database import open_journal
from once.genre.tasks.jobs import make_job
from once.storage.hashing import digest

PINNED = Path(__file__).with_name("released_keys.json")
PROFILE = {"topics": ["cafés", "space"], "regions": ["ohio"]}
SETTINGS = {
    "local": ("local", {}),
    "openai": ("openai", {}),
    "openai, thinking": ("openai", {"reasoning_effort": "low"}),
    "openai, an older model": ("openai", {"model": "gpt-4.1-mini"}),
    "openai, fine-tuned": ("openai", {"model": "ft:gpt-6-luna:team::a1"}),
    "openai, all set": ("openai", {"max_tokens": 300, "temperature": None, "structured": False}),
    "azure": ("openai", {"provider": "azure", "model": "my-deployment"}),
    "self-hosted": ("openai", {"provider": "ollama", "model": "qwen3"}),
    "self-hosted, thinking": ("openai", {"provider": "vllm", "model": "o3-like", "reasoning_effort": "high"}),
}


def keys_by_case(items, users, noun):
    """For each task and setting, a hash of the keys that a first run would ask for."""
    found, profiles = {}, None
    for task in ("summarize", "generate", "profile", "chain"):
        plan = TaskPlan(
            task=task,
            llm={},
            domain=noun,
            new_users_only=task != "profile",
            count=2,
            attempts=1,
            max_failed=0,
        )
        job = make_job(plan, items, users, profiles)
        if task == "profile":
            profiles = job.table([PROFILE] * len(job.questions))
        for name, (backend, overrides) in SETTINGS.items():
            llm = resolve({"llm": backend, "overrides": {"llm": overrides}}).llm
            with open_journal() as journal:
                keys = sorted(Asker(llm, journal, 1).recall(job.questions)[1])
            found[f"{task}: {name}"] = f"{len(keys)} {digest(keys)[:16]}"
    return found


@pytest.mark.parametrize("noun", ["news", "book", "film"])
def test_the_real_prompts_keep_their_released_keys(workspace, noun):
    workspace.run("plan", "ingest")
    found = keys_by_case(workspace.table("ingest/items"), workspace.table("ingest/users"), noun)
    assert found == json.loads(PINNED.read_text())[noun]
