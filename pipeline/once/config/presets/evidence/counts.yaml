_target_: once.models.evidence.counts.CountEvidence
