"""Rows from pose tracks."""
