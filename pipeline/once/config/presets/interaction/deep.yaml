_target_: once.models.interaction.Deep
