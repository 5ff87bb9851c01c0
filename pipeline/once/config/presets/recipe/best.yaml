defaults: [paper, _self_]

name: best
scorer: residual
objective: in_batch
item_embedding: true
lr: 3e-4
lora_lr: 1e-4
word_lr: 3e-3
batch_size: 256
width: 256
standardize: true
fusion: mean
temperature: 0.2
similarity_lr: 0.1
prefixes: true
item_id_lr: 3e-2
residual_interests: true
when:
  goodreads: {lr: 3e-4}
  log: {prefixes: false}  # every event of a log is an example already
