"""A model's parts, by the names that its preset gives them."""

from collections.abc import Callable

from torch import nn

from once.models import history, interaction
from once.models.sequences import MIXERS, Pooling


def pooling(name: str, *, width: int, dropout: float = 0.0) -> nn.Module:
    return Pooling(mixer=MIXERS[name](width=width) if name in MIXERS else None, width=width, dropout=dropout)


def history_encoder(
    name: str, *, users: int, categories: int, vectors: int, width: int, dropout: float
) -> history.HistoryEncoder:
    special: dict[str, Callable[[], history.HistoryEncoder]] = {
        "long_and_short_term": lambda: history.LongAndShortTerm(users=users, width=width),
        "poly_attention": lambda: history.PolyAttention(
            categories=categories, interests=vectors, width=width
        ),
        "local_activation": lambda: history.LocalActivation(width=width),
        "behavior_sequence": lambda: history.BehaviorSequence(width=width, dropout=dropout),
    }
    return special[name]() if name in special else history.Pooled(pooling=pooling(name, width=width))


def interaction_module(name: str, *, vectors: int, width: int) -> interaction.Interaction:
    """`vectors` is how many the history encoder gives for a user."""
    modules: dict[str, Callable[[], interaction.Interaction]] = {
        "dot": interaction.Dot,
        "target_aware": lambda: interaction.TargetAware(width=width),
        "deep": lambda: interaction.Deep(vectors=vectors, width=width),
        "deep_and_cross": lambda: interaction.DeepAndCross(width=width),
        "inner_product": lambda: interaction.InnerProduct(width=width),
    }
    return modules[name]()
