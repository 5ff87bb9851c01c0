_target_: once.models.history.LongAndShortTerm
long_term_dropout: 0.5
