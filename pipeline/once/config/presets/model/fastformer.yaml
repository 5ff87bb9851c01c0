# Wu et al. 2021
name: fastformer
words: fastformer
views: attend
history_encoder: fastformer
interaction: dot
