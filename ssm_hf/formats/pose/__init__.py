"""Trackers' files of keypoints. Each is read as `Tracks`."""

from ssm_hf.formats.pose import deeplabcut, hdf5, point_table

FORMATS = (point_table.FORMAT, deeplabcut.BONES_FORMAT, deeplabcut.FORMAT, hdf5.FORMAT, hdf5.SLP_FORMAT)
