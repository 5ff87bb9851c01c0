"""Real architectures with tiny random weights."""

from zlib import crc32

import torch
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM

from once.data.sets.sample import SAMPLE_NEWS

DEPTH = 4


def tokenizer():
    made = Tokenizer(models.BPE())
    made.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    made.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=1200, special_tokens=["<s>"], initial_alphabet=alphabet, show_progress=False
    )
    made.train([str(SAMPLE_NEWS)], trainer)
    made.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])
    return made


def save_model(folder, model_type, seed=0, **changes):
    shape = {
        "vocab_size": 1200,
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_hidden_layers": DEPTH,
        "num_attention_heads": 4,
        "initializer_range": 0.2,
        "max_position_embeddings": 256,
    }
    if model_type == "bert":
        kind, shape = AutoModel, shape | {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
    else:
        kind, shape = AutoModelForCausalLM, shape | {"num_key_value_heads": 2, "head_dim": 8}
    torch.manual_seed(seed)
    model = kind.from_config(AutoConfig.for_model(model_type, **shape | changes))
    for name, parameter in model.named_parameters():
        if "norm" in name.lower():  # so that a norm applied twice, or not at all, shows
            parameter.data += 0.3 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    tokenizer().save(str(folder / "tokenizer.json"))
    return folder


def save_fixed_model(folder, model_type):
    """Its weights come from a formula, so they are the same on every machine and version of torch."""
    path = save_model(folder, model_type) / "model.safetensors"
    weights = {}
    for name, tensor in load_file(path).items():
        angles = torch.arange(tensor.numel(), dtype=torch.float64) ** 2 % 1009 + crc32(name.encode()) % 997
        scales = "norm.weight" in name.lower()
        weights[name] = (0.25 * angles.sin() + (1 if scales else 0)).float().reshape(tensor.shape)
    path.unlink()
    save_file(weights, path)
    return folder
