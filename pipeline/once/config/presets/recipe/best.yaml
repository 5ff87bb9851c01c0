defaults: [paper, _self_]

name: best
lr: 3e-4
lora_lr: 1e-4
word_lr: 3e-3
batch_size: 256
width: 256
standardize: true
fusion: mean
temperature: 0.2
similarity_lr: 0.1
in_batch: true
prefixes: true
item_id_lr: 3e-2
residual_interests: true
