"""A language model's sizes, and whether it can be split into layers. Needs only its config.json."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from once.errors import OnceError


@dataclass(frozen=True)
class Family:
    """A family of language models: whether it is causal, and the names of its submodules."""

    causal: bool
    embedding: str
    layers: str
    lora_targets: tuple[str, ...]  # the query and value projections
    norm: str | None = None
    rotary: str | None = None
    positions: str | None = None  # a table of position vectors that the embedding does not add itself
    token_types: bool = False
    skips_padding_position: bool = False  # whether positions count from the padding token's id, plus one
    position_bias: bool = False  # attention adds one, so it cannot run on packed tokens


LLAMA = Family(True, "embed_tokens", "layers", ("q_proj", "v_proj"), norm="norm", rotary="rotary_emb")
BERT = Family(False, "embeddings", "encoder.layer", ("query", "value"), token_types=True)
ROBERTA = replace(BERT, skips_padding_position=True)
FAMILIES = {
    "llama": LLAMA,
    "mistral": LLAMA,
    "qwen2": LLAMA,
    "qwen3": LLAMA,
    "gpt2": Family(True, "wte", "h", ("c_attn",), norm="ln_f", positions="wpe"),
    "bert": BERT,
    "roberta": ROBERTA,
    "xlm-roberta": ROBERTA,
    "mpnet": replace(ROBERTA, lora_targets=("q", "v"), token_types=False, position_bias=True),
    "distilbert": Family(False, "embeddings", "transformer.layer", ("q_lin", "v_lin")),
}
# Each size by the names that configs give it, the commonest first.
SIZES = {
    "depth": ("num_hidden_layers", "n_layer", "n_layers", "num_layers", "encoder_layers"),
    "width": ("hidden_size", "n_embd", "dim", "d_model", "hidden_dim"),
    "heads": ("num_attention_heads", "n_head", "n_heads", "num_heads"),
    "inner": ("intermediate_size", "n_inner", "hidden_dim", "d_ff"),
    "longest": ("max_position_embeddings", "max_sequence_length", "n_positions"),
}


@dataclass(frozen=True)
class Shape:
    """The sizes of any language model. One that its config.json does not state is 0."""

    depth: int
    width: int
    layer_parameters: int
    vocabulary: int

    @staticmethod
    def read(folder: Path) -> "Shape":
        config = _config(folder)
        config = config.get("text_config") or config
        width = _size(config, "width")
        heads = _size(config, "heads") or 1
        attention = 2 * width * (1 + (config.get("num_key_value_heads") or heads) / heads)
        matrices = 3 if FAMILIES.get(config.get("model_type", "")) is LLAMA else 2
        parameters = int(width * (attention + matrices * (_size(config, "inner") or 4 * width)))
        return Shape(_size(config, "depth"), width, parameters, config.get("vocab_size", 0))


@dataclass(frozen=True)
class Architecture(Shape):
    """The family and the sizes of a language model that can be split into frozen and tuned layers."""

    family: Family
    longest: int  # tokens in the longest sequence that the packed path gets right

    @staticmethod
    def read(folder: Path) -> "Architecture":
        if obstacle := why_not_split(folder):
            raise OnceError(f"{folder} cannot be run a layer at a time: {obstacle}.")
        config = _config(folder)
        family = FAMILIES[config["model_type"]]
        longest = _size(config, "longest") or 2048  # the first LLaMA configs leave it to the library
        if family.skips_padding_position:
            longest -= config.get("pad_token_id", 1) + 1
        if config.get("sliding_window") and config.get("use_sliding_window", True):
            longest = min(longest, config["sliding_window"])
        return Architecture(**vars(Shape.read(folder)), family=family, longest=longest)


def why_not_split(folder: Path) -> str | None:
    """Why the model can only run whole, and so frozen. None if it can be split."""
    config = _config(folder)
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    if config.get("model_type") not in FAMILIES:
        return f"its type is {config.get('model_type')!r}, and not one of {', '.join(FAMILIES)}"
    if rope.get("rope_type", rope.get("type")) in ("dynamic", "longrope"):
        return "it uses dynamic RoPE, under which a token's state depends on the length of its sequence"
    if config.get("quantization_config"):
        return "it is quantized"
    if config.get("is_decoder") or config.get("is_causal") is False:
        return "its config.json changes which tokens attend to which"
    return None


def _config(folder: Path) -> dict[str, Any]:
    if not (folder / "config.json").is_file():
        raise OnceError(f"{folder} holds no config.json, so it is not a transformers model.")
    try:
        return dict(json.loads((folder / "config.json").read_bytes()))
    except (ValueError, TypeError) as error:
        raise OnceError(f"{folder / 'config.json'} is damaged ({error}). Get the model again.") from error


def _size(config: dict[str, Any], size: str) -> int:
    return next((config[name] for name in SIZES[size] if isinstance(config.get(name), int)), 0)
