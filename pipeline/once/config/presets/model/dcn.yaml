# Wang et al. 2017
name: dcn
words: additive
views: attend
history_encoder: additive
interaction: deep_and_cross
