# Wu et al. 2019
name: nrms
words: self_attention
views: attend
history_encoder: self_attention
interaction: dot
