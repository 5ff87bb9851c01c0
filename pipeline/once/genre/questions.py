"""What is asked of an LLM, and what comes back."""

from dataclasses import dataclass
from typing import Any

from once.genre.shapes import Answer, BadReply, Shape, conform, find_object

Messages = list[dict[str, str]]
Outcome = Answer | str  # or the fault that left the question without one
Payload = dict[str, Any]  # a request's body: all that shapes its reply

# The finish reasons that make a reply bad, whatever its text.
FAULTS = {"length": "cut_off", "content_filter": "refused", "refusal": "refused"}


@dataclass(frozen=True)
class Task:
    instruction: str
    examples: tuple[tuple[str, str], ...]  # data and reply, which a small local model needs to see
    max_tokens: int
    temperature: float


@dataclass(frozen=True)
class Question:
    task: Task
    data: str  # JSON, so that no text in it can pass for an instruction's end or another field
    shape: Shape
    sample: int = 0  # tells apart several replies to one prompt

    def messages(self, *, examples: bool) -> Messages:
        turns = [("system", self.task.instruction)]
        for data, reply in self.task.examples if examples else ():
            turns += [("user", data), ("assistant", reply)]
        return [{"role": role, "content": content} for role, content in [*turns, ("user", self.data)]]


@dataclass(frozen=True)
class Reply:
    """A raw reply. It is parsed on each use, so that a parser fix costs nothing."""

    key: str
    text: str
    finish: str
    input_tokens: int
    output_tokens: int
    usd: float

    def parse(self, shape: Shape) -> Answer:
        if self.finish in FAULTS:
            raise BadReply(FAULTS[self.finish])
        return conform(shape, find_object(self.text))
