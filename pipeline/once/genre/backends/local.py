"""The `local` back end: an instruct model in this process, held to the reply's schema by llguidance."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import llguidance.hf
import numpy as np
import torch
import transformers
from llguidance import LLMatcher
from transformers import AutoModelForCausalLM, TokenizersBackend

from once.arrays.ragged import Array, Ragged
from once.dire.attention import ATTENTION
from once.dire.concator import load_tokenizer
from once.errors import OnceError
from once.genre.backends.decoding import Decoding
from once.genre.backends.local_batches import BATCH_TOKENS, STEP_TOKENS
from once.genre.questions import Messages, Payload, Reply
from once.runtime.device import Compute
from once.storage.hashing import derive_seed

SPREAD = 3.0  # a token is sampled only if its logit is this close to the best
SPACING: Any = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
PLACEHOLDER = "\0data\0"


@dataclass
class Draft:
    """A reply that a local model is writing, with the grammar that holds it to its schema."""

    key: str
    body: Payload
    prompt_tokens: int
    waiting: list[int]  # tokens that the model has yet to read
    grammar: LLMatcher
    rng: np.random.Generator
    written: list[int] = field(default_factory=list)

    def sample(self, logits: Array) -> int:
        bits = np.frombuffer(self.grammar.compute_bitmask(), np.uint8)
        allowed = np.unpackbits(bits, count=len(logits), bitorder="little")
        logits = np.where(allowed, logits, -np.inf)
        top = np.flatnonzero(logits >= logits.max() - SPREAD)
        return int(top[np.argmax(logits[top] + self.body["temperature"] * self.rng.gumbel(size=len(top)))])

    def write(self, tokens: list[int]) -> None:
        """Add `tokens`, and those that the schema then leaves no choice about."""
        self.grammar.consume_tokens(tokens)
        forced = self.grammar.compute_ff_tokens()
        self.grammar.consume_tokens(forced)
        self.written += tokens + forced
        going = not self.grammar.is_stopped() and len(self.written) < self.body["max_tokens"]
        self.waiting = self.waiting + tokens + forced if going else []


class LocalModel:
    """An instruct model that answers requests in batches, each reply seeded by its key."""

    def __init__(self, folder: Path, compute: Compute) -> None:
        transformers.logging.disable_progress_bar()
        self.device = compute.device
        self.tokenizer = TokenizersBackend.from_pretrained(folder)
        if not self.tokenizer.chat_template:
            raise OnceError(f"{folder} has no chat template. Set overrides.llm.model to an instruct model.")
        self.plain_tokenizer = load_tokenizer(folder)
        self.model = AutoModelForCausalLM.from_pretrained(
            folder,
            dtype=compute.dtype,
            attn_implementation=ATTENTION,
            use_safetensors=True,
            trust_remote_code=False,
        ).to(self.device)
        self.vocabulary = llguidance.hf.from_tokenizer(self.tokenizer, n_vocab=self.model.config.vocab_size)

    def answer(self, requests: Mapping[str, Payload]) -> Iterator[list[Reply]]:
        """One task's replies, a batch at a time. A resumed run forms the same batches of what is left."""
        before, after = self.frame(next(iter(requests.values()))["messages"])
        prefix = Decoding(replies=1, capacity=len(before), prefix=None, device=self.device)
        self._logits(prefix, Ragged.from_lists([before]), np.zeros(1, int), np.zeros(1, int))

        # Control tokens that are spelled out in the data stay text.
        texts = [body["messages"][-1]["content"] for body in requests.values()]
        encodings = self.plain_tokenizer.encode_batch_fast(texts, add_special_tokens=False)
        prompts = sorted(zip(map(len, encodings), requests, encodings, strict=True))
        batch: list[Draft] = []
        for number, (length, key, encoding) in enumerate(prompts, 1):
            batch.append(self.draft(key, requests[key], encoding.ids + after))
            capacity = length + len(after) + requests[key]["max_tokens"]
            if len(batch) * capacity >= BATCH_TOKENS or number == len(prompts):
                self._write(
                    batch, Decoding(replies=len(batch), capacity=capacity, prefix=prefix, device=self.device)
                )
                yield [self._reply(draft, len(before)) for draft in batch]
                batch = []

    def frame(self, messages: Messages) -> list[list[int]]:
        """The chat's tokens before and after the last message's text."""
        chat = [*messages[:-1], {"role": "user", "content": PLACEHOLDER}]
        text = self.tokenizer.apply_chat_template(
            chat, add_generation_prompt=True, tokenize=False, enable_thinking=False
        )
        return [
            self.tokenizer.encode(part, add_special_tokens=False) for part in str(text).split(PLACEHOLDER)
        ]

    def draft(self, key: str, body: Payload, prompt: list[int]) -> Draft:
        grammar = LLMatcher.grammar_from_json_schema(json.dumps(body["schema"]), defaults=SPACING)
        rng = np.random.default_rng(derive_seed(key))
        draft = Draft(key, body, len(prompt), prompt, LLMatcher(self.vocabulary, grammar), rng)
        draft.write([])
        return draft

    def _write(self, drafts: list[Draft], decoding: Decoding) -> None:
        seen = np.zeros(len(drafts), int)
        while any(draft.waiting for draft in drafts):
            tokens = Ragged.from_lists([draft.waiting[:STEP_TOKENS] for draft in drafts])
            ready = np.flatnonzero([0 < len(draft.waiting) <= STEP_TOKENS for draft in drafts])
            logits = self._logits(decoding, tokens, seen, ready)
            seen += tokens.lengths
            for draft in drafts:
                del draft.waiting[:STEP_TOKENS]
            for row, scores in zip(ready, logits, strict=True):
                drafts[row].write([drafts[row].sample(scores)])

    @torch.inference_mode()
    def _logits(self, decoding: Decoding, tokens: Ragged, seen: Array, rows: Array) -> Array:
        """Read `tokens`, and score the next token of each of `rows`."""
        last = torch.as_tensor(tokens.offsets[rows + 1] - 1, device=self.device)
        output = self.model(**decoding.feed(tokens, seen), use_cache=False, logits_to_keep=last)
        return output.logits[0].float().cpu().numpy()

    def _reply(self, draft: Draft, shared: int) -> Reply:
        finish = "stop" if draft.grammar.is_accepting() else "length"
        text = self.vocabulary.decode_str(draft.written)
        return Reply(draft.key, text, finish, shared + draft.prompt_tokens, len(draft.written), 0.0)
