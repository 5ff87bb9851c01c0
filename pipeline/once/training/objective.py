"""The protocol of a training objective."""

from abc import ABC, abstractmethod

from torch import Tensor

from once.training.network import Network


class Objective(ABC):
    """Chooses each step's examples and negatives, and gives their loss.

    A subclass's constructor may name any of these, beside its own settings: `cases` (those of training),
    `seed`, `new_share` (of the validation targets, those that nobody chose in training), and the recipe's
    `batch_size`, `negatives` and `prefixes`. A step must depend on nothing but the seed, the epoch and its
    number, so that a run can resume anywhere.
    """

    needs_user_vectors = False  # whether it multiplies user vectors with item keys
    steps: int  # in an epoch

    def epochs(self, most: int) -> int:
        """How many epochs suit the data, of the `most` that are allowed."""
        return most

    @abstractmethod
    def loss(self, network: Network, epoch: int, step: int) -> Tensor:
        """A scalar to minimise."""
