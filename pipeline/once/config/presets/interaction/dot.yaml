_target_: once.models.interaction.Dot
