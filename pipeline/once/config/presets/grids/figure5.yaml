title: "Figure 5: training curves"
axes:
  model:
    nrms: {model: nrms}
    fastformer: {model: fastformer}
  method:
    llama-7b: {encoder: llama-7b, tune.layers: 2, augment: none}
    llama-13b: {encoder: llama-13b, tune.layers: 2, augment: none}
    once (llama-13b + all): {encoder: llama-13b, tune.layers: 2, augment: all}
