"""Answer questions from the journal, and ask a back end only for what it lacks."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

from once.config.llm import Asked
from once.genre.journal.database import Journal
from once.genre.payloads import payload, reply_key
from once.genre.questions import Outcome, Payload, Question, Reply
from once.genre.shapes import BadReply, Choice

# Puts in the journal a reply to each request that it can, under the request's key.
Backend = Callable[[Mapping[str, Payload]], None]

UNANSWERED = "unanswered"
REPEATED = "repeated"
PILOT_ROWS = 100  # a large job asks these first, and stops there if clearly too many fail
LEAST_REPEATS = 10  # fewer equal answers than this may be chance


@dataclass
class Asker:
    """Answers questions from stored replies, and asks again where a reply is bad, up to `attempts` times."""

    llm: Asked
    journal: Journal
    attempts: int
    # The project's exported replies win over this machine's, so that teammates build the same tables.
    exported: Mapping[str, Reply] = field(default_factory=dict)
    used: dict[str, tuple[Payload, Reply]] = field(default_factory=dict)  # each reply read, with its request

    def recall(
        self, questions: Sequence[Question], tried: Collection[str] = ()
    ) -> tuple[list[Outcome], dict[str, Payload]]:
        """Each question's outcome so far, and the distinct requests to make next, other than those `tried`.

        The requests are all of the lowest attempt, so that a resumed run asks in an unbroken run's order.
        The latest usable attempt wins. So an answer, and the prompts built on it, stay as they are when a
        better parser can read an earlier attempt too.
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
            replies = self.journal.get(keys.values())
            lowest = not missing
            rows = []
            for row, key in keys.items():
                unanswered = isinstance(outcomes[row], str)
                if not (reply := self.exported.get(key) or replies.get(key)):
                    if unanswered and lowest and key not in tried:
                        missing[key] = bodies[row]
                    continue
                self.used[key] = bodies[row], reply
                rows.append(row)
                try:
                    outcomes[row] = reply.parse(questions[row].shape)
                except BadReply as fault:
                    if unanswered:
                        outcomes[row] = str(fault)
        return _without_repeats(questions, outcomes), missing

    def ask(self, questions: Sequence[Question], backend: Backend, max_failed: float) -> list[Outcome]:
        """Each question's answer, or the last attempt's fault."""
        if len(questions) >= 20 * PILOT_ROWS:
            pilot = self.ask(questions[:: len(questions) // PILOT_ROWS], backend, max_failed)
            allowed = max_failed * len(pilot)
            deviation = (allowed * (1 - max_failed)) ** 0.5
            if sum(isinstance(outcome, str) for outcome in pilot) > allowed + 3 * deviation:
                return self.recall(questions)[0]
        tried: set[str] = set()
        while True:
            outcomes, requests = self.recall(questions, tried)
            if not requests:
                return outcomes
            tried.update(requests)
            backend(requests)


def _without_repeats(questions: Sequence[Question], outcomes: list[Outcome]) -> list[Outcome]:
    """One answer to most of the rows, where each should have its own, is a placeholder whatever it says."""
    texts = [_free_text(question, outcome) for question, outcome in zip(questions, outcomes, strict=True)]
    answers = {question.data: text for question, text in zip(questions, texts, strict=True) if text}
    for answer, count in Counter(answers.values()).most_common(1):
        if count >= LEAST_REPEATS and count > questions[0].task.most_alike * len(answers):
            return [REPEATED if text == answer else kept for text, kept in zip(texts, outcomes, strict=True)]
    return outcomes


def _free_text(question: Question, outcome: Outcome) -> str | None:
    """What the model wrote itself. A choice is left out, since a row's own options can force it."""
    if isinstance(outcome, str):
        return None
    written = [outcome[name] for name, kind in question.shape.items() if not isinstance(kind, Choice)]
    return str(written) if any(written) else None
