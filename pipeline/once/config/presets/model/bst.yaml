# Chen et al. 2019
name: bst
words: additive
views: attend
history_encoder: behavior_sequence
interaction: deep
