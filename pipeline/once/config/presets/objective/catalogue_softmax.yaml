_target_: once.training.catalogue.CatalogueSoftmax
samples: null  # null takes 512 to 2,048, by the size of the catalogue
id_dropout: null  # null takes up to 0.3, by the share of new items among the validation targets
