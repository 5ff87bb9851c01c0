_target_: once.models.recommender.Recommender
