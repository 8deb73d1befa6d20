"""A processor for each kind of recording, which makes causal rows of features from it, offline and live."""
