"""Answer questions from the journal, and ask a back end only for what it lacks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from once.config.settings import LocalLLM, OpenAILLM
from once.genre.journal import Journal
from once.genre.payloads import payload, reply_key
from once.genre.questions import Outcome, Payload, Question, Reply
from once.genre.shapes import BadReply

# Puts in the journal a reply to each request that it can, under the request's key.
Backend = Callable[[Mapping[str, Payload]], None]

UNANSWERED = "unanswered"
PILOT_ROWS = 100  # a large job asks these first, and stops there if most of them fail


@dataclass
class Asker:
    llm: LocalLLM | OpenAILLM
    journal: Journal
    attempts: int
    # The project's exported replies win over this machine's, so that teammates build the same tables.
    exported: Mapping[str, Reply] = field(default_factory=dict)
    used: dict[str, Reply] = field(default_factory=dict)

    def recall(self, questions: Sequence[Question]) -> tuple[list[Outcome], dict[str, Payload]]:
        """Each question's outcome so far, and the distinct requests that would take it further."""
        bodies = [payload(self.llm, question) for question in questions]
        outcomes: list[Outcome] = [UNANSWERED] * len(questions)
        missing, rows = {}, list(range(len(questions)))
        for attempt in range(self.attempts):
            keys = {
                row: reply_key(self.llm, bodies[row], sample=questions[row].sample, attempt=attempt)
                for row in rows
            }
            replies, rows = self.journal.get(keys.values()), []
            for row, key in keys.items():
                if not (reply := self.exported.get(key) or replies.get(key)):
                    missing[key] = bodies[row]
                    continue
                self.used[key] = reply
                try:
                    outcomes[row] = reply.parse(questions[row].shape)
                except BadReply as fault:
                    outcomes[row] = str(fault)
                    rows.append(row)
        return outcomes, missing

    def ask(self, questions: Sequence[Question], backend: Backend) -> list[Outcome]:
        """Each question's answer, or the last attempt's fault."""
        if len(questions) >= 20 * PILOT_ROWS:
            pilot = self.ask(questions[:: len(questions) // PILOT_ROWS], backend)
            if sum(isinstance(outcome, str) for outcome in pilot) > len(pilot) / 2:
                return self.recall(questions)[0]
        tried: set[str] = set()
        while True:
            outcomes, missing = self.recall(questions)
            if not (requests := {key: body for key, body in missing.items() if key not in tried}):
                return outcomes
            tried.update(requests)
            backend(requests)
