# The paper's DIRE rows are the best of its Table 3. These tune 2 layers.
title: "Table 2: DIRE, GENRE and both"
axes:
  model:
    naml: {model: naml}
    nrms: {model: nrms}
    fastformer: {model: fastformer}
    miner: {model: miner}
  method:
    original: {encoder: words, augment: none}
    bert-base: {encoder: bert-base, tune.layers: 2, augment: none}
    llama-7b: {encoder: llama-7b, tune.layers: 2, augment: none}
    llama-13b: {encoder: llama-13b, tune.layers: 2, augment: none}
    cs: {encoder: words, augment: cs}
    up: {encoder: words, augment: up}
    cg: {encoder: words, augment: cg}
    up_cg: {encoder: words, augment: up_cg}
    all: {encoder: words, augment: all}
    once (llama-13b + all): {encoder: llama-13b, tune.layers: 2, augment: all}
