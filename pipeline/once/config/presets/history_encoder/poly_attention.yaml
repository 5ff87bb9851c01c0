_target_: once.models.history.PolyAttention
interests: 32
disagreement: 0.8
