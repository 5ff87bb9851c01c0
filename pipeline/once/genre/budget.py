"""What requests cost, and the cap on what one run may spend."""

import json
from dataclasses import dataclass
from pathlib import Path

from once.config.llm import OpenAILLM, Price
from once.errors import OnceError
from once.genre.questions import Payload
from once.runtime.environment import setting
from once.storage.disk import atomic

CAP, DEFAULT_CAP = "ONCE_BUDGET_USD", 1.0
BATCH_DISCOUNT = 0.5
BYTES_PER_TOKEN = 3.5  # of English in JSON; only estimates rely on it
TOKENS_PER_MESSAGE = 5


def price_of(llm: OpenAILLM) -> Price:
    """The online price. A provider that the price list does not know is taken to charge the model's own."""
    if llm.price:
        return llm.price
    if llm.self_hosted:
        return Price(input=0, output=0)
    from genai_prices import Usage, calc_price

    for provider in (llm.provider, None):
        try:
            found = calc_price(Usage(input_tokens=1000, output_tokens=1000), llm.model, provider_id=provider)
        except LookupError:
            continue
        if found.total_price:
            return Price(input=float(found.input_price * 1000), output=float(found.output_price * 1000))
    raise OnceError(
        f"The price of {llm.model} at {llm.provider} is unknown. Give it, in dollars for a million tokens, "
        "as overrides.llm.price: {input: 0.1, output: 0.5}. For a server that sends no bill, give zeros."
    )


def cost(price: Price, input_tokens: float, output_tokens: float, *, batch: bool) -> float:
    return (
        (price.input * input_tokens + price.output * output_tokens) / 1e6 * (BATCH_DISCOUNT if batch else 1)
    )


def likely_input_tokens(body: Payload) -> int:
    return round(_input_bytes(body) / BYTES_PER_TOKEN) + TOKENS_PER_MESSAGE * len(body["messages"])


def most_tokens(body: Payload) -> tuple[int, int]:
    """Upper bounds on a request's input and output tokens: no token is shorter than a byte."""
    limit = body.get("max_completion_tokens") or body["max_tokens"]
    return _input_bytes(body) + TOKENS_PER_MESSAGE * len(body["messages"]), limit


def _input_bytes(body: Payload) -> int:
    schema = body.get("response_format", {}).get("json_schema", {}).get("schema", "")
    texts = [message["content"] for message in body["messages"]]
    return len("".join([*texts, json.dumps(schema, separators=(",", ":"))]).encode())


@dataclass
class Budget:
    """A request is sent only if the most that it could cost fits, beside those of all that are in flight."""

    ledger: Path  # what the run's earlier stages spent
    price: Price
    cap: float
    spent: float
    held: float = 0.0

    @staticmethod
    def open(ledger: Path, price: Price) -> "Budget":
        spent = float(ledger.read_text()) if ledger.exists() else 0.0
        return Budget(ledger, price, setting(CAP, DEFAULT_CAP, least=0), spent)

    def save(self) -> None:
        with atomic(self.ledger) as scratch:
            scratch.write_text(repr(self.spent))

    def worst(self, body: Payload, *, batch: bool) -> float:
        return cost(self.price, *most_tokens(body), batch=batch)

    def hold(self, usd: float) -> bool:
        if fits := usd == 0 or self.spent + self.held + usd <= self.cap:
            self.held += usd
        return fits

    def settle(self, held: float, usd: float) -> None:
        self.held -= held
        self.spent += usd

    def exhausted(self) -> OnceError:
        return OnceError(
            f"This run has spent ${self.spent:.4f}, and another request could pass its cap of ${self.cap:g}. "
            "Every reply is kept. See `once estimate` for the rest, set ONCE_BUDGET_USD, and run `dvc repro`."
        )
