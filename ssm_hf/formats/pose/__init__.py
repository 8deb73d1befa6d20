"""Trackers' files of keypoints."""
