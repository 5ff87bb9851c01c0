_target_: once.models.sasrec.CausalTransformer
depth: 2
heads: 4
