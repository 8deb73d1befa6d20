"""One path from the files that a user holds to shards."""
