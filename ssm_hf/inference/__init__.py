"""Running a checkpoint on recordings and shards."""
