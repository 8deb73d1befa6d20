"""Comparing the behaviour of animals between conditions."""
