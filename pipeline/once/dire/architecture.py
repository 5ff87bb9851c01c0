"""Which language models the packed path computes correctly. Needs only their config.json."""

import json
from dataclasses import dataclass
from pathlib import Path

from once.errors import OnceError


@dataclass(frozen=True)
class Family:
    """A family of language models: whether it is causal, and the names of its submodules."""

    causal: bool
    embedding: str
    layers: str
    norm: str | None
    rotary: str | None  # None where the embedding adds the positions
    lora_targets: tuple[str, str]  # the query and value projections


LLAMA = Family(True, "embed_tokens", "layers", "norm", "rotary_emb", ("q_proj", "v_proj"))
BERT = Family(False, "embeddings", "encoder.layer", None, None, ("query", "value"))
FAMILIES = {"llama": LLAMA, "mistral": LLAMA, "qwen2": LLAMA, "qwen3": LLAMA, "bert": BERT}


@dataclass(frozen=True)
class Architecture:
    """The family and the sizes of a language model, read from its config.json."""

    family: Family
    depth: int
    width: int
    longest: int  # tokens in the longest sequence that the packed path gets right
    layer_parameters: int
    vocabulary: int

    @staticmethod
    def read(folder: Path) -> "Architecture":
        if not (folder / "config.json").is_file():
            raise OnceError(f"{folder} holds no config.json, so it is not a transformers model.")
        config = json.loads((folder / "config.json").read_bytes())
        if config.get("model_type") not in FAMILIES:
            raise OnceError(
                f"{folder} holds a model of type {config.get('model_type')!r}. "
                f"Supported types: {', '.join(FAMILIES)}."
            )
        rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
        if rope.get("rope_type", rope.get("type")) in ("dynamic", "longrope"):
            raise OnceError(
                f"{folder} uses dynamic RoPE, under which a token's state depends on its batch and "
                "cannot be cached. Choose a model with fixed position encodings."
            )
        if config.get("quantization_config") or config.get("is_decoder"):
            raise OnceError(f"{folder} is quantized, or is BERT set up as a decoder. Use the plain model.")
        # The first LLaMA configs have another name for it, or leave it to the library's default.
        longest = config.get("max_position_embeddings") or config.get("max_sequence_length", 2048)
        if config.get("sliding_window") and config.get("use_sliding_window", True):
            longest = min(longest, config["sliding_window"])
        family = FAMILIES[config["model_type"]]
        width = config["hidden_size"]
        heads = config["num_attention_heads"]
        attention = 2 * width * (1 + (config.get("num_key_value_heads") or heads) / heads)
        parameters = int(width * (attention + (3 if family.causal else 2) * config["intermediate_size"]))
        return Architecture(
            family, config["num_hidden_layers"], width, longest, parameters, config["vocab_size"]
        )
