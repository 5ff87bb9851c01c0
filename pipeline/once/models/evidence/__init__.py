"""Evidence from a log's counts, and the second stage of ranking that weighs it against the network."""
