# What holds whichever presets are chosen. docs/params.md explains every key.
dataset:
  source: null
  domain: auto
  protocol: standard
  history: null
  fields: null
  split: auto
  cuts: null
  cases: 50000
concator:
  opening: "{noun}:"
  marker: "<{field}>"
augment:
  tasks: null
  prompts: {cs: null, up: null, cg: null, up_cg: null}
  summary_field: auto
  generated: 2
  attempts: 3
  max_failed: 0.05
encoder:
  model: null
  revision: null
  depth: null
  glove: null
  vectors: null
  pooling: auto
  cache_dtype: bfloat16
tune:
  layers: 2
  lora: true
train:
  epochs: 10
  seeds: [0]
