"""A module for each way in which a source can be laid out. It is read by the first of `LAYOUTS` that recognises it."""

from ssm_hf.preparing.layouts import datasets, epic, lab, lstr, mstcn, thumos

LAYOUTS = (datasets.LAYOUT, mstcn.LAYOUT, epic.LAYOUT, thumos.LAYOUT, lstr.LAYOUT, lab.LAYOUT)
