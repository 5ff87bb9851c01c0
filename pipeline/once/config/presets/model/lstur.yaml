# An et al. 2019
name: lstur
words: convolution
views: concatenate
history_encoder: long_and_short_term
interaction: dot
