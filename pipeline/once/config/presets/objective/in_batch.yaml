_target_: once.training.in_batch.InBatchNegatives
