title: "Table 4: with and without LoRA"
axes:
  encoder:
    bert-base: {model: naml, encoder: bert-base, tune.layers: 1, augment: none}
    llama-7b: {model: naml, encoder: llama-7b, tune.layers: 1, augment: none}
  tuning:
    lora: {tune.lora: true}
    full: {tune.lora: false}
