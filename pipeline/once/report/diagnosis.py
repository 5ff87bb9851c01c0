"""Whether a model is near chance, and the causes that this run's own figures point to."""

from collections.abc import Iterator, Mapping
from typing import Any

from once.report.evaluations import (
    BASELINES,
    is_log,
    main_evaluation,
    percent,
    stopping_curve,
    strongest_baseline,
)

FEWEST_USERS = 30  # with fewer, an interval over users cannot be trusted
LEAST_AUC = 0.55
LEAST_LIFT = 1.5  # of a top-k figure, over that of a random order
FEW_POSITIVES = 2000
FEW_WORDS = 2
MOST = 0.5

Summary = Mapping[str, Any]


def is_near_chance(summary: Summary) -> bool:
    """Whether the test figure is barely above chance, or its interval over users reaches down to chance."""
    figures = summary["against_baseline"]
    lowest = figures["model"] - (figures["model_margin"] or 0)
    return _is_low(summary, figures["model"]) or lowest <= _chance(summary)


def likely_causes(summary: Summary) -> list[str]:
    """Sentences that each give a sign and a remedy, the likeliest first."""
    return [*_of_the_signal(summary), *_of_the_data(summary), *_of_the_training(summary)]


def _chance(summary: Summary) -> float:
    return main_evaluation(summary).baselines["random"]["ndcg@10"] if is_log(summary) else 0.5


def _is_low(summary: Summary, figure: float) -> bool:
    return figure <= LEAST_LIFT * _chance(summary) if is_log(summary) else figure < LEAST_AUC


def _of_the_signal(summary: Summary) -> Iterator[str]:
    figures = summary["against_baseline"]
    evaluation = main_evaluation(summary)
    if figures["users"] < FEWEST_USERS or not _is_low(summary, figures["model"]):
        yield f"{figures['users']:,} test users are too few to tell it from chance. Test on more data."
        return
    if _is_low(summary, figures["baseline"]) or strongest_baseline(summary["metrics"]) == "random":
        yield (
            "The baselines are near chance too, so a history may say little about the next choice. Check "
            "under Data that the user, item, time and label columns are the right ones (`dataset.columns`), "
            "and that a user's id stays the same from one visit to the next."
        )
    else:
        yield (
            f"{BASELINES[strongest_baseline(summary['metrics'])]} reaches {percent(figures['baseline'])}%, "
            "so the data has a signal that training missed. "
            + (
                "Try another learning rate: `once ablate recipe.lr=1e-4,1e-3,1e-2`."
                if summary["settings"]["recipe"]["name"] == "best"
                else "`recipe: best` starts from text similarity, and needs less data."
            )
        )
    validation = evaluation.validation[evaluation.key]
    if validation > figures["model"] + 3 * figures["model_margin"]:
        yield (
            f"On validation data it reaches {percent(validation)}%, so the test split may have other users "
            "or items. Compare the splits' dates and sizes."
        )


def _of_the_data(summary: Summary) -> Iterator[str]:
    statistics = summary["statistics"]
    encoder = summary["settings"]["encoder"]
    positives = statistics["splits"]["train"]["positives"]
    if positives < max(FEW_POSITIVES, statistics["items"]):
        yield f"Training has only {positives:,} positives for {statistics['items']:,} items. Add rows."
    first = summary["by_history"][0]
    share = first["accuracy"]["cases"] / summary["against_baseline"]["cases"]
    if first["band"] == "0" and share > MOST:
        yield f"{share:.0%} of the test cases have no history to go by. Give it a longer period."
    first = summary["by_popularity"][0]
    if first["band"] == "0" and first["targets"] > MOST:
        yield (
            f"{first['targets']:.0%} of the test targets are items that no user chose in training, so only "
            "their text can find them."
            + ("" if encoder["model"] or encoder["vectors"] else " Try a pretrained `encoder: minilm`.")
        )
    if summary["distinct_titles"] < MOST * statistics["items"] or statistics["words_per_title"] < FEW_WORDS:
        yield (
            f"The titles say little: {summary['distinct_titles']:,} distinct ones, of "
            f"{statistics['words_per_title']:g} words on average. Add text with `dataset.fields`."
        )


def _of_the_training(summary: Summary) -> Iterator[str]:
    curve = list(next(iter(stopping_curve(summary)[1].values())).items())
    best, _ = max(curve, key=lambda point: point[1])
    if best == curve[-1][0] and int(best) >= summary["settings"]["train"]["epochs"]:
        yield f"Its best epoch was the last one allowed, epoch {best}. Raise `train.epochs`."
    elif best == "0":
        yield "No epoch did better on validation data than the untrained model. Try a lower `recipe.lr`."
