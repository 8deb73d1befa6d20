"""Rows from video."""
