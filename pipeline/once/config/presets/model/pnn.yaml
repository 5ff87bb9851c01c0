# Qu et al. 2016
name: pnn
words: additive
views: attend
history_encoder: additive
interaction: inner_product
