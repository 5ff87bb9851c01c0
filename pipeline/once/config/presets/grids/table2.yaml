title: "Table 2: DIRE, GENRE and both"
note: >-
  On MIND and Goodreads each DIRE row tunes the layers that gave the paper's figure, as its Table 3 shows, and on
  other data two. The paper gives no depth for ONCE, which here tunes as many as LLaMA-13B.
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
# tune.layers on the paper's data sets, where it is not 2.
layers:
  mind:
    "naml, bert-base": 0
    "nrms, bert-base": 0
    "fastformer, bert-base": 1
    "miner, bert-base": 1
    "naml, llama-7b": 1
    "naml, llama-13b": 0
    "nrms, llama-13b": 0
    "fastformer, llama-13b": 0
    "miner, llama-13b": 0
    "naml, once (llama-13b + all)": 0
    "nrms, once (llama-13b + all)": 0
    "fastformer, once (llama-13b + all)": 0
    "miner, once (llama-13b + all)": 0
  goodreads:
    "naml, bert-base": all
    "nrms, bert-base": all
    "fastformer, bert-base": all
    "miner, bert-base": all
    "naml, llama-13b": 1
    "naml, once (llama-13b + all)": 1
