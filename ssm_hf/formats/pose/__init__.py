"""Trackers' files of keypoints."""

from ssm_hf.formats.pose import deeplabcut, sleap

FORMATS = (deeplabcut.FORMAT, sleap.FORMAT)
