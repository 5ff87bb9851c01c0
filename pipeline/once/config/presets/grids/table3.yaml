title: "Table 3: how many layers are tuned"
axes:
  model:
    naml: {model: naml}
    nrms: {model: nrms}
    fastformer: {model: fastformer}
    miner: {model: miner}
  method:
    original: {encoder: words, augment: none}
    bert-base tuning 0: {encoder: bert-base, tune.layers: 0, augment: none}
    bert-base tuning 1: {encoder: bert-base, tune.layers: 1, augment: none}
    bert-base tuning 2: {encoder: bert-base, tune.layers: 2, augment: none}
    bert-base tuning all: {encoder: bert-base, tune.layers: all, augment: none}
    llama-7b tuning 0: {encoder: llama-7b, tune.layers: 0, augment: none}
    llama-7b tuning 1: {encoder: llama-7b, tune.layers: 1, augment: none}
    llama-7b tuning 2: {encoder: llama-7b, tune.layers: 2, augment: none}
    llama-13b tuning 0: {encoder: llama-13b, tune.layers: 0, augment: none}
    llama-13b tuning 1: {encoder: llama-13b, tune.layers: 1, augment: none}
    llama-13b tuning 2: {encoder: llama-13b, tune.layers: 2, augment: none}
