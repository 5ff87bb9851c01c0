_target_: once.models.history.TransformerHistory
heads: null  # null makes each about 16 channels wide
