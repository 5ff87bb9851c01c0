"""What a task produced: coverage, faults, cost, the paper's Table 1 figures and a few samples."""

from collections import Counter
from collections.abc import Collection, Sequence

import polars as pl

from once.config.llm import TaskPlan
from once.data.tables import count_words, mean
from once.errors import OnceError
from once.genre.asking import REPEATED, UNANSWERED
from once.genre.questions import CUT_OFF_ADVICE, Outcome, Reply
from once.genre.tasks.jobs import Job

SAMPLES = 5


def audit(
    job: Job,
    table: pl.DataFrame,
    outcomes: Sequence[Outcome],
    replies: Collection[Reply],
    items: pl.DataFrame,
) -> dict[str, object]:
    """The content of audit.json. Its tokens and dollars are what the replies cost when they were bought."""
    answered = [row for row, outcome in enumerate(outcomes) if not isinstance(outcome, str)]
    return {
        "rows": len(outcomes),
        "answered": table.height,
        "coverage": table.height / len(outcomes) if outcomes else None,
        "failed": _faults(outcomes),
        "requests": len(replies),
        "input_tokens": sum(reply.input_tokens for reply in replies),
        "output_tokens": sum(reply.output_tokens for reply in replies),
        "usd": round(sum(sorted(reply.usd for reply in replies)), 8),
        **_figures(job.plan, table, items),
        "samples": [
            {"before": job.questions[row].data, "after": outcomes[row]}
            for row in answered[:: max(1, len(answered) // SAMPLES)][:SAMPLES]
        ],
    }


def allowed_failures(rows: int, max_failed: float) -> int:
    """One failed row never stops a job, however small, unless it is the only row or no failure is allowed."""
    return max(int(max_failed * rows), 1 if max_failed > 0 and rows > 1 else 0)


def require_coverage(plan: TaskPlan, outcomes: Sequence[Outcome]) -> None:
    faults = _faults(outcomes)
    failed = sum(faults.values())
    if failed <= allowed_failures(len(outcomes), plan.max_failed):
        return
    # Rows that were never asked, because a pilot failed, say nothing of the cause.
    commonest = next((fault for fault in faults if fault != UNANSWERED), UNANSWERED)
    if commonest == "cut_off" and plan.backend == "openai":
        advice = CUT_OFF_ADVICE
    elif commonest == REPEATED:
        advice = (
            "The model gives different rows the same answer. Choose another model, or if that answer is "
            "right, raise most_alike in a task file"
        )
    else:
        advice = (
            "Choose another model or source, or raise overrides.augment.attempts or "
            "overrides.augment.max_failed"
        )
    raise OnceError(
        f"{plan.task}: {failed} of {len(outcomes)} rows have no usable reply "
        f"({', '.join(f'{count} {fault}' for fault, count in faults.items())}), more than the "
        f"{plan.max_failed:.0%} allowed. Every reply is kept. {advice}."
    )


def _faults(outcomes: Sequence[Outcome]) -> dict[str, int]:
    return dict(Counter(outcome for outcome in outcomes if isinstance(outcome, str)).most_common())


def _figures(plan: TaskPlan, table: pl.DataFrame, items: pl.DataFrame) -> dict[str, object]:
    if plan.file.into == "profile":
        return {f"{terms}_per_user": mean(table[terms].list.len()) for terms in ("topics", "regions")}
    if plan.file.into == "history":
        titles = Counter(table["title"].str.to_lowercase())
        return {
            "items_per_new_user": mean(table["user"].unique_counts()),
            "repeated_titles": table.height - len(titles),
            "most_repeated": {title: count for title, count in titles.most_common(SAMPLES) if count > 1},
            "titles_of_real_items": sum(titles[title] for title in set(items["title"].str.to_lowercase())),
        }
    words = {key: count_words(table[column]).cast(int) for key, column in plan.columns.items()}
    if "title" not in words:
        return {f"words_per_{key}": mean(counts) for key, counts in words.items()}
    titles_before = table.select("item_id").join(items, on="item_id", maintain_order="left")["title"]
    return {"added_words_per_title": mean(words["title"] - count_words(titles_before))}
