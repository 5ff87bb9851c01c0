defaults: [paper, _self_]

lora_lr: 1e-4
batch_size: 256
width: 256
standardize: true
temperature: 0.2
in_batch: true
item_id_lr: 3e-2
residual_interests: true
