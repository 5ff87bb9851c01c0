"""A language model whose parts are read from its safetensors files one at a time."""

import copy
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel

from once.dire.architecture import Architecture
from once.dire.attention import ATTENTION, Layout
from once.dire.packing import Packing
from once.errors import OnceError
from once.runtime.device import Compute, to_device


class Backbone:
    """A pretrained language model whose layers are loaded one at a time, so it need not fit in memory."""

    def __init__(self, folder: Path, compute: Compute) -> None:
        self.folder = folder
        self.compute = compute
        self.architecture = Architecture.read(folder)
        self.family = self.architecture.family
        config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
        with torch.device("meta"):
            self._skeleton = AutoModel.from_config(
                config,
                attn_implementation="eager" if self.family.position_bias else ATTENTION,
                dtype=torch.get_default_dtype(),  # meanwhile, the library makes it every thread's default
                trust_remote_code=False,
            )
        self._stored = self._find_weights()
        self._rotary = None
        if self.family.rotary:
            self._rotary = type(self._skeleton.get_submodule(self.family.rotary))(config).to(compute.device)
        if self.family.position_bias:
            self._skeleton.encoder.relative_attention_bias = self._load("encoder.relative_attention_bias")

    def layer(self, number: int) -> nn.Module:
        return self._load(f"{self.family.layers}.{number}")

    def final_norm(self) -> nn.Module:
        return self._load(self.family.norm) if self.family.norm else nn.Identity()

    def embed(self, tokens: Tensor, positions: Tensor) -> Tensor:
        """Equation 1, from two `[1, nodes]` to `[1, nodes, width]`."""
        family = self.family
        embedding: Any = self._load(family.embedding)
        if family.rotary:
            return embedding(tokens)
        if family.positions:
            return embedding(tokens) + self._load(family.positions)(positions)
        if family.skips_padding_position:
            positions = positions + embedding.padding_idx + 1
        types = {"token_type_ids": torch.zeros_like(tokens)} if family.token_types else {}
        return embedding(input_ids=tokens, position_ids=positions, **types)

    def run(self, layer: nn.Module, states: Tensor, positions: Tensor, layout: Layout | None) -> Tensor:
        """Equation 2. With no layout, `states` is one whole sequence under the library's own attention."""
        if self.family.position_bias:
            return self._run_padded(layer, states, layout)
        inputs: dict[str, Any] = {"layout": layout}
        if self._rotary is not None:
            inputs["position_embeddings"] = self._rotary(states, positions)
        return layer(states, **inputs)

    def _run_padded(self, layer: nn.Module, states: Tensor, layout: Layout | None) -> Tensor:
        """Take the packed sequences through the layer as one padded batch, and pack its output."""
        rows = cast(Packing, layout).paths.padded(-1) if layout else np.arange(states.shape[1])[None]
        index = to_device(rows, states.device)
        padded = states[0, index.clamp(min=0)]
        mask = torch.where(index < 0, -torch.inf, 0).to(states.dtype)[:, None, None]
        output = layer(padded, mask, self._skeleton.encoder.compute_position_bias(padded[:1]))[0]
        owners = np.unique(rows, return_index=True)[1][-states.shape[1] :]  # one slot for each node
        return output.flatten(0, 1).index_select(0, to_device(owners, states.device))[None]

    def _find_weights(self) -> dict[str, tuple[Path, str]]:
        stored = {}
        for path in sorted(self.folder.glob("model*.safetensors")):
            try:
                names = safe_open(path, "pt").keys()
            except SafetensorError as error:
                raise OnceError(f"{path} is damaged ({error}). Download it again.") from error
            for name in names:
                own = name.removeprefix(f"{self._skeleton.base_model_prefix}.")
                stored[own.replace(".gamma", ".weight").replace(".beta", ".bias")] = path, name
        return stored

    def _load(self, part: str) -> nn.Module:
        module = copy.deepcopy(self._skeleton.get_submodule(part))
        weights = {}
        for name in module.state_dict():
            if f"{part}.{name}" not in self._stored:
                raise OnceError(f"No model*.safetensors file in {self.folder} holds {part}.{name}.")
            path, stored_name = self._stored[f"{part}.{name}"]
            with safe_open(path, "pt") as file:
                weights[name] = file.get_tensor(stored_name).to(self.compute.device, self.compute.dtype)
        module.load_state_dict(weights, assign=True)
        return module.requires_grad_(False).eval()


class ResidentBackbone(Backbone):
    """A backbone that loads each part once, for a process that encodes a few items at a time."""

    def __init__(self, folder: Path, compute: Compute) -> None:
        self._parts: dict[str, nn.Module] = {}
        super().__init__(folder, compute)

    def _load(self, part: str) -> nn.Module:
        if part not in self._parts:
            self._parts[part] = super()._load(part)
        return self._parts[part]
