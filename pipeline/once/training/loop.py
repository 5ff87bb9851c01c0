"""Train until validation AUC stops rising."""

import time
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.optim import Optimizer

from once.arrays.numbering import distinct
from once.evaluation.metrics import ranking_metrics
from once.evaluation.scoring import require_finite, score
from once.runtime import distributed
from once.runtime.progress import progress
from once.storage.hashing import derive_seed
from once.training import checkpoint
from once.training.checkpoint import Point, Position
from once.training.impressions import Impressions
from once.training.network import Network
from once.training.sampling import Sampler

CHECKPOINT_SECONDS = 60.0
SAVING_SHARE = 0.05  # of the time: a checkpoint that is slow to write is written less often


def fit(
    network: Network,
    optimizer: Optimizer,
    sampler: Sampler,
    *,
    validation: Impressions,
    epochs: int,
    patience: int,
    resume: Path,
) -> list[Point]:
    """Leave `network` with its best epoch's weights, and return the curve.

    A model that works untrained is validated at epoch 0 too, so that training can only add to it.
    """
    best, at = checkpoint.restore(resume, network, optimizer)
    model, items, due = parallel(network), validation.items(), time.monotonic() + CHECKPOINT_SECONDS
    remembers = "content.memory" in network.changing()
    if remembers:  # then reading the training items for validation also renews its memory of them
        items = distinct(items, sampler.impressions.items())

    def validate(epoch: int, loss: float | None) -> None:
        nonlocal at, best
        scores = score(network.recommender, network.encode(items), items, validation)
        auc = float(np.nanmean(ranking_metrics(validation.labels, scores)["auc"]))
        if all(auc > point["validation_auc"] for point in at.curve):
            best = {name: tensor.clone() for name, tensor in network.learnt().items()}
        at = Position(epoch, curve=[*at.curve, Point(epoch=epoch, loss=loss, validation_auc=auc)])
        checkpoint.save(resume, network, optimizer, best, at)

    starting = at == Position()
    if starting and network.recommender.similarity:
        validate(0, None)
    elif starting and remembers:
        network.encode(items)

    done = at.epoch * sampler.steps + at.step
    with progress(f"train, seed {sampler.seed}", epochs * sampler.steps, "steps", done) as bar:
        while at.epoch < epochs and _epochs_since_best(at.curve) < patience:
            network.train()
            total = torch.tensor(at.loss, device=network.device)
            for step in range(at.step, sampler.steps):
                seed_dropout(derive_seed(sampler.seed, "dropout", at.epoch, step), network.device)
                loss = model(sampler.batch(at.epoch, step))
                loss.backward()
                optimizer.step()
                optimizer.zero_grad()
                total += loss.detach()
                bar.update()
                if time.monotonic() >= due:
                    at.step, at.loss = step + 1, total.item()
                    require_finite(at.loss)
                    start = time.monotonic()
                    checkpoint.save(resume, network, optimizer, best, at)
                    due = start + max(CHECKPOINT_SECONDS, (time.monotonic() - start) / SAVING_SHARE)
            validate(at.epoch + 1, total.item() / sampler.steps)
            bar.set_postfix(epoch=at.epoch, validation_auc=f"{at.curve[-1]['validation_auc']:.4f}")
    network.load_state_dict(best, strict=False)
    return at.curve


def parallel(network: Network) -> nn.Module:
    if distributed.count() == 1:
        return network
    return nn.parallel.DistributedDataParallel(
        network, forward_sync_buffers=False, find_unused_parameters=True
    )


def seed_dropout(seed: int, device: torch.device) -> None:
    """On a CPU, `torch.manual_seed` takes a tenth of a small step to look for other devices."""
    (torch.default_generator if device.type == "cpu" else torch).manual_seed(seed)


def _epochs_since_best(curve: list[Point]) -> int:
    aucs = [point["validation_auc"] for point in curve if point["epoch"]]
    return len(aucs) - 1 - int(np.argmax(aucs)) if aucs else 0
