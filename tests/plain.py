"""The plain implementation of DIRE: padded, the library's full forward, no cache.

It is the oracle that the fast path is tested against.
"""

import torch
from peft import LoraConfig, inject_adapter_in_model
from transformers import AutoModel


class PlainEncoder(torch.nn.Module):
    """Shares every learning parameter with a DireEncoder, so both put their gradients in the same place."""

    def __init__(self, folder, sequences, fast):
        super().__init__()
        self.sequences, self.fast = sequences, fast
        self.model = AutoModel.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")
        self.model.requires_grad_(False).eval()
        if fast.top is None:
            return
        family, frozen = fast.top.backbone.family, fast.states.frozen_layers
        if lora := getattr(fast.top, "peft_config", {}).get("default"):
            depth = self.model.config.num_hidden_layers
            tuned = tuple(f"{family.layers}.{number}." for number in range(frozen, depth))
            names = [name for name, _ in self.model.named_modules() if name.startswith(tuned)]
            targets = [name for name in names if name.endswith(family.lora_targets)]
            config = LoraConfig(r=lora.r, lora_alpha=lora.lora_alpha, target_modules=targets)
            inject_adapter_in_model(config, self.model)
        for name, parameter in fast.top.named_parameters():
            if parameter.requires_grad:
                if name.startswith("layers."):
                    _, number, rest = name.split(".", 2)
                    name = f"{family.layers}.{frozen + int(number)}.{rest}"
                owner, _, leaf = name.rpartition(".")
                setattr(self.model.get_submodule(owner), leaf, parameter)

    def forward(self, items):
        tokens = torch.as_tensor(self.sequences.take(items).padded(-1)).long()
        real, fast = tokens >= 0, self.fast
        states = self.model(input_ids=tokens.clamp(min=0), attention_mask=real.long()).last_hidden_state
        projected = fast.projection((states - fast.mean) * fast.scale)
        logits = fast.fusion.hidden(projected).tanh() @ fast.fusion.query
        real[:, : fast.unpooled] = False
        return (logits.masked_fill(~real, -torch.inf).softmax(dim=1)[..., None] * projected).sum(dim=1)
