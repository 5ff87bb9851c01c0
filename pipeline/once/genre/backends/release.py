"""The `release` back end: answers from the GPT-3.5 logs that the paper's authors published."""

import json
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl

from once.data.release_histories import read_histories, read_ids
from once.errors import OnceError
from once.genre.questions import Outcome
from once.genre.shapes import Answer, BadReply, Text, conform, json_objects
from once.genre.tasks.jobs import Job

NOT_RELEASED = "not_released"
SUMMARY = re.compile(r"([^\t]+)\t\s*\[(?:newtitle|description)\]:?(.*)")
# The logs are prose, so a refusal is known only by its wording.
REFUSAL = re.compile(
    r"^(I'm sorry|Sorry|I apologize|Unfortunately|Unable to)\b.*\b(I|title|description|information)\b"
    r"|Please provide a|^This book is (currently )?not available|^There is no (information|description)"
    r"|is a book with an? (unknown|undisclosed) (plot|content|narrative|title|description)",
)
SAYS_NOTHING = re.compile(r"^(?:(?!\. ).){1,200} is a (book|novel)\.?$")


def answer_from_release(
    job: Job, files: Mapping[str, Path], items: pl.DataFrame, users: pl.DataFrame
) -> tuple[list[Outcome], dict[str, int]]:
    """Each row's outcome, and a count of the logs' lines by what became of them."""
    by_user = "user_id" in job.rows.columns
    lines = Counter[str]()
    ids = job.rows["user_id" if by_user else "item_id"].to_list()
    samples = job.rows.get_column("sample", default=pl.zeros(len(ids), pl.Int8, eager=True)).to_list()
    names = read_ids(files["users"]) if by_user else None
    logs = [_read_log(path, names, lines) for role, path in files.items() if role.startswith("log")]
    outcomes: list[Outcome] = []
    for name, sample, question in zip(ids, samples, job.questions, strict=True):
        outcome: Outcome = NOT_RELEASED
        for raw in logs[sample].pop(name, []):  # a later line is a retry, and wins if it is usable
            try:
                answer = _parse(raw, question.shape)
            except BadReply as fault:
                lines[str(fault)] += 1
                outcome = outcome if isinstance(outcome, dict) else str(fault)
            else:
                lines["superseded" if isinstance(outcome, dict) else "used"] += 1
                outcome = answer
        outcomes.append(outcome)
    lines["not_in_this_data"] += sum(len(raws) for log in logs for raws in log.values())
    if by_user:
        answered = {name for name, outcome in zip(ids, outcomes, strict=True) if isinstance(outcome, dict)}
        _refuse_leak(read_histories(files), items, users.filter(pl.col("user_id").is_in(answered)))
    return outcomes, dict(sorted(lines.items()))


def _read_log(path: Path, users: list[str] | None, lines: Counter[str]) -> dict[str, list[Any]]:
    """The raw replies for each item or user, in the file's order."""
    log: dict[str, list[Any]] = {}
    for line in filter(str.strip, path.read_text("utf-8-sig", "replace").split("\n")):
        try:
            if users is None:
                name, raw = SUMMARY.findall(line)[0]
            else:
                raw = json.loads(line)
                name = users[raw["uid"]]
            log.setdefault(name.strip(), []).append(raw)
        except (ValueError, LookupError, TypeError):
            lines["unreadable"] += 1
    return log


def _parse(raw: Any, shape: Mapping[str, Any]) -> Answer:
    if isinstance(raw, str):
        text = Text().parse(raw[:1000])
        if "description" in shape and SAYS_NOTHING.match(text):
            raise BadReply("empty")
        if REFUSAL.search(text):
            raise BadReply("refused")
        return dict.fromkeys(shape, text)
    if "topics" in shape:
        interest = raw.get("interest")
        return conform(
            dict(shape), _sections(interest) if isinstance(interest, str) else {"topics": interest}
        )
    text = str(raw.get("news", raw.get("book", ""))).strip()
    if not (objects := json_objects(text)):
        raise BadReply("malformed" if text else "empty")
    item = objects[0]
    answer = conform({name: kind for name, kind in shape.items() if name != "category"}, item)
    # The authors let the model choose any category.
    return answer | {"category": str(item.get("category") or "").strip().lower()}


def _sections(text: str) -> dict[str, list[str]]:
    """A MIND profile: `[topics]`, lines that start with a dash, and optionally `[region]` and more."""
    topics, _, regions = text.lower().partition("[region")
    found = [re.findall(r"^\s*-\s*(\w.*?)\s*$", part, re.MULTILINE) for part in (topics, regions)]
    return {
        "topics": found[0],
        "regions": [name for name in found[1] if name not in ("none", "n/a", "unknown")],
    }


def _refuse_leak(released: Mapping[str, list[str]], items: pl.DataFrame, users: pl.DataFrame) -> None:
    """A reply may draw on nothing but the user's own history here. Order and repeats do not matter."""
    ids = items["item_id"].to_list()
    leaks = {
        user: sorted(beyond)
        for user, history in users.select("user_id", "history").iter_rows()
        if (beyond := set(released.get(user, ["an unknown history"])) - {ids[item] for item in history})
    }
    if leaks:
        user, extra = next(iter(leaks.items()))
        raise OnceError(
            f"The released replies would leak: for {len(leaks)} of {users.height} users they were written "
            "from items beyond the user's history in this data set, which can be their targets "
            f"(user {user}: {', '.join(extra[:5])}). Use augment: cs, which reads no history, or another llm."
        )
