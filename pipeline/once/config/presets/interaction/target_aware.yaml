_target_: once.models.interaction.TargetAware
