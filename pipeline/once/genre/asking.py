"""Answer questions from the journal, and ask a back end only for what it lacks."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

from once.config.llm import LocalLLM, OpenAILLM
from once.genre.journal.database import Journal
from once.genre.payloads import payload, reply_key
from once.genre.questions import Outcome, Payload, Question, Reply
from once.genre.shapes import BadReply

# Puts in the journal a reply to each request that it can, under the request's key.
Backend = Callable[[Mapping[str, Payload]], None]

UNANSWERED = "unanswered"
PILOT_ROWS = 100  # a large job asks these first, and stops there if clearly too many fail


@dataclass
class Asker:
    llm: LocalLLM | OpenAILLM
    journal: Journal
    attempts: int
    # The project's exported replies win over this machine's, so that teammates build the same tables.
    exported: Mapping[str, Reply] = field(default_factory=dict)
    used: dict[str, Reply] = field(default_factory=dict)

    def recall(
        self, questions: Sequence[Question], tried: Collection[str] = ()
    ) -> tuple[list[Outcome], dict[str, Payload]]:
        """Each question's outcome so far, and the distinct requests to make next, other than those `tried`.

        Those are of one attempt, the lowest, so that a resumed run asks in an unbroken run's order.
        """
        bodies = [payload(self.llm, question) for question in questions]
        outcomes: list[Outcome] = [UNANSWERED] * len(questions)
        missing: dict[str, Payload] = {}
        rows = list(range(len(questions)))
        for attempt in range(self.attempts):
            keys = {
                row: reply_key(self.llm, bodies[row], sample=questions[row].sample, attempt=attempt)
                for row in rows
            }
            replies, rows, lowest = self.journal.get(keys.values()), [], not missing
            for row, key in keys.items():
                if not (reply := self.exported.get(key) or replies.get(key)):
                    if lowest and key not in tried:
                        missing[key] = bodies[row]
                    continue
                self.used[key] = reply
                try:
                    outcomes[row] = reply.parse(questions[row].shape)
                except BadReply as fault:
                    outcomes[row] = str(fault)
                    rows.append(row)
        return outcomes, missing

    def ask(self, questions: Sequence[Question], backend: Backend, max_failed: float) -> list[Outcome]:
        """Each question's answer, or the last attempt's fault."""
        if len(questions) >= 20 * PILOT_ROWS:
            pilot = self.ask(questions[:: len(questions) // PILOT_ROWS], backend, max_failed)
            allowed = max_failed * len(pilot)
            if (
                sum(isinstance(outcome, str) for outcome in pilot)
                > allowed + 3 * (allowed * (1 - max_failed)) ** 0.5
            ):
                return self.recall(questions)[0]
        tried: set[str] = set()
        while True:
            outcomes, requests = self.recall(questions, tried)
            if not requests:
                return outcomes
            tried.update(requests)
            backend(requests)
