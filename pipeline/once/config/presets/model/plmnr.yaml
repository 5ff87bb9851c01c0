# Wu et al. 2021: a pretrained language model under NRMS's history encoder
name: plmnr
words: null
views: attend
history_encoder: self_attention
interaction: dot
