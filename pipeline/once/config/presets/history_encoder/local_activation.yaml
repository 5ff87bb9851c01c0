_target_: once.models.history.LocalActivation
hidden: 36
