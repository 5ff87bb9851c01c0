# naml for impressions, and sasrec for a log.
defaults: [naml, _self_]

when:
  log: {name: sasrec, words: additive, history_encoder: causal_transformer}
