"""Scoring a source as it arrives, and acting on it."""
