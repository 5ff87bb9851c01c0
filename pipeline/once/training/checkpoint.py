"""All that a run needs to go on, in one safetensors file."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TypedDict

from torch import Tensor
from torch.optim import Optimizer

from once.runtime import distributed
from once.storage.weights import read_weights, write_weights
from once.training.network import Network


class Point(TypedDict):
    epoch: int
    loss: float | None
    validation_auc: float


@dataclass
class Position:
    epoch: int = 0  # how many are finished
    step: int = 0  # within the next
    loss: float = 0.0  # summed over those steps
    curve: list[Point] = field(default_factory=list)


def save(
    path: Path, network: Network, optimizer: Optimizer, best: dict[str, Tensor], position: Position
) -> None:
    if distributed.rank() == 0:
        groups = {"now": network.changing(), "best": best, **optimizer.state_dict()["state"]}
        tensors = {f"{group}/{name}": value for group, part in groups.items() for name, value in part.items()}
        write_weights(path, tensors, json.dumps(asdict(position)))


def restore(path: Path, network: Network, optimizer: Optimizer) -> tuple[dict[str, Tensor], Position]:
    """Load the network and the optimizer in place, and return the best weights so far and the position."""
    if not path.exists():
        return {}, Position()
    tensors, position = read_weights(path, remedy="Delete it, and that seed's training starts over.")
    groups: dict[str, dict[str, Tensor]] = {"best": {}}
    for key, tensor in tensors.items():
        group, name = key.split("/")
        groups.setdefault(group, {})[name] = tensor.clone()
    network.load_state_dict(groups.pop("now"), strict=False)
    best = groups.pop("best")
    optimizer.load_state_dict(
        optimizer.state_dict() | {"state": {int(n): part for n, part in groups.items()}}
    )
    return best, Position(**json.loads(position))
