"""The plans of the stages that train and evaluate."""

from typing import Literal

from once.config.base import Section
from once.config.learner import Kind, Learner, Part
from once.config.model import ModelConfig, Sizes
from once.config.plans import CachePlan, TokenizePlan
from once.errors import OnceError


class TrainPlan(Section):
    """What `train` makes. Only `ingest` can tell the kind of data, so each possible kind is planned."""

    text: TokenizePlan
    cache: CachePlan
    tuned_layers: int
    lora: bool
    profiles: bool
    history: int
    learners: dict[Kind, Learner]
    refusals: dict[Kind, str]  # why the params do not fit a kind
    epochs: int
    seeds: list[int]

    def learner(self, kind: Kind) -> Learner:
        if kind in self.refusals:
            raise OnceError(f"The data is of the kind {kind}. {self.refusals[kind]}")
        return self.learners[kind]

    def model_config_for(self, kind: Kind, *, repeats: bool, sizes: Sizes) -> ModelConfig:
        model = self.learner(kind).model
        recipe = self.learner(kind).recipe
        profiles: Literal["replace", "residual"] = "residual" if recipe.residual_interests else "replace"
        return ModelConfig(
            name=model.name,
            recipe=recipe.name,
            kind=kind,
            text=self.text,
            cache=self.cache,
            tuned_layers=self.tuned_layers,
            lora=recipe.lora if self.lora else None,
            pools_opening=not recipe.standardize,
            content_encoder=model.content_encoder,
            history_encoder=model.history_encoder,
            interaction=model.interaction,
            scorer=recipe.scorer,
            evidence=recipe.evidence if kind == "log" else None,
            item_embedding=recipe.item_embedding,
            profiles=profiles if self.profiles else "none",
            width=recipe.width,
            dropout=recipe.dropout,
            history=self.history,
            repeats=repeats,
            sizes=sizes,
        )


class TrainManifest(Section):
    """What `train` records beside its models."""

    config: ModelConfig
    learner: Learner
    seeds: list[int]
    compute_dtype: str
    tables: str  # the hash of the tables that it read
    plugins: dict[
        str, str
    ]  # the workspace's own Python files that the parts need, with the hashes of their code

    @property
    def has_final_fit(self) -> bool:
        """Whether each seed also has a model that went on to learn from the held-out rows."""
        return self.config.kind == "log" and self.learner.recipe.final_epochs > 0

    @property
    def counted_for_test(self) -> str:
        """The last split that the evidence counts when the test cases are ranked."""
        return "validation" if self.learner.recipe.count_validation else "train"


class EvaluatePlan(Section):
    """What `evaluate` needs beyond the trained models."""

    protocol: str
    parts: list[Part]  # only their classes, so that the code which scores is in this stage's key


class BaselinesPlan(Section):
    """How the baselines read an item's text and a user's history."""

    cache: CachePlan
    tuned_layers: int
    history: int
