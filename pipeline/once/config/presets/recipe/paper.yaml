# Section 5.1 of the paper. The batch size and the LoRA shape are those of its authors' code.
name: paper
scorer: direct
objective: shown_items
evidence: null
count_validation: true
item_embedding: false
optimizer: adam
schedule: constant
tuning_passes: null
final_epochs: 1
lr: 1e-3
lora_lr: null
full_lr: 1e-5
word_lr: null
batch_size: 64
negatives: 4
patience: 2
width: 64
dropout: 0.1
lora: {rank: 32, alpha: 128, dropout: 0.1, targets: query_value}
standardize: false
whiten: false
fusion: attention
temperature: null
similarity_lr: null
prefixes: false
item_id_lr: null
residual_interests: false
text_evidence: false
when:
  goodreads: {lr: 1e-4}
