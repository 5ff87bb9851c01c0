_target_: once.models.interaction.DeepAndCross
depth: 3
