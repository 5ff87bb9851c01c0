_target_: once.encoders.dire.MeanFusion
standardize: ${recipe.standardize}
whiten: ${recipe.whiten}
