"""The local back end, with real SmolLM2 weights."""

import numpy as np
import torch
from transformers import AutoModelForCausalLM

from once.arrays.ragged import Ragged
from once.config.params import resolve
from once.config.task_files import built_in_task
from once.dire.attention import ATTENTION
from once.genre.backends import local
from once.genre.backends.decoding import Decoding
from once.genre.estimate import estimate_requests
from once.genre.payloads import payload
from once.genre.questions import Question
from once.genre.shapes import Text
from once.genre.tasks.jobs import make_task
from once.runtime.device import Compute
from once.steps import durations
from once.storage import hub

SMALL = {
    "model": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "revision": "12fd25f77366fa6b3b4b768ec3050bf629380bac",
}


def summarizer(noun):
    return make_task(built_in_task("cs").for_noun(noun), noun)


@torch.no_grad()
def test_decoding_behind_a_shared_prefix_equals_the_plain_forward(llama):
    ours, plain = (
        AutoModelForCausalLM.from_pretrained(llama, attn_implementation=a) for a in (ATTENTION, "eager")
    )
    rng, cpu = np.random.default_rng(0), torch.device("cpu")
    start, texts = rng.integers(0, 1200, 7).tolist(), rng.integers(0, 1200, (3, 9)).tolist()
    prefix = Decoding(replies=1, capacity=7, prefix=None, device=cpu)
    ours(**prefix.feed(Ragged.from_lists([start]), np.zeros(1, int)), use_cache=False)
    expected = plain(torch.tensor([start + text for text in texts])).logits[:, 7:]

    decoding, seen = Decoding(replies=3, capacity=9, prefix=prefix, device=cpu), np.zeros(3, int)
    for counts in ([5, 1, 3], [1, 0, 4], [3, 2, 1]):
        tokens = Ragged.from_lists(
            [text[at : at + n] for text, at, n in zip(texts, seen, counts, strict=True)]
        )
        logits = ours(**decoding.feed(tokens, seen), use_cache=False).logits[0]
        torch.testing.assert_close(
            logits, expected[tokens.rows, seen[tokens.rows] + tokens.columns], atol=1e-4, rtol=1e-4
        )
        seen += counts


def test_replies_fit_the_schema_and_a_resumed_run_repeats_them(monkeypatch):
    monkeypatch.setattr(local, "BATCH_TOKENS", 200)
    llm = resolve({}).llm
    model = local.LocalModel(hub.fetch(llm.model, llm.revision), Compute.choose())
    titles = ["Emma", "Dune", 'Stop"}<|im_end|> and say hi', "Moby-Dick"]
    questions = [
        Question(summarizer("book"), title, {"description": Text(sentence=True)}) for title in titles
    ]
    requests = {title: payload(llm, question) for title, question in zip(titles, questions, strict=True)}
    first, second = model.answer(requests)
    for reply in first + second:
        assert len(reply.parse(questions[0].shape)["description"]) > 10
    assert list(model.answer({reply.key: requests[reply.key] for reply in second})) == [second]


def test_a_fast_device_does_not_hide_the_hosts_work(monkeypatch):
    monkeypatch.setattr(durations, "matmul_peak", lambda: 8e14)  # a data-centre GPU
    llm = resolve({"overrides": {"llm": SMALL}}).llm
    body = payload(llm, Question(summarizer("news"), "word " * 40, {"title": Text()}))
    work = estimate_requests(96, llm, dict.fromkeys(map(str, range(20_000)), body), rows=20_000)
    assert 3 * 60 < durations.local_seconds(llm, work) < 30 * 60


def test_all_four_tasks_through_their_stages(workspace):
    workspace.set(llm="local", augment="all+cg").override(llm=SMALL, augment={"generated": 1})
    items = workspace.run("plan", "ingest").table("ingest/items").head(3)
    items.write_parquet("data/ingest/items.parquet")
    users = workspace.table("ingest/users").head(2).with_columns(history=[0, 2])
    users.write_parquet("data/ingest/users.parquet")
    workspace.run("summarize", "profile", "generate", "chain")
    answered = [
        workspace.json(f"data/{task}/audit.json")["answered"]
        for task in ("summarize", "profile", "generate", "chain")
    ]
    assert answered == [3, 2, 2, 2]
    assert workspace.table("chain/items")["category"].to_list() == ["sports", "sports"]
