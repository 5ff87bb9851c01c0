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
text_evidence: true
when:
  goodreads: {lr: 3e-4}
  log:
    objective: catalogue_softmax
    prefixes: false  # every event of a log is an example already
    evidence: counts
    optimizer: muon
    schedule: linear
    patience: 10  # the falling rate brings much of the gain at the end
    tuning_passes: 2
    whiten: true
    width: 128
    lr: 2e-3
    lora_lr: 6e-4
    lora: {rank: 32, alpha: 128, dropout: 0.1, targets: all}
    full_lr: 1.5e-4
    item_id_lr: 0.25
    batch_size: 512
    temperature: 0.1
    when:
      sasrec: {scorer: normalized, temperature: 0.12, lr: 6e-3, batch_size: 2048}
