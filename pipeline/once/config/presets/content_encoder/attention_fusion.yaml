_target_: once.encoders.dire.AttentionFusion
standardize: ${recipe.standardize}
