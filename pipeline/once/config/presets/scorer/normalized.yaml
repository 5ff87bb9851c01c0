_target_: once.models.normalized.NormalizedRecommender
temperature: ${recipe.temperature}
