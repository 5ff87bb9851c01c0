# Kang and McAuley 2018
name: sasrec
words: additive
views: attend
history_encoder: causal_transformer
interaction: dot
