"""The report's first lines: whether to ship the model, on what evidence, and what to check first."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from once.report.diagnosis import FEWEST_USERS, is_near_chance, likely_causes
from once.report.evaluations import BASELINES, is_log, main_evaluation, percent, signed, strongest_baseline

MANY_TIES = 0.1  # of the test cases
NARROW = 0.1  # of the catalogue that the lists could have covered

Summary = Mapping[str, Any]


@dataclass(frozen=True)
class Verdict:
    """The answer to "should I ship it?". Its texts put a command or a setting between backticks."""

    answer: Literal["yes", "unsure", "no"]
    headline: str
    baseline: str  # the label of the strongest one
    evidence: str
    cautions: list[str]
    causes: list[str]  # why the model is near chance, if it is


def verdict(summary: Summary) -> Verdict:
    figures = summary["against_baseline"]
    baseline = BASELINES[strongest_baseline(summary["metrics"])]
    near_chance = is_near_chance(summary)
    answer: Literal["yes", "unsure", "no"]
    if figures["users"] < FEWEST_USERS:
        answer, headline = "unsure", "There are too few test users to tell."
    elif near_chance:
        answer, headline = "no", "No. It is close to chance."
    elif _is_behind(figures):
        answer, headline = "no", "No. A simple baseline does better."
    elif figures["gain"] > figures["margin"]:
        answer, headline = "yes", "Yes. It beats every baseline."
    else:
        answer, headline = "unsure", "Not yet. It is not clearly better than a simple baseline."
    evidence = (
        f"Its test {main_evaluation(summary).label} is {percent(figures['model'])}%, against "
        f"{percent(figures['baseline'])}% for the best baseline, {baseline}: {_gain(figures)}."
    )
    if near_chance:
        return Verdict(answer, headline, baseline, evidence, [], likely_causes(summary))
    return Verdict(answer, headline, baseline, evidence, list(_cautions(summary, baseline)), [])


def _cautions(summary: Summary, baseline: str) -> Iterator[str]:
    whole = summary["against_baseline"]
    for key, subject in (
        ("by_popularity", "on items that {} users chose in training"),
        ("by_history", "for users with {} history items"),
    ):
        bands = [row["band"] for row in summary[key] if row["accuracy"] and _is_behind(row["accuracy"])]
        if bands and not _is_behind(whole):
            yield f"{baseline} does better {subject.format(' or '.join(bands))}."
    if summary["split"] in ("per-user", "leave-one-out"):
        dated = summary["statistics"]["splits"]["test"]["first"]
        yield (
            f"The split is {summary['split']}, so training may hold events that came after a test target, "
            "which flatters every model."
            + (" `dataset.split: time` tests as a launch would." if dated else "")
        )
    untied = summary["untied"]
    if is_log(summary) and (tied := 1 - (untied["cases"] if untied else 0) / whole["cases"]) >= MANY_TIES:
        rest = (
            f" On the others the model scores {percent(untied['model'])}%: {_gain(untied)}." if untied else ""
        )
        yield (
            f"{tied:.0%} of the targets tie in time with the event before them, so only the file's order "
            f"makes them later.{rest}"
        )
    catalogue = summary["catalogue"]
    if is_log(summary) and catalogue["coverage"] < NARROW * catalogue["most_coverage"]:
        yield f"Its top tens draw on only {catalogue['coverage']:.1%} of the catalogue."


def _is_behind(figures: Mapping[str, Any]) -> bool:
    return figures["users"] >= FEWEST_USERS and figures["gain"] < -figures["margin"]


def _gain(figures: Mapping[str, Any]) -> str:
    gain = figures["gain"]
    text = f"{percent(abs(gain))} points {'more' if gain >= 0 else 'less'}"
    if (margin := figures["margin"]) is None:
        return text
    interval = f"{signed(gain - margin)} to {signed(gain + margin)}"
    return f"{text} (95% interval over {figures['users']:,} users: {interval})"
