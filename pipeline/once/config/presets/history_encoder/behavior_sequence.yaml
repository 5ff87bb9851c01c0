_target_: once.models.history.BehaviorSequence
heads: null  # null makes each about 16 channels wide
