"""What requests cost, and the cap on what one run may spend."""

import json
from dataclasses import dataclass

from once.config.llm import Asked, OpenAILLM, Price
from once.errors import OnceError
from once.genre.ledger import Ledger
from once.genre.payloads import REASONING_TOKENS
from once.genre.questions import Payload, Reply
from once.runtime.environment import BUDGET_USD

CAP = BUDGET_USD.name
DEFAULT_CAP = 1.0
# DVC drops the environment in which an experiment was queued, so a cap may have been set that we cannot see.
DEFAULT_QUEUE_CAP = 0.01
BATCH_DISCOUNT = 0.5
BYTES_PER_TOKEN = 3.5  # of English in JSON; only estimates rely on it
TOKENS_PER_MESSAGE = 5


def chosen_cap(llm: Asked | None) -> float | None:
    """The lower of ONCE_BUDGET_USD and `llm.budget_usd`, or None if the user has set neither."""
    caps = [BUDGET_USD.number(DEFAULT_CAP)] if BUDGET_USD.text() else []
    if isinstance(llm, OpenAILLM) and llm.budget_usd is not None:
        caps.append(llm.budget_usd)
    return min(caps, default=None)


def cap_usd(llm: Asked | None, *, queued: bool = False) -> float:
    """The cap in force: the user's, or the default."""
    if (chosen := chosen_cap(llm)) is not None:
        return chosen
    return DEFAULT_QUEUE_CAP if queued else DEFAULT_CAP


def how_to_set_cap(usd: str, command: str, *, queued: bool) -> str:
    if not queued:
        return f"{CAP}={usd} {command}"
    return (
        f"queue the experiments again with -S +overrides.llm.budget_usd={usd}, or start them with "
        f"`{CAP}={usd} dvc queue start`. DVC forgets the variables of `dvc exp run --queue`."
    )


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
    """A hard cap: a request is sent only if the most that it could cost fits beside all that are in flight.

    The ledger counts what is held for requests in flight as spent, and is saved before they are sent. So it
    is never below the bill, whenever the process is killed. One process at a time may use a ledger.
    """

    ledger: Ledger
    price: Price
    cap: float
    spent: float
    held: float = 0.0
    # Tokens to allow for beyond a request's own bounds, once the server has been seen to bill such.
    extra_input: int = 0
    extra_output: int = 0

    def __post_init__(self) -> None:
        self._saved = self.committed

    @staticmethod
    def open(ledger: Ledger, llm: OpenAILLM) -> "Budget":
        return Budget(ledger, price_of(llm), cap_usd(llm, queued=ledger.queued), ledger.read())

    @property
    def committed(self) -> float:
        return self.spent + self.held

    def save(self) -> None:
        """Write the ledger if the sum has changed, which it never does for a server that sends no bill."""
        if self.committed != self._saved:
            self.ledger.write(self.committed)
            self._saved = self.committed

    def worst(self, body: Payload, *, batch: bool) -> float:
        """The most that a request could cost."""
        inputs, outputs = most_tokens(body)
        return cost(self.price, inputs + self.extra_input, outputs + self.extra_output, batch=batch)

    def observe(self, body: Payload, reply: Reply) -> None:
        """Learn of a server that adds a prompt of its own, or whose reasoning ignores the token limit."""
        inputs, outputs = most_tokens(body)
        if reply.input_tokens > inputs:
            self.extra_input = max(self.extra_input, reply.input_tokens)
        if reply.output_tokens > outputs:
            self.extra_output = max(self.extra_output, 2 * reply.output_tokens, REASONING_TOKENS)

    def hold(self, usd: float) -> bool:
        """Set `usd` aside if it fits under the cap, and say whether it did."""
        if fits := usd == 0 or self.committed + usd <= self.cap:
            self.held += usd
        return fits

    def settle(self, held: float, usd: float) -> None:
        """Replace what was held with what was billed."""
        self.held = max(0.0, self.held - held)
        self.spent += usd

    def exhausted(self, enough: float | None = None) -> OnceError:
        """The error that ends a run at its cap. `enough` is a cap under which the rest would fit."""
        queued = self.ledger.queued
        usd = f"{enough + 0.005:.2f}" if enough else "DOLLARS"
        remedy = how_to_set_cap(usd, self.ledger.command, queued=queued)
        return OnceError(
            f"This {'queue' if queued else 'run'} has spent up to ${self.spent:.4f}, and more requests could "
            f"pass its cap of ${self.cap:g}. Every reply is kept. See `once estimate` for the rest, and go "
            f"on under another cap: {remedy}"
        )
