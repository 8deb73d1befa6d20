"""Whole jobs that run a model and write reports."""
