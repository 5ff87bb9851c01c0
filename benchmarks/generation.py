"""The local back end's decoder beside transformers' `generate`, and any OpenAI-compatible server.

python -m benchmarks.generation MIND_FOLDER [--task summarize] [--rows 64] [--server URL --slots 16]

Each gets the same weights, prompts, schema and temperature. Loading is not timed.
"""

import argparse
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import openai
import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, LogitsProcessor, LogitsProcessorList

from once.config.params import resolve
from once.genre.backends.local import Draft, LocalModel
from once.genre.payloads import payload
from once.genre.questions import Payload
from once.genre.tasks.jobs import make_job
from once.runtime.device import Compute
from once.steps.ingest import read_dataset
from once.steps.task_plans import task_plans
from once.storage import hub

Requests = Mapping[str, Payload]


class HeldToSchema(LogitsProcessor):
    """Picks each row's token with the local back end's own grammar and sampling."""

    def __init__(self, drafts: list[Draft], end: int) -> None:
        self.drafts = drafts
        self.end = end

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Any:
        tokens = []
        for draft, logits in zip(self.drafts, scores.float().cpu().numpy(), strict=True):
            tokens.append(self.end if draft.grammar.is_stopped() else draft.sample(logits))
            if tokens[-1] != self.end:
                draft.grammar.consume_token(tokens[-1])
                draft.written.append(tokens[-1])
        chosen = torch.tensor(tokens, device=scores.device)[:, None]
        return torch.full_like(scores, -torch.inf).scatter_(1, chosen, 0)


def with_ours(local: LocalModel, requests: Requests) -> int:
    return sum(reply.output_tokens for batch in local.answer(requests) for reply in batch)


@torch.inference_mode()
def with_generate(model: Any, local: LocalModel, requests: Requests, *, cached: bool) -> int:
    """One padded batch. `cached` computes the instruction and the examples once, and copies their keys."""
    first = next(iter(requests.values()))
    prefix, after = local.frame(first["messages"])
    texts = {
        key: local.plain_tokenizer.encode(body["messages"][-1]["content"]) for key, body in requests.items()
    }
    drafts = [local.draft(key, requests[key], text.ids + after) for key, text in texts.items()]
    width = max(len(draft.waiting) for draft in drafts)
    ids = [prefix + [-1] * (width - len(draft.waiting)) + draft.waiting for draft in drafts]
    padded = torch.tensor(ids, device=model.device)
    cache = None
    if cached:
        cache = model(padded[:1, : len(prefix)], logits_to_keep=1).past_key_values
        cache.batch_repeat_interleave(len(drafts))
    model.generate(
        padded.clamp(min=0),
        attention_mask=(padded >= 0).long(),
        cache=cache,
        max_new_tokens=first["max_tokens"],
        do_sample=False,
        logits_processor=LogitsProcessorList([HeldToSchema(drafts, local.tokenizer.eos_token_id)]),
    )
    return sum(len(draft.written) for draft in drafts)


def with_server(url: str, slots: int, requests: Requests) -> int:
    client = openai.OpenAI(base_url=url, api_key="none")

    def ask(body: Payload) -> int:
        settings = {name: value for name, value in body.items() if name != "schema"}
        schema: Any = {"type": "json_schema", "json_schema": {"name": "reply", "schema": body["schema"]}}
        return int(client.chat.completions.create(**settings, response_format=schema).usage.completion_tokens)

    with ThreadPoolExecutor(slots) as pool:
        return sum(pool.map(ask, requests.values()))


def real_requests(source: Path, model: str, task: str, rows: int) -> tuple[Path, Requests]:
    """The model's folder, and so many of a task's requests, evenly spread over the data."""
    params = {"dataset": "mind", "source": str(source), "augment": "cs+up+cg"}
    settings = resolve(params | {"overrides": {"llm": {"model": model}}})
    tables, _ = read_dataset(settings.dataset)
    job = make_job(task_plans(settings)[task], tables.items, tables.users, None, about=rows)
    questions = job.questions[:rows]
    assert settings.llm.backend == "local"
    return hub.fetch(model, None), {
        str(row): payload(settings.llm, each) for row, each in enumerate(questions)
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--task", default="summarize", choices=["summarize", "profile", "generate"])
    parser.add_argument("--rows", type=int, default=64)
    parser.add_argument("--server", help="such as http://127.0.0.1:8080/v1, serving the same weights")
    parser.add_argument("--slots", type=int, default=16, help="requests that the server takes at once")
    arguments = parser.parse_args()
    folder, requests = real_requests(arguments.source, arguments.model, arguments.task, arguments.rows)
    compute = Compute.choose()
    local = LocalModel(folder, compute)
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=compute.dtype).to(compute.device)
    decoders: dict[str, Callable[[Requests], int]] = {
        "llm: local": partial(with_ours, local),
        "generate": partial(with_generate, model, local, cached=False),
        "generate, shared prefix cached": partial(with_generate, model, local, cached=True),
    }
    if arguments.server:
        decoders["server"] = partial(with_server, arguments.server, arguments.slots)
    print(f"{len(requests)} rows of {arguments.task} in {compute.dtype_name} on {compute.device_name}")
    seconds: dict[str, float] = {}
    for name, decoder in decoders.items():
        start = time.perf_counter()
        tokens = decoder(requests)
        seconds[name] = time.perf_counter() - start
        ratio = seconds[name] / seconds["llm: local"]
        print(
            f"{name}: {tokens:,} tokens written in {seconds[name]:.1f} s, {ratio:.2f} times ours", flush=True
        )


if __name__ == "__main__":
    main()
