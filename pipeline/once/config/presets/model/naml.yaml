history_encoder: additive
interaction: dot
