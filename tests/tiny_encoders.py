"""Tiny models of the families that `tiny` lacks, and sentence-transformers models made of them."""

import torch
from transformers import AutoConfig, AutoModel, PreTrainedTokenizerFast

import tiny

NO_DROPOUT = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
LIKE_BERT = {"intermediate_size": 64, **NO_DROPOUT}
SHAPES = {
    "bert": LIKE_BERT,
    "roberta": LIKE_BERT,
    "xlm-roberta": LIKE_BERT,
    "mpnet": LIKE_BERT,
    "electra": LIKE_BERT | {"embedding_size": 16},
    "distilbert": {"hidden_dim": 64, "dropout": 0, "attention_dropout": 0},
    "gpt2": {"resid_pdrop": 0, "attn_pdrop": 0, "embd_pdrop": 0, "bos_token_id": 0, "eos_token_id": 0},
    "t5": {"d_ff": 64, "d_kv": 8, "num_decoder_layers": 1},
    "gemma": {"intermediate_size": 64, "head_dim": 8, "num_key_value_heads": 2},
}


def save_model(folder, model_type):
    sizes = {"hidden_size": 32, "num_hidden_layers": tiny.DEPTH, "num_attention_heads": 4}
    config = AutoConfig.for_model(
        model_type, vocab_size=1200, initializer_range=0.2, **sizes, **SHAPES[model_type]
    )
    torch.manual_seed(0)
    model = AutoModel.from_config(config)
    for parameter in model.parameters():
        if parameter.dim() == 1:  # so that a norm applied twice, or not at all, shows
            parameter.data += 0.3 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    PreTrainedTokenizerFast(tokenizer_object=tiny.tokenizer(), pad_token="<s>").save_pretrained(folder)
    return folder


def save_sentence_model(folder, pooling, *, prompts=None, longest=None):
    """BERT, the pooling, a dense layer to 24 numbers, and normalisation."""
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules

    layers = [
        modules.Transformer(str(save_model(folder / "plain", "bert")), max_seq_length=longest),
        modules.Pooling(32, pooling, include_prompt=False),
        modules.Dense(32, 24),
        modules.Normalize(),
    ]
    model = SentenceTransformer(modules=layers, prompts=prompts, device="cpu")
    model.save(str(folder / "sentence"), create_model_card=False)
    return folder / "sentence"
