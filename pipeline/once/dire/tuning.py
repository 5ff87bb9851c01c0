"""The top layers of a language model, tuned through LoRA or in full."""

from peft import LoraConfig, inject_adapter_in_model
from peft.tuners.lora import LoraLayer
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from once.dire.backbone import Backbone
from once.dire.packing import Packing
from once.models.dropout import Dropout


class TopLayers(nn.Module):
    """The tuned top layers of a language model, which turn cached states into its last hidden states."""

    def __init__(self, backbone: Backbone, *, frozen: int) -> None:
        super().__init__()
        self.backbone = backbone
        self.has_lora = False
        self.layers = nn.ModuleList(backbone.layer(n) for n in range(frozen, backbone.architecture.depth))
        self.norm = backbone.final_norm()

    def with_lora(
        self, *, rank: int, alpha: float, dropout: float, targets: str = "query_value"
    ) -> "TopLayers":
        linear = [name for name, module in self.named_modules() if isinstance(module, nn.Linear | Conv1D)]
        config = LoraConfig(
            r=rank,
            lora_alpha=alpha,  # type: ignore[arg-type]
            lora_dropout=dropout,
            target_modules=linear if targets == "all" else list(self.backbone.family.lora_targets),
            fan_in_fan_out=any(isinstance(module, Conv1D) for module in self.modules()),  # as GPT-2 has
        )
        inject_adapter_in_model(config, self)
        self.has_lora = True
        for module in self.modules():
            if isinstance(module, LoraLayer):
                module.cast_input_dtype_enabled = False  # autocast would only cast it back
                module.lora_dropout["default"] = Dropout(dropout)
        for parameter in self.parameters():
            if parameter.requires_grad:
                parameter.data = parameter.data.float()
        return self

    def in_full(self) -> "TopLayers":
        return self.float().requires_grad_(True)

    def forward(self, states: Tensor, packing: Packing) -> Tensor:
        """`[nodes, width]` in and out."""
        states = states[None]
        for layer in self.layers:
            states = self.backbone.run(layer, states, packing.positions, packing)
        return self.norm(states)[0]
