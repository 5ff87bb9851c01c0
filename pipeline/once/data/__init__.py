"""UserBatch that turn raw files into the items, users and impressions tables."""
