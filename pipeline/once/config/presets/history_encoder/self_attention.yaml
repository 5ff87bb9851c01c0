_target_: once.models.history.SelfAttentionHistory
heads: null  # null makes each about 16 channels wide
