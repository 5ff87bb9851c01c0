"""The plain implementation of DIRE: padded, the library's full forward, no cache.

It is the oracle that the fast path is tested against, and the baseline of the benchmarks.
"""

import torch
from peft import LoraConfig, inject_adapter_in_model
from transformers import AutoModel

from once.encoders.base import ContentEncoder
from once.encoders.dire import MeanFusion


def load_model(folder, compute):
    attention = "eager" if compute.dtype == torch.float32 else "sdpa"
    model = AutoModel.from_pretrained(folder, dtype=compute.dtype, attn_implementation=attention)
    return model.to(compute.device).requires_grad_(False).eval()


def last_states(model, sequences):
    """`[items, tokens, width]`, and `[items, tokens]`, which is False on the padding."""
    tokens = torch.as_tensor(sequences.padded(-1), device=model.device).long()
    real = tokens >= 0
    return model(tokens.clamp(min=0), attention_mask=real.long(), use_cache=False).last_hidden_state, real


class PlainEncoder(ContentEncoder):
    """Shares every learning parameter with a DireEncoder, so both put their gradients in the same place."""

    def __init__(self, folder, sequences, fast):
        super().__init__()
        self.sequences, self.fast = sequences, fast
        self.model, top = load_model(folder, fast.hidden_states.compute), fast.hidden_states.top
        if top is None:
            return
        family, frozen = top.backbone.family, fast.hidden_states.states.frozen_layers
        if lora := getattr(top, "peft_config", {}).get("default"):
            depth = self.model.config.num_hidden_layers
            tuned = tuple(f"{family.layers}.{number}." for number in range(frozen, depth))
            names = [name for name, _ in self.model.named_modules() if name.startswith(tuned)]
            targets = [name for name in names if name.endswith(family.lora_targets)]
            config = LoraConfig(
                r=lora.r,
                lora_alpha=lora.lora_alpha,
                target_modules=targets,
                fan_in_fan_out=lora.fan_in_fan_out,
            )
            inject_adapter_in_model(config, self.model)
        for name, parameter in top.named_parameters():
            if parameter.requires_grad:
                if name.startswith("layers."):
                    _, number, rest = name.split(".", 2)
                    name = f"{family.layers}.{frozen + int(number)}.{rest}"
                elif name.startswith("norm."):
                    name = family.norm + name.removeprefix("norm")
                owner, _, leaf = name.rpartition(".")
                setattr(self.model.get_submodule(owner), leaf, parameter)

    def forward(self, items, targets=None):
        fast = self.fast
        with fast.hidden_states.compute.autocast():
            states, real = last_states(self.model, self.sequences.take(items))
        skipped = torch.as_tensor(fast.hidden_states.skipped[items], device=real.device)
        real = real & (torch.arange(real.shape[1], device=real.device) >= skipped[:, None])
        projected = fast.projection((states - fast.mean) * fast.scale)
        if isinstance(fast, MeanFusion):
            logits = torch.zeros_like(projected[..., 0])
        else:
            logits = fast.fusion.hidden(projected).tanh() @ fast.fusion.query
        return (logits.masked_fill(~real, -torch.inf).softmax(dim=1)[..., None] * projected).sum(dim=1)
