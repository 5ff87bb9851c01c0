"""One seed's training, from the network to the final fit on every row."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from once.assembly import (
    COMBINER,
    Content,
    build_objective,
    build_optimizer,
    build_reranker,
    start_network,
)
from once.config.learner import Recipe
from once.config.training import TrainManifest
from once.data.examples import Cases
from once.data.ingested import Ingested
from once.encoders.dire import MeanFusion
from once.evaluation.combining import fit_combiner
from once.evaluation.scoring import Validation
from once.evaluation.text_evidence import reading_texts, weigh_texts
from once.models.evidence.reranker import Reranker
from once.models.index import ItemVectors
from once.runtime import distributed
from once.storage.disk import write_text
from once.storage.weights import write_weights
from once.training import loop
from once.training.checkpoint import Curves
from once.training.item_passes import ItemPasses
from once.training.listeners import AMONG_DRAWN, announce
from once.training.network import Network
from once.training.objective import Objective

SCHEDULES = {"constant": loop.constant, "linear": loop.linear}
FINAL_RATE = 0.4  # of the recipe's learning rates


def model_file(seed: int, *, final: bool) -> str:
    """The name of the evaluated model's file, or of the one that has learnt from every row."""
    return f"{'final' if final else 'seed'}-{seed}.safetensors"


@dataclass(frozen=True)
class SeedTraining:
    """Trains one seed's models into `folder`, whose checkpoints let an interrupted run go on."""

    manifest: TrainManifest
    data: Ingested
    folder: Path
    seed: int
    most_epochs: int

    @property
    def recipe(self) -> Recipe:
        return self.manifest.learner.recipe

    def run(self, content: Content) -> None:
        data = self.data
        recipe = self.recipe
        network = start_network(
            self.manifest.config,
            content,
            categories=data.categories,
            trained=data.training_items(),
            seed=self.seed,
        )
        tuned_later = self._tuned_by_passes(network)
        if tuned_later:
            tuned_later.set_tuning(False)
        optimizer = build_optimizer(recipe, network)
        self._write_curves(self._fit(network, optimizer))
        if tuned_later:
            self._tune_on_items(network, tuned_later)
        items = network.encode(np.arange(len(data.categories)))
        text_weights = (
            weigh_texts(network, items, data, self._reranker(network, items)) if data.written else {}
        )
        with reading_texts(network, items, data, text_weights):
            combiner = self._fit_combiner(network, items) if distributed.rank() == 0 else {}
            self._write_model(network, items, combiner, final=False)
        if self.manifest.has_final_fit:
            self._fit_every_row(network, optimizer)
            items = network.encode(np.arange(len(data.categories)))
            with reading_texts(network, items, data, text_weights):
                self._write_model(network, items, combiner, final=True)

    def _tuned_by_passes(self, network: Network) -> MeanFusion | None:
        """The content encoder, if its layers are tuned after the network and not with it."""
        content = network.content
        wanted = self.recipe.tuning_passes and self.data.is_log and network.recommender.has_user_vectors
        return content if wanted and isinstance(content, MeanFusion) and content.tuning else None

    def _tune_on_items(self, network: Network, content: MeanFusion) -> None:
        """Tune the language model's layers for the trained network, and then fix them again."""
        every = np.arange(len(self.data.categories))
        before = network.encode(every)
        objective = ItemPasses(cases=self.data.cases("train"), network=network, items=before, seed=self.seed)
        ((rate, layers),) = content.learning_rates().items()
        content.set_tuning(True)
        loop.fit(
            network,
            torch.optim.Adam(layers, self.recipe.model_dump()[rate] or self.recipe.lr, fused=True),
            objective,
            validate=lambda _: {},
            monitor=None,
            schedule=loop.linear,
            on_epoch=self._announcer("tune"),
            label="tune",
            seed=self.seed,
            epochs=min(self.recipe.tuning_passes or 0, self.most_epochs),
            patience=self.recipe.patience,
            resume=self.folder / f".tuning-{self.seed}.safetensors",
        )
        network.zero_grad()
        content.set_tuning(False)
        if (own := network.recommender.item_embedding) is not None:
            # The items of training keep the vectors that their events taught, whatever their text now says.
            own.data[objective.items] += (before.table - network.encode(every).table)[objective.items]

    def _objective(self, cases: Cases) -> Objective:
        return build_objective(self.recipe, cases, self.seed, new_share=self.data.new_share)

    def _fit(self, network: Network, optimizer: torch.optim.Optimizer) -> Curves:
        objective = self._objective(self.data.cases("train"))
        validation = Validation(self.data, network)
        return loop.fit(
            network,
            optimizer,
            objective,
            validate=validation,
            monitor=validation.monitor,
            schedule=SCHEDULES[self.recipe.schedule],
            on_epoch=self._announcer("train", validation),
            seed=self.seed,
            epochs=objective.epochs(self.most_epochs),
            patience=self.recipe.patience,
            resume=self.folder / f".checkpoint-{self.seed}.safetensors",
        )

    def _reranker(self, network: Network, items: ItemVectors) -> Reranker | None:
        """With the counts of training, and no combiner yet."""
        log = self.data.log.through("train")
        return build_reranker(self.manifest.config, network.recommender, items, log, {})

    def _fit_combiner(self, network: Network, items: ItemVectors) -> dict[str, Tensor]:
        data = self.data
        reranker = self._reranker(network, items)
        if reranker is None:
            return {}
        combiner = fit_combiner(reranker, data.cases("validation"), data.catalogue("validation"), self.seed)
        return combiner.state_dict(prefix=COMBINER)

    def _fit_every_row(self, network: Network, optimizer: torch.optim.Optimizer) -> None:
        """Go on from the evaluated model, with the held-out rows too."""
        loop.fit(
            network,
            optimizer,
            self._objective(Cases.of_positives(self.data.builder)),
            validate=lambda _: {},
            monitor=None,
            schedule=lambda done: FINAL_RATE * loop.linear(done),
            on_epoch=self._announcer("final_fit"),
            label="final fit",
            seed=self.seed,
            epochs=self.recipe.final_epochs,
            patience=self.recipe.patience,
            resume=self.folder / f".final-{self.seed}.safetensors",
        )

    def _announcer(
        self, phase: str, validation: Validation | None = None
    ) -> Callable[[int, Mapping[str, float]], None]:
        """Tells listeners of an epoch. On a log, a figure's name says if it is among drawn negatives."""
        drawn = []
        if validation and self.data.is_log:
            drawn = (
                ["validation_auc"] if validation.ranks_catalogue else ["validation_auc", "validation_ndcg"]
            )

        def on_epoch(epoch: int, figures: Mapping[str, float]) -> None:
            named = {name + AMONG_DRAWN if name in drawn else name: value for name, value in figures.items()}
            announce({"phase": phase, "seed": self.seed, "epoch": epoch, **named})

        return on_epoch

    def _write_model(
        self, network: Network, items: ItemVectors, combiner: Mapping[str, Tensor], *, final: bool
    ) -> None:
        loop.require_finite(items.table.sum().item())
        if distributed.rank() == 0:
            weights = {**network.learnt_state(), **combiner, "items": items.table}
            write_weights(self.folder / model_file(self.seed, final=final), weights)

    def _write_curves(self, curves: Curves) -> None:
        if distributed.rank() > 0:
            return
        for name, curve in curves.items():
            rows = "".join(f"{epoch},{value}\n" for epoch, value in curve.items())
            write_text(self.folder / name / f"seed-{self.seed}.csv", f"epoch,{name}\n{rows}")
