"""The hook through which transformers' layers call an attention of ours."""

from typing import Any, Protocol

from torch import Tensor, nn
from transformers import AttentionInterface

ATTENTION = "once"  # pass as a model's `attn_implementation`


class Layout(Protocol):
    """An arrangement of packed tokens, which computes attention so that each sees only its own sequence."""

    def attend(
        self, module: nn.Module, query: Tensor, key: Tensor, value: Tensor, **options: Any
    ) -> Tensor: ...


def _attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    layout: Layout | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    if layout is None:
        return AttentionInterface()["sdpa"](module, query, key, value, attention_mask, **options)
    return layout.attend(module, query, key, value, **options), None


AttentionInterface.register(ATTENTION, _attention)
