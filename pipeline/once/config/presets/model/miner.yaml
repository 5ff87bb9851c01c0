# Li et al. 2022
name: miner
words: transformer
views: attend
history_encoder: poly_attention
interaction: target_aware
