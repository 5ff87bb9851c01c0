_target_: once.models.history.AdditiveHistory
