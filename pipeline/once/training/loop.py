"""Train until validation AUC stops rising."""

import time
from pathlib import Path

import numpy as np
import torch
from torch.optim import Optimizer

from once.evaluation.metrics import ranking_metrics
from once.evaluation.scoring import score
from once.hashing import derive_seed
from once.progress import progress
from once.training import checkpoint
from once.training.impressions import Impressions
from once.training.network import Network
from once.training.sampling import Sampler

CHECKPOINT_SECONDS = 60.0


def fit(
    network: Network,
    optimizer: Optimizer,
    sampler: Sampler,
    *,
    train: Impressions,
    validation: Impressions,
    epochs: int,
    patience: int,
    in_batch: bool,
    resume: Path,
) -> list[dict[str, float]]:
    """Leave `network` with its best epoch's weights, and return the curve."""
    best, at = checkpoint.restore(resume, network, optimizer)
    saved, items = time.monotonic(), validation.items()
    done = len(at.curve) * sampler.steps + at.step
    with progress(f"train, seed {sampler.seed}", epochs * sampler.steps, "steps", done) as bar:
        while (epoch := len(at.curve)) < epochs and _epochs_since_best(at.curve) < patience:
            network.train()
            total = torch.tensor(at.loss, device=network.compute.device)
            for step in range(at.step, sampler.steps):
                torch.manual_seed(derive_seed(sampler.seed, "dropout", epoch, step))
                loss = network.loss(train, sampler.batch(epoch, step), in_batch=in_batch)
                loss.backward()
                optimizer.step()
                optimizer.zero_grad()
                total += loss.detach()
                bar.update()
                if time.monotonic() - saved >= CHECKPOINT_SECONDS:
                    at.step, at.loss = step + 1, total.item()
                    checkpoint.save(resume, network, optimizer, best, at)
                    saved = time.monotonic()

            scores = score(network.recommender, network.encode(items), items, validation)
            auc = float(np.nanmean(ranking_metrics(validation.labels, scores)["auc"]))
            point = {"epoch": epoch + 1, "loss": total.item() / sampler.steps, "validation_auc": auc}
            at = checkpoint.Position(curve=[*at.curve, point])
            if _epochs_since_best(at.curve) == 0:
                best = {name: tensor.clone() for name, tensor in network.learnt().items()}
            checkpoint.save(resume, network, optimizer, best, at)
            bar.set_postfix(epoch=epoch + 1, validation_auc=f"{auc:.4f}")
    network.load_state_dict(best, strict=False)
    return at.curve


def _epochs_since_best(curve: list[dict[str, float]]) -> int:
    return len(curve) - 1 - int(np.argmax([point["validation_auc"] for point in curve])) if curve else 0
