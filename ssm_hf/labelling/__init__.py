"""Labelling recordings, with guesses that improve on the way."""
