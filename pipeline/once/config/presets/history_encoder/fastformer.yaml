_target_: once.models.history.FastformerHistory
heads: null  # null makes each about 16 channels wide
