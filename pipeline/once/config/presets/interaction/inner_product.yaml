_target_: once.models.interaction.InnerProduct
