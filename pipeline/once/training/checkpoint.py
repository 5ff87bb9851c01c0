"""All that a run needs to go on, in one safetensors file."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from torch import Tensor
from torch.optim import Optimizer

from once.runtime import distributed
from once.storage.weights import read_weights, write_weights
from once.training.network import Network

Curves = dict[str, dict[int, float]]  # each figure, by epoch


@dataclass
class TrainingState:
    """How far training has come, and the best weights so far."""

    epoch: int = 0  # how many are finished
    step: int = 0  # within the next
    loss: float = 0.0  # summed over those steps
    curves: Curves = field(default_factory=dict)
    best: dict[str, Tensor] = field(default_factory=dict)

    def finish_epoch(self, epoch: int, figures: dict[str, float]) -> None:
        self.epoch = epoch
        self.step = 0
        self.loss = 0.0
        for name, value in figures.items():
            self.curves.setdefault(name, {})[epoch] = value


def save(path: Path, network: Network, optimizer: Optimizer, state: TrainingState) -> None:
    if distributed.rank() == 0:
        groups = {"now": network.training_state(), "best": state.best, **optimizer.state_dict()["state"]}
        tensors = {f"{group}/{name}": value for group, part in groups.items() for name, value in part.items()}
        write_weights(path, tensors, json.dumps([state.epoch, state.step, state.loss, state.curves]))


def restore(path: Path, network: Network, optimizer: Optimizer) -> TrainingState:
    """Load the network and the optimizer in place, if there is a checkpoint."""
    if not path.exists():
        return TrainingState()
    tensors, note = read_weights(path, remedy="Delete it, and that seed's training starts over.")
    groups: dict[str, dict[str, Tensor]] = {"best": {}}
    for key, tensor in tensors.items():
        group, name = key.split("/")
        groups.setdefault(group, {})[name] = tensor.clone()
    network.load_state_dict(groups.pop("now"), strict=False)
    best = groups.pop("best")
    moments = {int(number): part for number, part in groups.items()}
    optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
    epoch, step, loss, stored = json.loads(note)
    curves = {name: {int(key): value for key, value in curve.items()} for name, curve in stored.items()}
    return TrainingState(epoch, step, loss, curves, best)
