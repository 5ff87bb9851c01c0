"""Sharing work among the processes (ranks) of torch.distributed. Each function also works with just one."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, distributed

from once.arrays.ragged import Array
from once.runtime.device import Compute

TIMEOUT = timedelta(days=1)  # the first rank may wait long for another run, and torchrun notices a dead rank
Job = TypeVar("Job")


@contextmanager
def joined() -> Iterator[None]:
    """Join the group that torchrun describes, on this process's own GPU if there are any."""
    if cuda := Compute.choose().device.type == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    # Ranks and scores are summed on the host, which NCCL cannot do.
    distributed.init_process_group("cpu:gloo,cuda:nccl" if cuda else "gloo", timeout=TIMEOUT)
    yield
    wait()
    distributed.destroy_process_group()


def rank() -> int:
    return distributed.get_rank() if count() > 1 else 0


def count() -> int:
    return distributed.get_world_size() if distributed.is_available() and distributed.is_initialized() else 1


def wait() -> None:
    if count() > 1:
        distributed.barrier()


def mine(jobs: Sequence[Job]) -> Sequence[Job]:
    """This rank's share of the jobs."""
    return jobs[rank() :: count()]


def summed(tensor: Tensor) -> Tensor:
    if count() > 1:
        distributed.all_reduce(tensor)
    return tensor


def spread(function: Callable[[Array], Tensor], items: Array) -> Tensor:
    """Compute `function(items)` with one slice of the items on each rank, and gather all the rows on each.

    Every rank then computes the same loss, and back-propagates through its own slice alone. That gradient
    is scaled up here, so that DDP's mean over the ranks is the whole gradient.
    """
    if count() == 1:
        return function(items)
    size = -(-len(items) // count())
    own = function(items.take(rank() * size + np.arange(size), mode="clip")).contiguous()
    parts = [torch.empty_like(own) for _ in range(count())]
    distributed.all_gather(parts, own.detach())
    parts[rank()] = own
    if own.requires_grad:
        own.register_hook(lambda gradient: gradient * count())
    return torch.cat(parts)[: len(items)]


def with_mean_gradient(tensor: Tensor) -> Tensor:
    """For a tensor that all ranks compute alike and then use for different examples.

    What made the tensor gets the ranks' mean gradient, just as if they had all computed one loss.
    """
    if count() > 1 and tensor.requires_grad:
        tensor = tensor.view_as(tensor)
        tensor.register_hook(lambda gradient: summed(gradient.contiguous() / count()))
    return tensor
