_target_: once.models.history.ConvolutionHistory
