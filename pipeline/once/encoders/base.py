"""The protocol of a content encoder."""

from abc import ABC, abstractmethod

from torch import Tensor, nn

from once.arrays.ragged import Array


class ContentEncoder(nn.Module, ABC):
    """Turns items, given by their numbers, into vectors of the model's width.

    A subclass's constructor may name any of these, beside its own settings: `tokens` (an Arrow table with a
    row for each item), `hidden_states` (the language model's, or None under `encoder: words`), `vocabulary`,
    `word_width`, `word_vectors`, `width`, `dropout` and `device`.
    """

    @abstractmethod
    def forward(self, items: Array, targets: Array | None = None) -> Tensor:
        """`[N, D]`. A training step also says which of `items` are candidates."""

    def prepare(self, items: Array) -> None:
        """Called once before training, with the items that training will read."""

    def learning_rates(self) -> dict[str, list[Tensor]]:
        """The parameters that have a learning rate of their own, by the recipe's key for it."""
        return {}

    @property
    def item_buffers(self) -> tuple[str, ...]:
        """The buffers that remember items between steps. Checkpoints hold them; models do not."""
        return ()

    def state_without_frozen(self) -> dict[str, Tensor]:
        """The state, less the pretrained weights that training leaves alone."""
        frozen = {name for name, parameter in self.named_parameters() if not parameter.requires_grad}
        return {name: tensor for name, tensor in self.state_dict().items() if name not in frozen}

    def learnt_state(self) -> dict[str, Tensor]:
        """The weights that a trained model stores."""
        state = self.state_without_frozen()
        return {name: tensor for name, tensor in state.items() if name not in self.item_buffers}
