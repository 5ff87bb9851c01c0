"""What is asked of an LLM, and what comes back."""

from dataclasses import dataclass
from typing import Any

from once.genre.shapes import Answer, BadReply, Shape, find_answer

Messages = list[dict[str, str]]
Outcome = Answer | str  # or the fault that left the question without one
Payload = dict[str, Any]  # a request's body: all that shapes its reply

# The finish reasons that make a reply bad, whatever its text.
FAULTS = {"length": "cut_off", "content_filter": "refused", "refusal": "refused"}
CUT_OFF_ADVICE = (
    "The replies end before the answer does, as they do when a model thinks first. Set "
    "overrides.llm.reasoning_effort to none, or raise overrides.llm.max_tokens to 4000 or so"
)


@dataclass(frozen=True)
class Task:
    """The wording and the sampling settings that all the questions of one GENRE task share."""

    instruction: str
    local_examples: tuple[tuple[str, str], ...]  # data and reply, which a small local model needs to see
    max_tokens: int
    temperature: float
    most_alike: float = 0.5  # the largest share of different rows that can truly have one answer
    examples: tuple[tuple[str, str], ...] = ()  # which every model sees


@dataclass(frozen=True)
class Question:
    """What one row asks of an LLM: the task, the row's data and the shape of a good reply."""

    task: Task
    data: str  # JSON, so that no text in it can pass for an instruction's end or another field
    shape: Shape
    sample: int = 0  # tells apart several replies to one prompt

    def messages(self, *, local: bool) -> Messages:
        turns = [("system", self.task.instruction)]
        for data, reply in self.task.examples + (self.task.local_examples if local else ()):
            turns += [("user", data), ("assistant", reply)]
        return [{"role": role, "content": content} for role, content in [*turns, ("user", self.data)]]


@dataclass(frozen=True)
class Reply:
    """An LLM's raw reply and its cost. It is parsed on each use, so that a parser fix costs nothing."""

    key: str
    text: str
    finish: str
    input_tokens: int
    output_tokens: int
    usd: float

    def parse(self, shape: Shape) -> Answer:
        if self.finish in FAULTS:
            raise BadReply(FAULTS[self.finish])
        return find_answer(shape, self.text)
