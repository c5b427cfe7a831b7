"""What to build, in which order and why: fingerprints, due partitions and arrivals."""
