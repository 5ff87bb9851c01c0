title: "Table 4: with and without LoRA"
note: One layer is tuned, except on Goodreads, where BERT tunes all and LLaMA two, as the paper's Table 3 shows.
axes:
  encoder:
    bert-base: {model: naml, encoder: bert-base, tune.layers: 1, augment: none}
    llama-7b: {model: naml, encoder: llama-7b, tune.layers: 1, augment: none}
  tuning:
    lora: {tune.lora: true}
    full: {tune.lora: false}
layers:
  goodreads:
    "bert-base, lora": all
    "bert-base, full": all
    "llama-7b, lora": 2
    "llama-7b, full": 2
