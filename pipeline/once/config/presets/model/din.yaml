# Zhou et al. 2018
name: din
words: additive
views: attend
history_encoder: local_activation
interaction: deep
