_target_: once.training.catalogue.CatalogueSoftmax
samples: null  # null takes 512 to 2,048, by the size of the catalogue
id_dropout: 0.3
