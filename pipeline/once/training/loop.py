"""Train until the validation metric stops rising."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.optim import Optimizer

from once.arrays.ragged import Array
from once.errors import OnceError
from once.runtime import distributed
from once.runtime.progress import progress
from once.storage.hashing import derive_seed
from once.training import checkpoint
from once.training.checkpoint import Curves
from once.training.network import Network
from once.training.objective import Objective
from once.training.time_limit import require_time

CHECKPOINT_SECONDS = 60.0
SAVING_SHARE = 0.05  # of the time: a checkpoint that is slow to write is written less often
WARM_UP = 0.05  # of the steps

Schedule = Callable[[float], float]  # from the share of the steps that are done to a factor on every rate


def constant(done: float) -> float:
    return 1.0


def linear(done: float) -> float:
    """A short warm-up, and then a straight fall to zero."""
    return min(0.01 + done / WARM_UP, (1 - done) / (1 - WARM_UP))


def fit(
    network: Network,
    optimizer: Optimizer,
    objective: Objective,
    *,
    validate: Callable[[Network], dict[str, float]],
    monitor: str | None,
    schedule: Schedule = constant,
    on_epoch: Callable[[int, dict[str, float]], None] = lambda epoch, figures: None,
    label: str = "train",
    seed: int,
    epochs: int,
    patience: int,
    resume: Path,
) -> Curves:
    """Leave `network` with the weights of the epoch whose `monitor` was highest, and return the curves.

    A model that works untrained is validated at epoch 0 too, so that training can only add to it. With no
    `monitor`, the last epoch's weights stay. `on_epoch` hears of every epoch, also of those before a crash.
    """
    state = checkpoint.restore(resume, network, optimizer)
    for epoch in sorted({epoch for curve in state.curves.values() for epoch in curve}):
        on_epoch(epoch, {name: at[epoch] for name, at in state.curves.items() if epoch in at})
    model = _parallel(network)
    due = time.monotonic() + CHECKPOINT_SECONDS

    def finish_epoch(epoch: int, losses: dict[str, float]) -> None:
        figures = losses | validate(network)
        if monitor and all(figures[monitor] > value for value in state.curves.get(monitor, {}).values()):
            state.best = {name: tensor.clone() for name, tensor in network.learnt_state().items()}
        state.finish_epoch(epoch, figures)
        checkpoint.save(resume, network, optimizer, state)
        on_epoch(epoch, figures)

    def is_patient() -> bool:
        return monitor is None or _epochs_since_best(state.curves.get(monitor, {})) < patience

    if monitor and not (state.curves or state.step):
        if network.recommender.works_untrained:
            finish_epoch(0, {})
        elif network.content.item_buffers:
            validate(network)  # which reads every item once, and so fills them

    done = state.epoch * objective.steps + state.step
    with progress(f"{label}, seed {seed}", epochs * objective.steps, "steps", done) as bar:
        while state.epoch < epochs and is_patient():
            network.train()
            total = torch.tensor(state.loss, device=network.device)
            for step in range(state.step, objective.steps):
                _seed_dropout(derive_seed(seed, "dropout", state.epoch, step), network.device)
                factor = schedule((state.epoch + step / objective.steps) / epochs)
                for group in optimizer.param_groups:
                    group["lr"] = factor * group.setdefault("initial_lr", group["lr"])
                loss = model(partial(objective.loss, epoch=state.epoch, step=step))
                loss.backward()
                optimizer.step()
                optimizer.zero_grad()
                total += loss.detach()
                bar.update()
                require_time()
                if (start := time.monotonic()) >= due:
                    state.step = step + 1
                    state.loss = total.item()
                    require_finite(state.loss)
                    checkpoint.save(resume, network, optimizer, state)
                    due = start + max(CHECKPOINT_SECONDS, (time.monotonic() - start) / SAVING_SHARE)
            finish_epoch(state.epoch + 1, {"loss": total.item() / objective.steps})
            shown = monitor or "loss"
            bar.set_postfix({"epoch": state.epoch, shown: f"{state.curves[shown][state.epoch]:.4f}"})
    network.load_state_dict(state.best, strict=False)
    return state.curves


def require_finite(values: Array | float) -> None:
    if not np.isfinite(values).all():
        raise OnceError("Some scores are not finite: training diverged. Lower overrides.recipe.lr.")


def _parallel(network: Network) -> nn.Module:
    if distributed.count() == 1:
        return network
    parallel = nn.parallel.DistributedDataParallel
    if network.recommender.sparse_gradients:  # which NCCL cannot add up, and which all ranks have alike
        parallel._set_params_and_buffers_to_ignore_for_model(network, ["recommender.item_embedding"])
    return parallel(network, forward_sync_buffers=False, find_unused_parameters=True)


def _seed_dropout(seed: int, device: torch.device) -> None:
    """On a CPU, `torch.manual_seed` takes a tenth of a small step to look for other devices."""
    (torch.default_generator if device.type == "cpu" else torch).manual_seed(seed)


def _epochs_since_best(curve: dict[int, float]) -> int:
    values = [value for epoch, value in curve.items() if epoch]
    return len(values) - 1 - int(np.argmax(values)) if values else 0
