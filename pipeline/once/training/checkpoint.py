"""All that a run needs to go on, in one safetensors file."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.optim import Optimizer

from once.disk import atomic
from once.training.network import Network


@dataclass
class Position:
    step: int = 0  # within the epoch that follows the last of `curve`
    loss: float = 0.0  # summed over those steps
    curve: list[dict[str, float]] = field(default_factory=list)


def save(
    path: Path, network: Network, optimizer: Optimizer, best: dict[str, Tensor], position: Position
) -> None:
    groups = {"now": network.learnt(), "best": best, **optimizer.state_dict()["state"]}
    tensors = {f"{group}/{name}": tensor for group, part in groups.items() for name, tensor in part.items()}
    with atomic(path) as scratch:
        save_file(tensors, scratch, {"position": json.dumps(asdict(position))})


def restore(path: Path, network: Network, optimizer: Optimizer) -> tuple[dict[str, Tensor], Position]:
    """Load the network and the optimizer in place, and return the best weights so far and the position."""
    if not path.exists():
        return {}, Position()
    groups: dict[str, dict[str, Tensor]] = {"best": {}}
    for key, tensor in load_file(path).items():
        group, name = key.split("/")
        groups.setdefault(group, {})[name] = tensor.clone()
    network.load_state_dict(groups.pop("now"), strict=False)
    best = groups.pop("best")
    optimizer.load_state_dict(
        optimizer.state_dict() | {"state": {int(n): part for n, part in groups.items()}}
    )
    return best, Position(**json.loads(safe_open(path, "pt").metadata()["position"]))
