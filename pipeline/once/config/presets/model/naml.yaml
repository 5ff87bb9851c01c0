# Wu et al. 2019
name: naml
words: convolution
views: attend
history_encoder: additive
interaction: dot
