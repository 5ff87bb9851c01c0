_target_: once.models.residual.ResidualRecommender
temperature: ${recipe.temperature}
